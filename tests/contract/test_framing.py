"""Commands as Confluent's serializers write them."""

import pytest

from phalanx import v1
from phalanx.model.jobs.commands import Command
from tests.contract.jobs import FULL_JOB, as_binary, as_json, decoded

MESSAGE = {"submit": FULL_JOB, "requestId": "r"}
HEADER = b"\0" + (123).to_bytes(4)
"""The id's last byte reads as "{"."""


@pytest.mark.parametrize(
    "framed",
    [
        as_json(MESSAGE),
        b"\n " + as_json(MESSAGE),
        b"\0" + as_binary(MESSAGE),
        b"\x02\x00" + as_binary(MESSAGE),
        b"\x04\x02\x80\x01" + as_binary(MESSAGE),
    ],
    ids=["JSON", "indented JSON", "the first message", "the first, in full", "a nested message"],
)
def test_a_framed_command_is_the_bare_one(framed):
    assert isinstance(bare := decoded(as_json(MESSAGE)), Command)
    assert decoded(HEADER + framed) == bare


@pytest.mark.parametrize(
    ("framed", "cause"),
    [
        (b"\x02\x02" + v1.Submit(name="train").SerializeToString(), "protobuf message [1] of its file"),
        (b"\x03avro", "for schema 123, and holds neither a JSON object nor a protobuf Command; Avro"),
        (b"\0", "neither a JSON object nor"),
        (b"\x06\x02", "neither a JSON object nor"),
        (b"\xff" * 40, "neither a JSON object nor"),
        (b'{"submit": ', "not valid JSON"),
        (b"\0" + as_binary(MESSAGE) + b"\xf8\x07\x01", "field number 127 is not a known field"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_a_frame_around_anything_else_is_rejected_with_the_cause(framed, cause):
    assert cause in decoded(HEADER + framed).message


def test_command_stays_the_first_message_of_its_file():
    assert next(iter(v1.Command.DESCRIPTOR.file.message_types_by_name)) == "Command"
