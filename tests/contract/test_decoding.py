import json
from dataclasses import astuple
from pathlib import Path

import pytest
from google.protobuf import json_format

from phalanx import v1
from phalanx.config.settings import Limits, Settings
from phalanx.contract.decoding import decode_command
from phalanx.contract.guards import check_submit
from phalanx.contract.rejections import rejection_of
from phalanx.contract.senders import ANYONE
from phalanx.model.errors import InvalidInput
from phalanx.model.jobs.commands import Cancel, Command, Hold, JobKey, Rejection, Reprioritize, Submit, Unhold
from tests.contract.jobs import FULL_JOB, as_binary, as_json, decoded, job, role, templated

MESSAGES = [json.loads(line) for line in Path(__file__).with_name("messages.jsonl").read_bytes().splitlines()]
KEY = {"namespace": "ml", "name": "train", "runId": "7"}
both_encodings = pytest.mark.parametrize("encoded", [as_json, as_binary])


@pytest.mark.parametrize("line", MESSAGES, ids=lambda line: line["about"])
def test_each_sample_message_gives_its_result(line):
    result = decoded(line["text"].encode())
    if isinstance(result, Command) and isinstance(result.action, Submit):
        try:
            check_submit(result.action, Settings(), Settings().queues, ANYONE)
        except InvalidInput as error:
            result = rejection_of(error, result)
    if "job" in line:
        assert result.action.key == JobKey("default", line["job"])
    elif line["text"].startswith('{"cancel"'):
        # Only the database knows that there is no such job.
        assert result.action == Cancel(JobKey("default", line["rejected"]))
    else:
        assert line["rejected"] in result.message


@both_encodings
@pytest.mark.parametrize(
    ("message", "action"),
    [
        ({"cancel": KEY}, Cancel(JobKey("ml", "train", "7"))),
        ({"cancel": {"labels": {"sweep": "lr"}}}, Cancel(JobKey("default", ""), labels={"sweep": "lr"})),
        ({"reprioritize": KEY | {"priority": -5}}, Reprioritize(JobKey("ml", "train", "7"), priority=-5)),
        ({"reprioritize": KEY | {"priority": 0}}, Reprioritize(JobKey("ml", "train", "7"), priority=0)),
        ({"hold": KEY}, Hold(JobKey("ml", "train", "7"))),
        ({"release": KEY}, Unhold(JobKey("ml", "train", "7"))),
    ],
)
def test_each_command_is_read(encoded, message, action):
    assert decoded(encoded(message | {"requestId": "r"})) == Command(action, "r")


def test_every_encoding_of_a_job_gives_the_same_command():
    message = {"submit": FULL_JOB, "requestId": "r"}
    binary = as_binary(message)
    snake_case = json_format.MessageToJson(v1.Command.FromString(binary), preserving_proto_field_name=True)
    text = json.dumps(message, ensure_ascii=False)
    expected = decoded(message)
    assert expected.action.gang.replicas == 9
    for value in (
        binary,
        snake_case.encode(),
        text.encode(),
        text.encode("utf-8-sig"),
        text.encode("utf-16"),
    ):
        assert decoded(value) == expected


@both_encodings
def test_a_whole_number_in_a_template_reaches_kubernetes_as_one(encoded):
    submit = decoded(encoded({"submit": job(templated({"ports": [{"containerPort": 8080.0}]}))})).action
    assert '"containerPort": 8080}' in json.dumps(submit.templates["w"])


def test_a_binary_message_may_begin_like_json():
    values = [as_binary({"submit": job(user="u" * length)}) for length in range(130)]
    assert any(value.startswith(b"\n{") for value in values)
    assert [len(decoded(value).action.owner) for value in values] == list(range(130))


def test_an_unknown_binary_field_is_refused_where_it_is():
    command = v1.Command.FromString(as_binary({"submit": job(), "requestId": "r"}))
    command.submit.roles[0].MergeFromString(b"\xf8\x06\x01")
    rejection = decoded(command.SerializeToString())
    assert rejection.message.startswith("submit.roles[0]: protobuf field number 111 is not a known field")
    assert (rejection.request_id, rejection.name) == ("r", "train")


def test_protobufs_own_depth_limit_is_named():
    command = v1.Command()
    nested = command.submit.roles.add().template
    for _ in range(40):
        nested = nested.get_or_create_struct("a")
    assert "nested too deeply for binary protobuf" in decoded(command.SerializeToString()).message


def test_binary_nul_and_nan_are_refused():
    assert "submit.user: contains a NUL" in decoded(as_binary({"submit": job(user="a\0")})).message
    command = v1.Command.FromString(as_binary({"submit": job()}))
    command.submit.roles[0].requests["cpu"].number_value = float("nan")
    assert "requests.cpu: is NaN" in decoded(command.SerializeToString()).message


@pytest.mark.parametrize(
    ("value", "reason", "message"),
    [
        (None, "Malformed", "empty"),
        (b" \r\n", "Malformed", "empty"),
        (b"\xef\xbb\xbf", "Malformed", "empty"),
        (b"name: train", "Malformed", "neither a JSON object"),
        (b"[{}]", "Malformed", "one object"),
        (b'\n{"hold": {"name": "a",}}', "Malformed", "line 2, column"),
        (b'{"hold": {}} {"hold": {}}', "Malformed", "more follows"),
        (b'{"requestId": "\xe9"}', "Malformed", "byte 15 is not UTF-8"),
        (b"{}", "Invalid", "exactly one of submit"),
        (b'{"hold": {}, "release": {}}', "Invalid", "this has hold and release"),
        (b'{"sumbit": {}}', "Invalid", 'did you mean "submit"?'),
        (b'{"hold": {"name": "a", "name": "b"}}', "Invalid", "hold.name: is a repeated key"),
        (b'{"hold": {"runId": "a", "run_id": "b"}}', "Invalid", "hold.runId: is a repeated key"),
        (b'{"hold": {"name": "\\ud800"}}', "Invalid", "hold.name: contains a lone surrogate"),
        (b'{"hold": {"\\u0000": 1}}', "Invalid", "contains a NUL"),
        (b'{"reprioritize": {"priority": NaN}}', "Invalid", "priority: is NaN"),
        (b'{"reprioritize": {"priority": 1e999}}', "Invalid", "priority: is NaN or infinite"),
        (b'{"reprioritize": {"priority": ' + b"9" * 99 + b"}}", "Invalid", "priority: is a number of more"),
        (b'{"cancel": {}}', "Invalid", "either a `name`, or `labels`"),
        (b'{"cancel": {"name": "a", "labels": {"a": "b"}}}', "Invalid", "not both"),
        (b'{"cancel": {"runId": "a", "labels": {"a": "b"}}}', "Invalid", "cancel.runId"),
        pytest.param(b"[" * 100_000, "LimitExceeded", "nested too deeply", id="deep"),
    ],
)
def test_a_bad_message_is_refused_with_its_cause(value, reason, message):
    rejection = decode_command(value, Limits())
    assert rejection.reason == reason
    assert message in rejection.message


@both_encodings
def test_a_limit_admits_what_is_at_it_and_refuses_what_is_past_it(encoded):
    value = encoded({"submit": job(templated(), role(name="b", replicas=4)), "requestId": "r"})
    for name, most in {"message_bytes": len(value), "nesting": 8, "roles": 2, "replicas": 5}.items():
        assert isinstance(decoded(value, **{name: most}), Command)
        rejection = decoded(value, **{name: most - 1})
        assert (rejection.reason, rejection.request_id, rejection.name) == ("LimitExceeded", "r", "train")
        assert f"limits.{name.replace('_b', 'B')} is {most - 1}" in rejection.message


def test_a_rejection_keeps_the_identity_short_and_storable():
    rejection = decoded(
        {"request_id": "r\0", "hold": {"namespace": 5, "name": "n" * 999, "run_id": "\ud800"}}
    )
    assert astuple(rejection)[2:] == ("r\ufffd", "", "n" * 252 + "…", "\ufffd")


def test_broken_json_still_answers_its_request():
    assert decoded(b'{"requestId": "r-1", "submit": {').request_id == "r-1"


@pytest.mark.parametrize(
    "env",
    [
        ["TOKEN=hunter2"],
        "TOKEN=hunter2",
        {"TOKEN=hunter2": None},
        {"TOKEN": ["hunter2"]},
        {"TOKEN": "hunter2\0"},
        [{"name": "TOKEN=hunter2"}],
        [{"name": "TOKEN", "value": {"hunter2": 1}}],
        [{"value": "hunter2"}],
    ],
)
def test_no_environment_value_is_quoted_back(env):
    for wrong in (role(env=env), templated({"env": env})):
        rejection = decoded({"submit": job(wrong)})
        assert isinstance(rejection, Rejection)
        assert "env" in rejection.message
        assert "hunter2" not in repr(rejection)
