"""Checks the types of raw JSON in one fast pass, and words a mismatch for people."""

import re
from collections.abc import Iterable, Mapping
from typing import TypeVar

import msgspec

from phalanx.formats.text import quoted
from phalanx.model.errors import InvalidInput

T = TypeVar("T")

_KINDS = {
    "str": "text",
    "int": "a whole number",
    "float": "a number",
    "bool": "true or false",
    "array": "a list",
    "object": "an object",
}
_ERROR = re.compile(r"(.*?)(?: - at (`key` in )?`\$(.*)`)?", re.DOTALL)
_MISMATCH = re.compile(r"Expected `(.*)`, got `(.*)`")
_MISSING = re.compile(r"Object missing required field `(.*)`")
_STEP = re.compile(r"\.(\w+)|\[([0-9]+)\]")


class Part(msgspec.Struct, rename="camel", gc=False):
    """The fields that we read of a part of a Kubernetes object. Others are passed over."""


def typed(raw: object, kind: type[T], field: str) -> T:
    """`raw` as `kind`. An error never quotes a value, which may be a secret."""
    try:
        try:
            return msgspec.convert(raw, kind)
        except msgspec.ValidationError:
            # A decimal number from a YAML file has a type of its own, whose text is as it was written.
            raw = msgspec.to_builtins(raw, enc_hook=str)
            return msgspec.convert(raw, kind)
    except msgspec.ValidationError as error:
        raise _explained(error, raw, field) from None
    except UnicodeError:
        raise InvalidInput(field, "has an escape for half of a Unicode character") from None


def _explained(error: msgspec.ValidationError, raw: object, field: str) -> InvalidInput:
    parts = _ERROR.fullmatch(str(error))
    assert parts is not None
    cause, is_key, path = parts[1], parts[2], parts[3] or ""
    if missing := _MISSING.fullmatch(cause):
        path, cause = f"{path}.{missing[1]}", "is required"
    elif is_key:
        cause = "has a key that is not text; put it in quotes"
    elif mismatch := _MISMATCH.fullmatch(cause):
        wanted = [kind for kind in mismatch[1].split(" | ") if kind != "null"]
        path = _with_map_key(path, raw, mismatch[2])
        cause = _mismatch(wanted, mismatch[2])
    return InvalidInput(f"{field}{path}".lstrip("."), cause)


def child(field: str, name: str) -> str:
    return f"{field}.{name}" if field else name


def one_of(value: str, choices: Iterable[str], field: str) -> str:
    if value not in choices:
        names = ", ".join(choice for choice in choices if choice)
        raise InvalidInput(field, f"{quoted(value)} is not one of {names}")
    return value


def _mismatch(wanted: list[str], found: str) -> str:
    if "float" in wanted and "int" in wanted:
        wanted.remove("int")
    cause = f"must be {' or '.join(_KINDS.get(kind, kind) for kind in wanted)}"
    if wanted == ["str"] and found not in ("array", "object", "null"):
        return f"{cause}; put it in quotes"
    return (
        f"{cause}, not {'a fraction' if (wanted, found) == (['int'], 'float') else _KINDS.get(found, found)}"
    )


def _with_map_key(path: str, raw: object, found: str) -> str:
    """msgspec writes `[...]` for a map's key. The first value of the refused type is the culprit."""
    before, elided, after = path.partition("[...]")
    if not elided or after:
        return path
    for name, index in _STEP.findall(before):
        if isinstance(raw, Mapping):
            raw = raw.get(name)
        elif isinstance(raw, list | tuple) and index:
            raw = raw[int(index)]
    python_name = {"array": "list", "object": "dict", "null": "NoneType"}.get(found, found)
    for key, value in raw.items() if isinstance(raw, Mapping) else ():
        if type(value).__name__ == python_name:
            return f"{before}.{str(key)[:320]}"
    return before
