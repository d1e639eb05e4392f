"""The .proto files, the generated code, the structs, the JSON Schema and the manual say the same."""

import json
import re
import subprocess
import sys
from pathlib import Path

import pytest
from jsonschema import Draft202012Validator
from msgspec import inspect

from phalanx import v1
from phalanx.config.settings import Limits
from phalanx.contract.fields import CommandFields
from phalanx.contract.rejections import Refusal
from phalanx.contract.schema import job_schema
from phalanx.contract.submits import parse_submit
from phalanx.formats.files.documents import parse_document, read_document
from phalanx.model.jobs.commands import Command
from phalanx.sandbox.downloads import program
from tests.contract.jobs import FULL_JOB, as_binary, decoded, job, role, templated

ROOT = Path(__file__).parents[2]
SCHEMA = json.loads((ROOT / "docs/job.schema.json").read_text())


def blocks(page, language):
    found = re.findall(rf"```{language}\n(.*?)```", (ROOT / "docs" / page).read_text(), re.DOTALL)
    assert found
    return found


def test_the_generated_code_is_current(tmp_path):
    sources = [path.relative_to(ROOT) for path in (ROOT / "proto").rglob("*.proto")]
    outputs = [f"--python_out={tmp_path}", f"--pyi_out={tmp_path}"]
    subprocess.run(
        [sys.executable, "-m", "grpc_tools.protoc", "-Iproto", *outputs, *sources], cwd=ROOT, check=True
    )
    fresh, kept = (
        {path.name: path.read_text() for path in (folder / "phalanx/v1").glob("*_pb2.py*")}
        for folder in (tmp_path, ROOT / "services")
    )
    assert fresh == kept, "run `make proto`"


def test_the_proto_files_pass_bufs_lint():
    lint = subprocess.run([program("buf"), "lint"], cwd=ROOT / "proto", capture_output=True, check=False)
    assert lint.returncode == 0, lint.stdout + lint.stderr


def assert_same_fields(struct, message):
    assert {(each.name, each.encode_name) for each in struct.fields} == {
        (each.name, each.json_name) for each in message.fields
    }
    for field in struct.fields:
        descriptor = message.fields_by_name[field.name]
        kind = field.type.types[0] if isinstance(field.type, inspect.UnionType) else field.type
        if field.name != "env" and field.name != "template":
            assert isinstance(kind, inspect.ListType | inspect.DictType) == descriptor.is_repeated
        kind = getattr(kind, "item_type", kind)
        if isinstance(kind, inspect.StructType):
            assert_same_fields(kind, descriptor.message_type)
        elif not descriptor.is_repeated and descriptor.message_type is None:
            assert field.default is None or type(field.default) is type(descriptor.default_value)
            # An encoder leaves out protobuf's own default, unless the field is `optional`.
            assert descriptor.has_presence or field.default == descriptor.default_value


def test_the_structs_have_the_fields_of_the_proto():
    assert_same_fields(inspect.type_info(CommandFields), v1.Command.DESCRIPTOR)


def test_the_schema_is_current():
    assert job_schema((ROOT / "proto/phalanx/v1/commands.proto").read_text()) == SCHEMA, "run `make proto`"
    Draft202012Validator.check_schema(SCHEMA)


def test_the_schema_and_the_parser_take_the_example_jobs():
    examples = [parse_document(text, "training.md") for text in blocks("guides/training.md", "yaml")]
    for document in (FULL_JOB, read_document(ROOT / "examples/pytorch/job.yaml"), *examples):
        Draft202012Validator(SCHEMA).validate(document)
        assert parse_submit(document, Limits()).framework == "pytorch"


@pytest.mark.parametrize(
    "document",
    [
        {"name": "train"},
        job(name="My_Job"),
        job(minAvailabel=1),
        job({"name": "w"}),
        job(role(replicas=0)),
        job(role(onFailure="retry")),
        job(templated() | {"image": "busybox"}),
    ],
)
def test_the_schema_marks_a_mistake(document):
    assert not Draft202012Validator(SCHEMA).is_valid(document)


def test_the_manuals_messages_are_protobuf_json():
    for line in "".join(blocks("reference/messages.md", "jsonl")).splitlines():
        assert isinstance(command := decoded(line.encode()), Command)
        assert decoded(as_binary(json.loads(line))) == command


def test_the_manual_lists_every_field_and_reason():
    manual = (ROOT / "docs/reference/messages.md").read_text()
    fields = [
        each.json_name for message in (v1.Command, v1.Submit, v1.Role) for each in message.DESCRIPTOR.fields
    ]
    assert [name for name in (*fields, *Refusal) if f"`{name}`" not in manual] == []
