"""Postgres holds no NUL character, and Kubernetes allows one in many fields."""

from collections.abc import Iterator
from typing import TypeVar

import msgspec

from phalanx.model.errors import InvalidInput

T = TypeVar("T")

_encode = msgspec.json.Encoder().encode


def require_storable(value: T, source: object) -> T:
    """`value` was read from `source`, where the error points. What was not read may hold anything."""
    if b"\\u0000" in _encode(value) and (
        texts := {text for _, text in _nuls(msgspec.to_builtins(value), "")}
    ):
        fields = (field for field, text in _nuls(source, "") if any(text in other for other in texts))
        raise InvalidInput(next(fields, "").lstrip("."), "contains a NUL character, which cannot be stored")
    return value


def _nuls(value: object, field: str) -> Iterator[tuple[str, str]]:
    if isinstance(value, str) and "\0" in value:
        yield field, value
    elif isinstance(value, dict):
        for key, item in value.items():
            yield from _nuls(key, field)
            yield from _nuls(item, f"{field}.{key}")
    elif isinstance(value, list | tuple):
        for index, item in enumerate(value):
            yield from _nuls(item, f"{field}[{index}]")
