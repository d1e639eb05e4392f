"""The fields of each command, as in proto/phalanx/v1/commands.proto, and every JSON spelling of them.

Both encodings and job files pass through these structs, so they are validated alike.
"""

import re
from collections.abc import Mapping
from decimal import Decimal
from functools import cache
from typing import Any, TypeVar

import msgspec
from msgspec import inspect

from phalanx.formats.checking.records import refuse_unknown_keys
from phalanx.formats.checking.typed import child, type_of, typed
from phalanx.formats.kubernetes.pods import Quantities
from phalanx.model.errors import InvalidInput

Object = dict[str, Any]
_NUMERAL = re.compile(r"-?[0-9]{1,20}(\.[0-9]{1,20})?([eE][+-]?[0-9]{1,2})?")


class Fields(msgspec.Struct, rename="camel", forbid_unknown_fields=True, omit_defaults=True, gc=False):
    pass


class TopologyFields(Fields):
    required: str = ""
    preferred: list[str] = msgspec.field(default_factory=list)


class RoleFields(Fields):
    name: str = ""
    replicas: int = 1
    min_available: int = 0
    auxiliary: bool = False
    on_failure: str = ""
    topology: TopologyFields | None = None
    subgroup_size: int = 0
    template: Object | None = None
    image: str = ""
    command: list[str] = msgspec.field(default_factory=list)
    requests: Quantities = msgspec.field(default_factory=dict)
    node_selector: dict[str, str] = msgspec.field(default_factory=dict)
    tolerations: list[Object] = msgspec.field(default_factory=list)
    env: list[Object] | Object | None = None
    env_from: list[Object] = msgspec.field(default_factory=list)
    volumes: list[Object] = msgspec.field(default_factory=list)
    volume_mounts: list[Object] = msgspec.field(default_factory=list)
    working_dir: str = ""


class KeyFields(Fields):
    name: str = ""
    namespace: str = ""
    run_id: str = ""


class ArrayFields(Fields):
    indexes: str = ""
    max_running: int = 0


class AfterFields(Fields):
    name: str = ""
    when: str = ""
    run_id: str | None = None


class SubmitFields(KeyFields):
    queue: str = ""
    priority: int = 0
    min_available: int = 0
    time_limit_seconds: int = 0
    preemptible: bool = True
    roles: list[RoleFields] = msgspec.field(default_factory=list)
    user: str = ""
    labels: dict[str, str] = msgspec.field(default_factory=dict)
    retries: int = 0
    start_timeout_seconds: int = 0
    framework: str = ""
    topology: TopologyFields | None = None
    depends_on: list[str] = msgspec.field(default_factory=list)
    hold: bool = False
    preemption_policy: str = ""
    exclude_nodes: list[str] = msgspec.field(default_factory=list)
    device_types: list[str] = msgspec.field(default_factory=list)
    array: ArrayFields | None = None
    after: list[AfterFields] = msgspec.field(default_factory=list)
    not_before: float | str = ""
    warn_seconds: int = 0
    on_time_limit: str = ""
    max_requeues: int | None = None
    notify: list[str] = msgspec.field(default_factory=list)
    clusters: list[str] = msgspec.field(default_factory=list)
    failover_seconds: int = 0


class TasksFields(KeyFields):
    indexes: str = ""


class CancelFields(TasksFields):
    labels: dict[str, str] = msgspec.field(default_factory=dict)
    user: str = ""
    queue: str = ""
    state: str = ""


class UpdateFields(TasksFields):
    time_limit_seconds: int = 0
    queue: str = ""
    replicas: dict[str, int] = msgspec.field(default_factory=dict)
    max_running: int | None = None
    force: bool = False


class RetryFields(TasksFields):
    failed_only: bool = False


class WindowNameFields(Fields):
    name: str = ""


class WindowFields(WindowNameFields):
    node_selector: dict[str, str] = msgspec.field(default_factory=dict)
    start: float | str = ""
    end: float | str = ""
    queues: list[str] = msgspec.field(default_factory=list)


class ReprioritizeFields(TasksFields):
    priority: int = 0
    """Protobuf's encoders leave out a 0, so an absent priority has to mean 0."""


class CommandFields(Fields):
    submit: SubmitFields | None = None
    cancel: CancelFields | None = None
    reprioritize: ReprioritizeFields | None = None
    hold: TasksFields | None = None
    release: TasksFields | None = None
    update: UpdateFields | None = None
    retry: RetryFields | None = None
    add_window: WindowFields | None = None
    remove_window: WindowNameFields | None = None
    request_id: str = ""


F = TypeVar("F", bound=Fields)


def read_fields(document: object, kind: type[F], field: str, from_file: bool = False) -> F:
    """`document` is plain JSON. In a file a whole number may stand for its text, as in `[sleep, 30]`."""
    try:
        return msgspec.convert(document, kind)
    except msgspec.ValidationError:
        return typed(_respelt(document, type_of(kind), field, from_file), kind, field)


def whole_number(value: int, field: str, least: int = 0) -> int:
    if not least <= value < 2**31:
        raise InvalidInput(field, f"is {value}; it must be from {least} to {2**31 - 1}")
    return value


def _respelt(value: Any, kind: inspect.Type, field: str, from_file: bool) -> Any:
    """Rewrites what protobuf's JSON also allows: snake_case, null for a default, and numbers in quotes."""
    if isinstance(kind, inspect.UnionType):
        kind = kind.types[0]
    if isinstance(value, str):
        is_numeral = isinstance(kind, inspect.IntType) and _NUMERAL.fullmatch(value)
        return int(exact) if is_numeral and (exact := Decimal(value)) == int(exact) else value
    if type(value) is int:
        return str(value) if from_file and isinstance(kind, inspect.StrType) else value
    if isinstance(kind, inspect.StructType) and isinstance(value, dict):
        return _respelt_fields(value, kind, field, from_file)
    if isinstance(kind, inspect.ListType) and isinstance(value, list):
        return [_respelt(item, kind.item_type, f"{field}[{at}]", from_file) for at, item in enumerate(value)]
    if isinstance(kind, inspect.DictType) and isinstance(value, dict):
        return {key: _respelt(item, kind.value_type, field, from_file) for key, item in value.items()}
    return value


def _respelt_fields(document: Object, kind: inspect.StructType, field: str, from_file: bool) -> Object:
    spellings = _spellings(kind.cls)
    if unknown := [key for key in document if key not in spellings]:
        refuse_unknown_keys(unknown, [each.encode_name for each in kind.fields], field)
    found = {}
    for key, value in document.items():
        known = spellings[key]
        name = known.encode_name
        if name != key and name in document:
            raise InvalidInput(child(field, name), f'is a repeated key, also given as "{key}"; give it once')
        if value is not None:
            found[name] = _respelt(value, known.type, child(field, name), from_file)
    return found


@cache
def _spellings(kind: type[Fields]) -> Mapping[str, inspect.Field]:
    struct = type_of(kind)
    assert isinstance(struct, inspect.StructType)
    return {name: each for each in struct.fields for name in (each.name, each.encode_name)}
