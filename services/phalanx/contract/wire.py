"""Reads the bytes of a message, JSON or binary protobuf, into one kind of document."""

import codecs
import json
import math
from typing import Any, NamedTuple

from google.protobuf.message import DecodeError, Message
from google.protobuf.struct_pb2 import ListValue, Struct, Value
from google.protobuf.unknown_fields import UnknownFieldSet

from phalanx.contract.fields import Object
from phalanx.contract.framing import unframe
from phalanx.contract.rejections import Refusal
from phalanx.contract.values import REPEATED, number
from phalanx.formats.checking.typed import child
from phalanx.formats.files.text import decode
from phalanx.model.errors import InvalidInput
from phalanx.v1 import Command

_MARKS = (codecs.BOM_UTF8, codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE)
_SUBMIT_TAG = b"\n"


class Reading(NamedTuple):
    document: object
    sound: bool
    """False when the document may hold what `values.plain` refuses or rewrites."""
    flaw: InvalidInput | None = None
    """Refuses the message, whose document still tells who sent it."""


class _NeedsCare(Exception):
    pass


def read_message(value: bytes, nesting: int) -> Reading:
    if (framed := unframe(value)) is None:
        return _bare(value, nesting)
    if framed.indexes is None and framed.payload.lstrip().startswith(b"{"):
        return _json(framed.payload, nesting)
    reading = None if framed.indexes is None else _binary(framed.payload)
    if reading and (reading.flaw is None or framed.indexes == (0,)):
        return reading
    held = "neither a JSON object nor a protobuf Command; Avro is not read"
    if framed.indexes and framed.indexes != (0,):
        held = f"the protobuf message {list(framed.indexes)} of its file, which is not a Command"
    raise _malformed(
        f"the message is framed as by a Schema Registry, for schema {framed.schema_id}, and holds {held}"
    )


def _bare(value: bytes, nesting: int) -> Reading:
    start = value.lstrip()[:1]
    if not start or value.strip() in _MARKS:
        raise _malformed("the message is empty")
    if start not in b"{[" and not value.startswith(_MARKS):
        if reading := _binary(value):
            return reading
        raise _malformed(
            'the message is neither a JSON object, like {"submit": {...}}, nor a protobuf Command'
        )
    try:
        return _json(value, nesting)
    except InvalidInput:
        # A binary submit starts with a newline, and a length of 123 after that reads as "{".
        if value.startswith(_SUBMIT_TAG) and (reading := _binary(value)):
            return reading
        raise


def _json(value: bytes, nesting: int) -> Reading:
    try:
        text = decode(value) if value.startswith(_MARKS) else value.decode()
        try:
            # Only an escape can spell a NUL or a surrogate, and only many brackets can nest deeply.
            sound = "\\u" not in text and text.count("{") + text.count("[") <= nesting
            return Reading(_quickly(text), sound)
        except _NeedsCare:
            return Reading(json.loads(text, object_pairs_hook=_marking_repeats), sound=False)
    except UnicodeDecodeError as error:
        raise _malformed(f"the message is not valid JSON: byte {error.start} is not UTF-8") from None
    except json.JSONDecodeError as error:
        cause = (
            "more follows the first command" if error.msg == "Extra data" else error.msg.removesuffix(" at")
        )
        where = f"line {error.lineno}, column {error.colno}"
        raise _malformed(f"the message is not valid JSON: {cause} at {where}") from None
    except ValueError:
        raise _malformed("the message's JSON has a number with thousands of digits") from None
    except RecursionError:
        cause = f"the message is nested too deeply; limits.nesting is {nesting} levels"
        raise InvalidInput("", cause, Refusal.LIMIT_EXCEEDED) from None


def _without_repeats(pairs: list[tuple[str, Any]]) -> Object:
    found = dict(pairs)
    if len(found) != len(pairs):
        raise _NeedsCare
    return found


def _marking_repeats(pairs: list[tuple[str, Any]]) -> Object:
    found: Object = {}
    for key, value in pairs:
        found[key] = REPEATED if key in found else value
    return found


def _finite(text: str) -> int | float:
    if not math.isfinite(value := float(text)):
        raise _NeedsCare
    return number(value)


def _short(text: str) -> int:
    if len(text) > 40:
        raise _NeedsCare
    return int(text)


# msgspec parses faster, but cannot report a repeated key.
_quickly = json.JSONDecoder(
    object_pairs_hook=_without_repeats, parse_float=_finite, parse_constant=_finite, parse_int=_short
).decode


def _binary(value: bytes) -> Reading | None:
    """None when the bytes are no Command at all."""
    try:
        command = Command.FromString(value)
    except (DecodeError, UnicodeDecodeError) as error:
        if "MaxDepth" in str(error) and value.startswith(_SUBMIT_TAG):
            cause = "the message is nested too deeply for binary protobuf; send it as JSON"
            raise InvalidInput("", cause, Refusal.LIMIT_EXCEEDED) from None
        return None
    unknown: list[InvalidInput] = []
    document = _fields(command, "", unknown)
    return Reading(document, sound=False, flaw=unknown[0] if unknown else None) if document else None


def _fields(message: Message, field: str, unknown: list[InvalidInput]) -> Object:
    """As protobuf's `MessageToDict`, which is slower and passes over unknown fields in silence."""
    _note_unknown(message, field, unknown)
    found = {}
    for descriptor, value in message.ListFields():
        name = descriptor.json_name
        if descriptor.message_type is None:
            found[name] = list(value) if descriptor.is_repeated else value
        elif descriptor.message_type.GetOptions().map_entry:
            found[name] = {key: _content(value[key], child(field, name), unknown) for key in value}
        elif descriptor.is_repeated:
            here = child(field, name)
            found[name] = [_content(item, f"{here}[{index}]", unknown) for index, item in enumerate(value)]
        else:
            found[name] = _content(value, child(field, name), unknown)
    return found


def _content(value: Any, field: str, unknown: list[InvalidInput]) -> Any:
    if not isinstance(value, Message):
        return value
    if not isinstance(value, Value | Struct | ListValue):
        return _fields(value, field, unknown)
    _note_unknown(value, field, unknown)
    if isinstance(value, Struct):
        return {key: _content(item, field, unknown) for key, item in value.fields.items()}
    if isinstance(value, ListValue):
        return [_content(item, field, unknown) for item in value.values]
    kind = value.WhichOneof("kind")
    return None if kind in (None, "null_value") else _content(getattr(value, kind or ""), field, unknown)


def _note_unknown(message: Message, field: str, unknown: list[InvalidInput]) -> None:
    if len(strangers := UnknownFieldSet(message)):
        cause = (
            f"protobuf field number {strangers[0].field_number} is not a known field of "
            f"{message.DESCRIPTOR.full_name}, or has the wrong type; is the producer's .proto newer?"
        )
        unknown.append(InvalidInput(field, cause))


def _malformed(cause: str) -> InvalidInput:
    return InvalidInput("", cause, Refusal.MALFORMED)
