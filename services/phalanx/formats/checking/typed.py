"""Checks the types of raw JSON in one fast pass, and words a mismatch for people."""

from collections.abc import Callable, Iterable, Iterator, Mapping
from functools import cache
from typing import Any, TypeVar

import msgspec
from msgspec import inspect

from phalanx.formats.files.text import quoted
from phalanx.model.errors import InvalidInput

T = TypeVar("T")

_WORDS: dict[type, str] = {str: "text", int: "a whole number", float: "a number", bool: "true or false"}
_WORDS |= {list: "a list", dict: "an object", type(None): "null"}
_HOLDS: dict[type, type] = {inspect.IntType: int, inspect.FloatType: float, inspect.BoolType: bool}
_HOLDS |= {
    inspect.ListType: list,
    inspect.DictType: dict,
    inspect.StructType: dict,
    inspect.NoneType: type(None),
}

type_of: Callable[[Any], inspect.Type] = cache(inspect.type_info)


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
        raise next(_mismatches(raw, type_of(kind), field), InvalidInput(field, str(error))) from None
    except UnicodeError:
        raise InvalidInput(field, "has an escape for half of a Unicode character") from None


def child(field: str, name: str) -> str:
    return f"{field}.{name}" if field else name


def one_of(value: str, choices: Iterable[str], field: str) -> str:
    if value not in choices:
        names = ", ".join(choice for choice in choices if choice)
        raise InvalidInput(field, f"{quoted(value)} is not one of {names}")
    return value


def _mismatches(value: Any, kind: inspect.Type, field: str) -> Iterator[InvalidInput]:
    if isinstance(kind, inspect.AnyType):
        return
    choices = {_HOLDS.get(type(each), str): each for each in getattr(kind, "types", (kind,))}
    found = list if isinstance(value, tuple) else type(value)
    match choices.get(found) or (choices.get(float) if found is int else None):
        case None:
            yield InvalidInput(field, _must_be([each for each in choices if each is not type(None)], found))
        case inspect.ListType(item_type=of_items):
            for index, item in enumerate(value):
                yield from _mismatches(item, of_items, f"{field}[{index}]")
        case inspect.DictType(value_type=of_values):
            yield from _of_keys(value, dict.fromkeys(value, of_values), field)
        case inspect.StructType(fields=fields):
            yield from _of_keys(value, {each.encode_name: each.type for each in fields}, field)
            for each in fields:
                if each.required and each.encode_name not in value:
                    yield InvalidInput(child(field, each.encode_name), "is required")


def _of_keys(
    found: Mapping[Any, Any], kinds: Mapping[Any, inspect.Type], field: str
) -> Iterator[InvalidInput]:
    for key, item in found.items():
        if not isinstance(key, str):
            yield InvalidInput(field, "has a key that is not text; put it in quotes")
        elif key in kinds:
            yield from _mismatches(item, kinds[key], child(field, key[:320]))


def _must_be(wanted: list[type], found: type) -> str:
    words = sorted(_WORDS[each] for each in wanted if not (each is int and float in wanted))
    cause = f"must be {' or '.join(words)}"
    if wanted == [str] and found in (int, float, bool):
        return f"{cause}; put it in quotes"
    return f"{cause}, not {'a fraction' if (wanted, found) == ([int], float) else _WORDS.get(found, 'text')}"
