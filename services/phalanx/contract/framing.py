"""The frame that a Schema Registry's serializers put before a message, in Confluent's wire format.

It is a zero byte, which no protobuf message or JSON object starts with, and a schema's id of four bytes. For
protobuf, a list follows that says which message of the schema's file this is. The registry is never asked:
what is inside must be a Command in any case.
"""

from typing import NamedTuple

_MAGIC = b"\0"
_HEADER_BYTES = 5
_MOST_INDEXES = 63


class Framed(NamedTuple):
    schema_id: int
    indexes: tuple[int, ...] | None
    """None where the payload is not protobuf."""
    payload: bytes


def unframe(value: bytes) -> Framed | None:
    if not value.startswith(_MAGIC) or len(value) <= _HEADER_BYTES:
        return None
    schema_id, rest = int.from_bytes(value[1:_HEADER_BYTES]), value[_HEADER_BYTES:]
    # "{" would be a negative number, so no list of indexes starts as JSON does.
    if not rest.lstrip().startswith(b"{") and (listed := _indexes(rest)):
        return Framed(schema_id, *listed)
    return Framed(schema_id, None, rest)


def _indexes(rest: bytes) -> tuple[tuple[int, ...], bytes] | None:
    """A count and so many numbers, each a zigzag varint. A count of 0 stands for the first message."""
    numbers: list[int] = []
    zigzag = shift = 0
    for place, byte in enumerate(rest):
        zigzag, shift = zigzag | (byte & 0x7F) << shift, shift + 7
        if byte < 0x80:
            numbers.append(zigzag >> 1)
            if zigzag & 1 or numbers[0] > _MOST_INDEXES:
                return None
            if len(numbers) > numbers[0]:
                return tuple(numbers[1:]) or (0,), rest[place + 1 :]
            zigzag = shift = 0
        elif shift > 28:
            return None
    return None
