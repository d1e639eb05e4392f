"""The JSON Schema of a job file, for editors: types from the structs, descriptions from the .proto.

`python -m phalanx.contract.schema < commands.proto` prints it.
"""

import json
import re
import sys

import msgspec

from phalanx.contract.fields import Object, SubmitFields
from phalanx.contract.frameworks import FRAMEWORKS
from phalanx.contract.roles import SHORT_FORM
from phalanx.contract.submits import MAX_TEXT, MAX_WEBHOOKS, PREEMPTION_POLICIES
from phalanx.contract.timing import ON_TIME_LIMIT
from phalanx.formats.checking.names import DNS_LABEL, RUN_ID
from phalanx.model.jobs.conditions import When
from phalanx.model.jobs.gangs import OnFailure

_MESSAGE = re.compile(r"^// (.*)\nmessage (\w+) \{\n((?s:.*?))^\}", re.MULTILINE)
_FIELD = re.compile(r"// (.*)\n.* (\w+) = [0-9]+;")
_NAME = {"type": "string", "pattern": f"^{DNS_LABEL}$"}
_COUNT = {"minimum": 0, "maximum": 2**31 - 1}
_TEXT = {"type": ["string", "number"]}
"""In a job file a number may stand for its text."""
_RULES: dict[str, Object] = {
    "name": _NAME,
    "namespace": _NAME,
    "runId": _TEXT | {"pattern": f"^{RUN_ID}$"},
    "priority": _COUNT | {"minimum": -(2**31)},
    "minAvailable": _COUNT,
    "timeLimitSeconds": _COUNT,
    "startTimeoutSeconds": _COUNT,
    "retries": _COUNT,
    "warnSeconds": _COUNT,
    "maxRunning": _COUNT,
    "indexes": _TEXT,
    "onTimeLimit": {"enum": list(ON_TIME_LIMIT)},
    "when": {"enum": [choice.value for choice in When]},
    "replicas": _COUNT | {"minimum": 1},
    "roles": {"minItems": 1},
    "user": {"maxLength": MAX_TEXT},
    "labels": {"additionalProperties": _TEXT},
    "nodeSelector": {"additionalProperties": _TEXT},
    "command": {"items": _TEXT},
    "dependsOn": {"items": _NAME},
    "notify": {"items": _NAME, "maxItems": MAX_WEBHOOKS},
    "framework": {"enum": list(FRAMEWORKS)},
    "preemptionPolicy": {"enum": list(PREEMPTION_POLICIES)},
    "onFailure": {"enum": [choice.value for choice in OnFailure]},
}


def job_schema(proto: str) -> Object:
    _, parts = msgspec.json.schema_components([SubmitFields], ref_template="#/$defs/{name}")
    for about, message, body in _MESSAGE.findall(proto):
        if part := parts.get(f"{message}Fields"):
            _describe(part, message, about, {name: text for text, name in _FIELD.findall(body)})
    short_form = [{"required": [spelling]} for spelling in SHORT_FORM.values()]
    parts["RoleFields"] |= {
        "required": ["name"],
        "if": {"required": ["template"]},
        "then": {"not": {"anyOf": short_form}},
        "else": {"required": ["image"]},
    }
    job = parts.pop("SubmitFields") | {"title": "Phalanx job", "required": ["name", "roles"]}
    return {"$schema": "https://json-schema.org/draft/2020-12/schema", **job, "$defs": parts}


def _describe(part: Object, title: str, about: str, comments: dict[str, str]) -> None:
    part |= {"title": title, "description": about}
    for name, schema in part["properties"].items():
        if schema.get("default") in ("", None, [], {}):
            schema.pop("default", None)
        snake_case = re.sub("[A-Z]", lambda capital: f"_{capital[0].lower()}", name)
        schema |= _RULES.get(name, {}) | {"description": comments[snake_case]}


if __name__ == "__main__":
    print(json.dumps(job_schema(sys.stdin.read()), indent=2))
