"""Turns a document into frozen dataclasses, whose fields it spells in camelCase.

An error names the field. It quotes a value only where a number, a boolean or a choice was wanted, so never
a password or a URL.
"""

import dataclasses
import difflib
import re
from collections.abc import Collection, Iterator, Mapping
from contextlib import contextmanager
from enum import Enum
from functools import cache
from types import NoneType, UnionType
from typing import Any, TypeVar, cast, get_args, get_origin, get_type_hints

from phalanx.formats.documents import plain_scalar
from phalanx.formats.text import escaped, quoted
from phalanx.formats.typed import child
from phalanx.model.errors import InvalidInput

T = TypeVar("T")

_LARGEST = 2**63 - 1


def build(kind: type[T], value: object, field: str = "") -> T:
    """`kind` is a dataclass, an enum, a scalar, `Any`, or a tuple, Mapping or Optional of those."""
    return cast(T, _convert(kind, value, field))


@cache
def keys_of(record: type) -> Mapping[str, Any]:
    """The dataclass's keys as a file spells them, with their types."""
    hints = get_type_hints(record)
    return {camel_case(field.name): hints[field.name] for field in dataclasses.fields(record)}


def camel_case(name: str) -> str:
    first, *rest = name.split("_")
    return first + "".join(word.capitalize() for word in rest)


def without_none(kind: Any) -> Any:
    if isinstance(kind, UnionType):
        return next(choice for choice in get_args(kind) if choice is not NoneType)
    return kind


@contextmanager
def inside(outer: str, joint: str = ".") -> Iterator[None]:
    """Puts `outer` before the field of an error."""
    try:
        yield
    except InvalidInput as error:
        field = f"{outer}{joint}{error.field}" if error.field else outer
        raise InvalidInput(field, error.cause, error.reason) from None


def as_mapping(value: object, field: str) -> dict[str, Any]:
    """A key with nothing under it is an empty mapping."""
    if value is None:
        return {}
    if not isinstance(value, dict):
        raise InvalidInput(field, f"is {_kind_of(value)}; write keys with their values")
    return value


def refuse_unknown_keys(found: Collection[str], known: Collection[str], field: str) -> None:
    for key in found:
        if key not in known:
            # With no space after the colon, YAML takes the value for a part of the key.
            name, *rest = re.split(r"[:=]", key[:80], maxsplit=1)
            advice = "put a colon and a space after the key" if rest else suggestion(name, known)
            raise InvalidInput(child(field, escaped(name)), f"is not a known key; {advice}")


def check_range(value: float, least: float, most: float, field: str) -> None:
    if not least <= value <= most:
        raise InvalidInput(field, f"{value} is out of range; write a number from {least} to {most}")


def closest(word: str, known: Collection[str], likeness: float = 0.6) -> str | None:
    folded = {choice.lower(): choice for choice in known}
    close = difflib.get_close_matches(word.lower(), folded, n=1, cutoff=likeness)
    return folded[close[0]] if close else None


def suggestion(word: str, known: Collection[str]) -> str:
    if meant := closest(word, known):
        return f'did you mean "{meant}"?'
    return f"choose from {', '.join(list(known)[:20])}{', ...' if len(known) > 20 else ''}"


def _convert(kind: Any, value: object, field: str) -> object:
    if kind is Any or (value is None and isinstance(kind, UnionType)):
        return value
    kind = without_none(kind)
    if get_origin(kind) is tuple:
        if not isinstance(value, list | None):
            raise InvalidInput(field, f"is {_kind_of(value)}; write a list, as in [a, b]")
        return tuple(_convert(get_args(kind)[0], item, f"{field}[{i}]") for i, item in enumerate(value or ()))
    if get_origin(kind) is Mapping:
        items = as_mapping(value, field).items()
        return {key: _convert(get_args(kind)[1], item, child(field, key)) for key, item in items}
    if isinstance(kind, type) and dataclasses.is_dataclass(kind):
        return _record(kind, as_mapping(value, field), field)
    if value is None or isinstance(value, dict | list):
        raise InvalidInput(field, f"is {_kind_of(value)}; write {_wanted(kind)}")
    if kind is str:
        return _text(value, field)
    return _scalar(kind, value, field)


def _record(kind: type, document: dict[str, Any], field: str) -> object:
    kinds = keys_of(kind)
    refuse_unknown_keys(document, kinds, field)
    values = {}
    for key, declared in zip(kinds, dataclasses.fields(kind), strict=True):
        if key not in document:
            if declared.default is dataclasses.MISSING and declared.default_factory is dataclasses.MISSING:
                raise InvalidInput(child(field, key), "is required")
            continue
        value = _convert(kinds[key], document[key], child(field, key))
        if dataclasses.is_dataclass(declared.default) and value is not None:
            value = overlay(declared.default, value, document[key] or ())
        values[declared.name] = value
    return kind(**values)


def overlay(base: T, given: T, keys: Collection[str]) -> T:
    """The dataclass `base`, with those fields of `given` whose keys the document had."""
    names = [field.name for field in dataclasses.fields(cast(Any, base)) if camel_case(field.name) in keys]
    return cast(T, dataclasses.replace(cast(Any, base), **{name: getattr(given, name) for name in names}))


def _text(value: object, field: str) -> str:
    if isinstance(value, bool):
        raise InvalidInput(field, "is a boolean; put it in quotes to make it text")
    text = str(value)
    if re.search(r"[\0\ud800-\udfff]", text):
        raise InvalidInput(field, "has a character that is not text; remove it")
    return text


def _scalar(kind: Any, written: object, field: str) -> object:
    value = plain_scalar(written) if isinstance(written, str) else written
    if issubclass(kind, Enum):
        if written in [choice.value for choice in kind]:
            return kind(written)
    elif isinstance(value, bool):
        if kind is bool:
            return value
    elif isinstance(value, int | float) and kind is not bool:
        if abs(value) > _LARGEST:
            raise InvalidInput(field, f"{quoted(written)} is too large")
        if value == int(value):
            return int(value)
        if kind is float:
            return float(value)
    shown = str(written).lower() if isinstance(written, bool) else str(written)
    zeros = ", with no leading zero" if kind in (int, float) and re.fullmatch(r"0[0-9]+", shown) else ""
    raise InvalidInput(field, f"{quoted(shown)} is not valid; write {_wanted(kind)}{zeros}")


def _wanted(kind: Any) -> str:
    if issubclass(kind, Enum):
        return f"one of {', '.join(choice.value for choice in kind)}"
    return {bool: "true or false", int: "a whole number", float: "a number"}.get(kind, "text")


def _kind_of(value: object) -> str:
    return {NoneType: "empty", dict: "a mapping", list: "a list"}.get(type(value), "a single value")
