"""Turns a document into frozen dataclasses, whose fields it spells in camelCase.

An error names the field. It quotes a value only where a number, a boolean or a choice was wanted, so never
a password or a URL.
"""

import dataclasses
import difflib
import re
from collections.abc import Callable, Collection, Iterator, Mapping
from contextlib import contextmanager
from enum import Enum, StrEnum
from functools import cache
from types import NoneType, UnionType
from typing import Any, TypeVar, cast, get_args, get_type_hints

import cattrs
from cattrs.cols import is_mapping, is_sequence, list_structure_factory, mapping_structure_factory
from cattrs.gen import make_dict_structure_fn, override

from phalanx.formats.checking.typed import child
from phalanx.formats.files.documents import plain_scalar
from phalanx.formats.files.text import escaped, quoted
from phalanx.model.errors import InvalidInput

T = TypeVar("T")

_LARGEST = 2**63 - 1


def build(kind: type[T], value: object, field: str = "") -> T:
    """`kind` is a dataclass, an enum, a scalar, `Any`, or a tuple, Mapping or Optional of those."""
    try:
        return _converter.structure(value, kind)
    except (cattrs.BaseValidationError, InvalidInput) as error:
        raise _first_error(error, field) from None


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


def _first_error(error: Exception, field: str) -> InvalidInput:
    """cattrs raises a tree of errors, each with a note of the key or index where it arose."""
    for note in getattr(error, "__notes__", ()):
        if isinstance(note, cattrs.AttributeValidationNote):
            field = child(field, camel_case(note.name))
        elif isinstance(note, cattrs.IterableValidationNote):
            field = f"{field}[{note.index}]" if isinstance(note.index, int) else child(field, note.index)
    if isinstance(error, ExceptionGroup):
        return _first_error(error.exceptions[0], field)
    if isinstance(error, InvalidInput):
        return InvalidInput(child(field, error.field) if error.field else field, error.cause)
    return InvalidInput(field, "is required")


def _record_reader(kind: type) -> Callable[[object, type], object]:
    names: Any = {each.name: override(rename=camel_case(each.name)) for each in dataclasses.fields(kind)}
    read: Any = make_dict_structure_fn(kind, _converter, **names)

    def checked(value: object, _: type) -> object:
        refuse_unknown_keys(document := as_mapping(value, ""), keys_of(kind), "")
        return read(document, kind)

    return checked


def _list(value: object, kind: type) -> object:
    if not isinstance(value, list | None):
        raise InvalidInput("", f"is {_kind_of(value)}; write a list, as in [a, b]")
    return tuple(list_structure_factory(kind, _converter)(value or (), kind))


def _mapping(value: object, kind: type) -> object:
    return mapping_structure_factory(kind, _converter)(as_mapping(value, ""), kind)


def overlay(base: T, given: T, keys: Collection[str]) -> T:
    """The dataclass `base`, with those fields of `given` whose keys the document had."""
    names = [field.name for field in dataclasses.fields(cast(Any, base)) if camel_case(field.name) in keys]
    return cast(T, dataclasses.replace(cast(Any, base), **{name: getattr(given, name) for name in names}))


def _scalar(written: object, kind: Any) -> object:
    if written is None or isinstance(written, dict | list):
        raise InvalidInput("", f"is {_kind_of(written)}; write {_wanted(kind)}")
    if kind is str and isinstance(written, bool):
        raise InvalidInput("", "is a boolean; put it in quotes to make it text")
    if kind is str and re.search(r"[\0\ud800-\udfff]", str(written)):
        raise InvalidInput("", "has a character that is not text; remove it")
    if kind is str:
        return str(written)
    value = plain_scalar(written) if isinstance(written, str) else written
    if issubclass(kind, Enum):
        if written in [choice.value for choice in kind]:
            return kind(written)
    elif isinstance(value, bool):
        if kind is bool:
            return value
    elif isinstance(value, int | float) and kind is not bool:
        if abs(value) > _LARGEST:
            raise InvalidInput("", f"{quoted(written)} is too large")
        if value == int(value):
            return int(value)
        if kind is float:
            return float(value)
    shown = str(written).lower() if isinstance(written, bool) else str(written)
    zeros = ", with no leading zero" if kind in (int, float) and re.fullmatch(r"0[0-9]+", shown) else ""
    raise InvalidInput("", f"{quoted(shown)} is not valid; write {_wanted(kind)}{zeros}")


def _wanted(kind: Any) -> str:
    if issubclass(kind, Enum):
        return f"one of {', '.join(choice.value for choice in kind)}"
    return {bool: "true or false", int: "a whole number", float: "a number"}.get(kind, "text")


def _kind_of(value: object) -> str:
    return {NoneType: "empty", dict: "a mapping", list: "a list"}.get(type(value), "a single value")


_converter = cattrs.Converter(structure_fallback_factory=lambda _: _scalar)
for _kind in (str, bool, int, float, Enum, StrEnum):
    _converter.register_structure_hook(_kind, _scalar)
_converter.register_structure_hook_func(is_sequence, _list)
_converter.register_structure_hook_func(is_mapping, _mapping)
_converter.register_structure_hook_factory(dataclasses.is_dataclass, _record_reader)
