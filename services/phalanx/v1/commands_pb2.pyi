from google.protobuf import struct_pb2 as _struct_pb2
from google.protobuf.internal import containers as _containers
from google.protobuf import descriptor as _descriptor
from google.protobuf import message as _message
from collections.abc import Iterable as _Iterable, Mapping as _Mapping
from typing import ClassVar as _ClassVar, Optional as _Optional, Union as _Union

DESCRIPTOR: _descriptor.FileDescriptor

class Command(_message.Message):
    __slots__ = ("submit", "cancel", "reprioritize", "hold", "release", "update", "retry", "add_window", "remove_window", "request_id")
    SUBMIT_FIELD_NUMBER: _ClassVar[int]
    CANCEL_FIELD_NUMBER: _ClassVar[int]
    REPRIORITIZE_FIELD_NUMBER: _ClassVar[int]
    HOLD_FIELD_NUMBER: _ClassVar[int]
    RELEASE_FIELD_NUMBER: _ClassVar[int]
    UPDATE_FIELD_NUMBER: _ClassVar[int]
    RETRY_FIELD_NUMBER: _ClassVar[int]
    ADD_WINDOW_FIELD_NUMBER: _ClassVar[int]
    REMOVE_WINDOW_FIELD_NUMBER: _ClassVar[int]
    REQUEST_ID_FIELD_NUMBER: _ClassVar[int]
    submit: Submit
    cancel: Cancel
    reprioritize: Reprioritize
    hold: Hold
    release: Release
    update: Update
    retry: Retry
    add_window: Window
    remove_window: WindowName
    request_id: str
    def __init__(self, submit: _Optional[_Union[Submit, _Mapping]] = ..., cancel: _Optional[_Union[Cancel, _Mapping]] = ..., reprioritize: _Optional[_Union[Reprioritize, _Mapping]] = ..., hold: _Optional[_Union[Hold, _Mapping]] = ..., release: _Optional[_Union[Release, _Mapping]] = ..., update: _Optional[_Union[Update, _Mapping]] = ..., retry: _Optional[_Union[Retry, _Mapping]] = ..., add_window: _Optional[_Union[Window, _Mapping]] = ..., remove_window: _Optional[_Union[WindowName, _Mapping]] = ..., request_id: _Optional[str] = ...) -> None: ...

class Submit(_message.Message):
    __slots__ = ("name", "namespace", "run_id", "queue", "priority", "min_available", "time_limit_seconds", "preemptible", "roles", "user", "labels", "retries", "start_timeout_seconds", "framework", "topology", "depends_on", "hold", "preemption_policy", "exclude_nodes", "device_types", "array", "after", "not_before", "warn_seconds", "on_time_limit", "max_requeues", "notify", "clusters", "failover_seconds")
    class LabelsEntry(_message.Message):
        __slots__ = ("key", "value")
        KEY_FIELD_NUMBER: _ClassVar[int]
        VALUE_FIELD_NUMBER: _ClassVar[int]
        key: str
        value: str
        def __init__(self, key: _Optional[str] = ..., value: _Optional[str] = ...) -> None: ...
    NAME_FIELD_NUMBER: _ClassVar[int]
    NAMESPACE_FIELD_NUMBER: _ClassVar[int]
    RUN_ID_FIELD_NUMBER: _ClassVar[int]
    QUEUE_FIELD_NUMBER: _ClassVar[int]
    PRIORITY_FIELD_NUMBER: _ClassVar[int]
    MIN_AVAILABLE_FIELD_NUMBER: _ClassVar[int]
    TIME_LIMIT_SECONDS_FIELD_NUMBER: _ClassVar[int]
    PREEMPTIBLE_FIELD_NUMBER: _ClassVar[int]
    ROLES_FIELD_NUMBER: _ClassVar[int]
    USER_FIELD_NUMBER: _ClassVar[int]
    LABELS_FIELD_NUMBER: _ClassVar[int]
    RETRIES_FIELD_NUMBER: _ClassVar[int]
    START_TIMEOUT_SECONDS_FIELD_NUMBER: _ClassVar[int]
    FRAMEWORK_FIELD_NUMBER: _ClassVar[int]
    TOPOLOGY_FIELD_NUMBER: _ClassVar[int]
    DEPENDS_ON_FIELD_NUMBER: _ClassVar[int]
    HOLD_FIELD_NUMBER: _ClassVar[int]
    PREEMPTION_POLICY_FIELD_NUMBER: _ClassVar[int]
    EXCLUDE_NODES_FIELD_NUMBER: _ClassVar[int]
    DEVICE_TYPES_FIELD_NUMBER: _ClassVar[int]
    ARRAY_FIELD_NUMBER: _ClassVar[int]
    AFTER_FIELD_NUMBER: _ClassVar[int]
    NOT_BEFORE_FIELD_NUMBER: _ClassVar[int]
    WARN_SECONDS_FIELD_NUMBER: _ClassVar[int]
    ON_TIME_LIMIT_FIELD_NUMBER: _ClassVar[int]
    MAX_REQUEUES_FIELD_NUMBER: _ClassVar[int]
    NOTIFY_FIELD_NUMBER: _ClassVar[int]
    CLUSTERS_FIELD_NUMBER: _ClassVar[int]
    FAILOVER_SECONDS_FIELD_NUMBER: _ClassVar[int]
    name: str
    namespace: str
    run_id: str
    queue: str
    priority: int
    min_available: int
    time_limit_seconds: int
    preemptible: bool
    roles: _containers.RepeatedCompositeFieldContainer[Role]
    user: str
    labels: _containers.ScalarMap[str, str]
    retries: int
    start_timeout_seconds: int
    framework: str
    topology: Topology
    depends_on: _containers.RepeatedScalarFieldContainer[str]
    hold: bool
    preemption_policy: str
    exclude_nodes: _containers.RepeatedScalarFieldContainer[str]
    device_types: _containers.RepeatedScalarFieldContainer[str]
    array: Array
    after: _containers.RepeatedCompositeFieldContainer[After]
    not_before: _struct_pb2.Value
    warn_seconds: int
    on_time_limit: str
    max_requeues: int
    notify: _containers.RepeatedScalarFieldContainer[str]
    clusters: _containers.RepeatedScalarFieldContainer[str]
    failover_seconds: int
    def __init__(self, name: _Optional[str] = ..., namespace: _Optional[str] = ..., run_id: _Optional[str] = ..., queue: _Optional[str] = ..., priority: _Optional[int] = ..., min_available: _Optional[int] = ..., time_limit_seconds: _Optional[int] = ..., preemptible: _Optional[bool] = ..., roles: _Optional[_Iterable[_Union[Role, _Mapping]]] = ..., user: _Optional[str] = ..., labels: _Optional[_Mapping[str, str]] = ..., retries: _Optional[int] = ..., start_timeout_seconds: _Optional[int] = ..., framework: _Optional[str] = ..., topology: _Optional[_Union[Topology, _Mapping]] = ..., depends_on: _Optional[_Iterable[str]] = ..., hold: _Optional[bool] = ..., preemption_policy: _Optional[str] = ..., exclude_nodes: _Optional[_Iterable[str]] = ..., device_types: _Optional[_Iterable[str]] = ..., array: _Optional[_Union[Array, _Mapping]] = ..., after: _Optional[_Iterable[_Union[After, _Mapping]]] = ..., not_before: _Optional[_Union[_struct_pb2.Value, _Mapping]] = ..., warn_seconds: _Optional[int] = ..., on_time_limit: _Optional[str] = ..., max_requeues: _Optional[int] = ..., notify: _Optional[_Iterable[str]] = ..., clusters: _Optional[_Iterable[str]] = ..., failover_seconds: _Optional[int] = ...) -> None: ...

class Array(_message.Message):
    __slots__ = ("indexes", "max_running")
    INDEXES_FIELD_NUMBER: _ClassVar[int]
    MAX_RUNNING_FIELD_NUMBER: _ClassVar[int]
    indexes: str
    max_running: int
    def __init__(self, indexes: _Optional[str] = ..., max_running: _Optional[int] = ...) -> None: ...

class After(_message.Message):
    __slots__ = ("name", "when", "run_id")
    NAME_FIELD_NUMBER: _ClassVar[int]
    WHEN_FIELD_NUMBER: _ClassVar[int]
    RUN_ID_FIELD_NUMBER: _ClassVar[int]
    name: str
    when: str
    run_id: str
    def __init__(self, name: _Optional[str] = ..., when: _Optional[str] = ..., run_id: _Optional[str] = ...) -> None: ...

class Role(_message.Message):
    __slots__ = ("name", "replicas", "min_available", "auxiliary", "on_failure", "template", "image", "command", "requests", "node_selector", "tolerations", "env", "env_from", "volumes", "volume_mounts", "topology", "subgroup_size", "working_dir")
    class RequestsEntry(_message.Message):
        __slots__ = ("key", "value")
        KEY_FIELD_NUMBER: _ClassVar[int]
        VALUE_FIELD_NUMBER: _ClassVar[int]
        key: str
        value: _struct_pb2.Value
        def __init__(self, key: _Optional[str] = ..., value: _Optional[_Union[_struct_pb2.Value, _Mapping]] = ...) -> None: ...
    class NodeSelectorEntry(_message.Message):
        __slots__ = ("key", "value")
        KEY_FIELD_NUMBER: _ClassVar[int]
        VALUE_FIELD_NUMBER: _ClassVar[int]
        key: str
        value: str
        def __init__(self, key: _Optional[str] = ..., value: _Optional[str] = ...) -> None: ...
    NAME_FIELD_NUMBER: _ClassVar[int]
    REPLICAS_FIELD_NUMBER: _ClassVar[int]
    MIN_AVAILABLE_FIELD_NUMBER: _ClassVar[int]
    AUXILIARY_FIELD_NUMBER: _ClassVar[int]
    ON_FAILURE_FIELD_NUMBER: _ClassVar[int]
    TEMPLATE_FIELD_NUMBER: _ClassVar[int]
    IMAGE_FIELD_NUMBER: _ClassVar[int]
    COMMAND_FIELD_NUMBER: _ClassVar[int]
    REQUESTS_FIELD_NUMBER: _ClassVar[int]
    NODE_SELECTOR_FIELD_NUMBER: _ClassVar[int]
    TOLERATIONS_FIELD_NUMBER: _ClassVar[int]
    ENV_FIELD_NUMBER: _ClassVar[int]
    ENV_FROM_FIELD_NUMBER: _ClassVar[int]
    VOLUMES_FIELD_NUMBER: _ClassVar[int]
    VOLUME_MOUNTS_FIELD_NUMBER: _ClassVar[int]
    TOPOLOGY_FIELD_NUMBER: _ClassVar[int]
    SUBGROUP_SIZE_FIELD_NUMBER: _ClassVar[int]
    WORKING_DIR_FIELD_NUMBER: _ClassVar[int]
    name: str
    replicas: int
    min_available: int
    auxiliary: bool
    on_failure: str
    template: _struct_pb2.Struct
    image: str
    command: _containers.RepeatedScalarFieldContainer[str]
    requests: _containers.MessageMap[str, _struct_pb2.Value]
    node_selector: _containers.ScalarMap[str, str]
    tolerations: _containers.RepeatedCompositeFieldContainer[_struct_pb2.Struct]
    env: _struct_pb2.Value
    env_from: _containers.RepeatedCompositeFieldContainer[_struct_pb2.Struct]
    volumes: _containers.RepeatedCompositeFieldContainer[_struct_pb2.Struct]
    volume_mounts: _containers.RepeatedCompositeFieldContainer[_struct_pb2.Struct]
    topology: Topology
    subgroup_size: int
    working_dir: str
    def __init__(self, name: _Optional[str] = ..., replicas: _Optional[int] = ..., min_available: _Optional[int] = ..., auxiliary: _Optional[bool] = ..., on_failure: _Optional[str] = ..., template: _Optional[_Union[_struct_pb2.Struct, _Mapping]] = ..., image: _Optional[str] = ..., command: _Optional[_Iterable[str]] = ..., requests: _Optional[_Mapping[str, _struct_pb2.Value]] = ..., node_selector: _Optional[_Mapping[str, str]] = ..., tolerations: _Optional[_Iterable[_Union[_struct_pb2.Struct, _Mapping]]] = ..., env: _Optional[_Union[_struct_pb2.Value, _Mapping]] = ..., env_from: _Optional[_Iterable[_Union[_struct_pb2.Struct, _Mapping]]] = ..., volumes: _Optional[_Iterable[_Union[_struct_pb2.Struct, _Mapping]]] = ..., volume_mounts: _Optional[_Iterable[_Union[_struct_pb2.Struct, _Mapping]]] = ..., topology: _Optional[_Union[Topology, _Mapping]] = ..., subgroup_size: _Optional[int] = ..., working_dir: _Optional[str] = ...) -> None: ...

class Topology(_message.Message):
    __slots__ = ("required", "preferred")
    REQUIRED_FIELD_NUMBER: _ClassVar[int]
    PREFERRED_FIELD_NUMBER: _ClassVar[int]
    required: str
    preferred: _containers.RepeatedScalarFieldContainer[str]
    def __init__(self, required: _Optional[str] = ..., preferred: _Optional[_Iterable[str]] = ...) -> None: ...

class Cancel(_message.Message):
    __slots__ = ("name", "namespace", "run_id", "labels", "indexes", "user", "queue", "state")
    class LabelsEntry(_message.Message):
        __slots__ = ("key", "value")
        KEY_FIELD_NUMBER: _ClassVar[int]
        VALUE_FIELD_NUMBER: _ClassVar[int]
        key: str
        value: str
        def __init__(self, key: _Optional[str] = ..., value: _Optional[str] = ...) -> None: ...
    NAME_FIELD_NUMBER: _ClassVar[int]
    NAMESPACE_FIELD_NUMBER: _ClassVar[int]
    RUN_ID_FIELD_NUMBER: _ClassVar[int]
    LABELS_FIELD_NUMBER: _ClassVar[int]
    INDEXES_FIELD_NUMBER: _ClassVar[int]
    USER_FIELD_NUMBER: _ClassVar[int]
    QUEUE_FIELD_NUMBER: _ClassVar[int]
    STATE_FIELD_NUMBER: _ClassVar[int]
    name: str
    namespace: str
    run_id: str
    labels: _containers.ScalarMap[str, str]
    indexes: str
    user: str
    queue: str
    state: str
    def __init__(self, name: _Optional[str] = ..., namespace: _Optional[str] = ..., run_id: _Optional[str] = ..., labels: _Optional[_Mapping[str, str]] = ..., indexes: _Optional[str] = ..., user: _Optional[str] = ..., queue: _Optional[str] = ..., state: _Optional[str] = ...) -> None: ...

class Reprioritize(_message.Message):
    __slots__ = ("name", "namespace", "run_id", "priority", "indexes")
    NAME_FIELD_NUMBER: _ClassVar[int]
    NAMESPACE_FIELD_NUMBER: _ClassVar[int]
    RUN_ID_FIELD_NUMBER: _ClassVar[int]
    PRIORITY_FIELD_NUMBER: _ClassVar[int]
    INDEXES_FIELD_NUMBER: _ClassVar[int]
    name: str
    namespace: str
    run_id: str
    priority: int
    indexes: str
    def __init__(self, name: _Optional[str] = ..., namespace: _Optional[str] = ..., run_id: _Optional[str] = ..., priority: _Optional[int] = ..., indexes: _Optional[str] = ...) -> None: ...

class Hold(_message.Message):
    __slots__ = ("name", "namespace", "run_id", "indexes")
    NAME_FIELD_NUMBER: _ClassVar[int]
    NAMESPACE_FIELD_NUMBER: _ClassVar[int]
    RUN_ID_FIELD_NUMBER: _ClassVar[int]
    INDEXES_FIELD_NUMBER: _ClassVar[int]
    name: str
    namespace: str
    run_id: str
    indexes: str
    def __init__(self, name: _Optional[str] = ..., namespace: _Optional[str] = ..., run_id: _Optional[str] = ..., indexes: _Optional[str] = ...) -> None: ...

class Release(_message.Message):
    __slots__ = ("name", "namespace", "run_id", "indexes")
    NAME_FIELD_NUMBER: _ClassVar[int]
    NAMESPACE_FIELD_NUMBER: _ClassVar[int]
    RUN_ID_FIELD_NUMBER: _ClassVar[int]
    INDEXES_FIELD_NUMBER: _ClassVar[int]
    name: str
    namespace: str
    run_id: str
    indexes: str
    def __init__(self, name: _Optional[str] = ..., namespace: _Optional[str] = ..., run_id: _Optional[str] = ..., indexes: _Optional[str] = ...) -> None: ...

class Update(_message.Message):
    __slots__ = ("name", "namespace", "run_id", "indexes", "time_limit_seconds", "queue", "replicas", "max_running", "force")
    class ReplicasEntry(_message.Message):
        __slots__ = ("key", "value")
        KEY_FIELD_NUMBER: _ClassVar[int]
        VALUE_FIELD_NUMBER: _ClassVar[int]
        key: str
        value: int
        def __init__(self, key: _Optional[str] = ..., value: _Optional[int] = ...) -> None: ...
    NAME_FIELD_NUMBER: _ClassVar[int]
    NAMESPACE_FIELD_NUMBER: _ClassVar[int]
    RUN_ID_FIELD_NUMBER: _ClassVar[int]
    INDEXES_FIELD_NUMBER: _ClassVar[int]
    TIME_LIMIT_SECONDS_FIELD_NUMBER: _ClassVar[int]
    QUEUE_FIELD_NUMBER: _ClassVar[int]
    REPLICAS_FIELD_NUMBER: _ClassVar[int]
    MAX_RUNNING_FIELD_NUMBER: _ClassVar[int]
    FORCE_FIELD_NUMBER: _ClassVar[int]
    name: str
    namespace: str
    run_id: str
    indexes: str
    time_limit_seconds: int
    queue: str
    replicas: _containers.ScalarMap[str, int]
    max_running: int
    force: bool
    def __init__(self, name: _Optional[str] = ..., namespace: _Optional[str] = ..., run_id: _Optional[str] = ..., indexes: _Optional[str] = ..., time_limit_seconds: _Optional[int] = ..., queue: _Optional[str] = ..., replicas: _Optional[_Mapping[str, int]] = ..., max_running: _Optional[int] = ..., force: _Optional[bool] = ...) -> None: ...

class Retry(_message.Message):
    __slots__ = ("name", "namespace", "run_id", "indexes", "failed_only")
    NAME_FIELD_NUMBER: _ClassVar[int]
    NAMESPACE_FIELD_NUMBER: _ClassVar[int]
    RUN_ID_FIELD_NUMBER: _ClassVar[int]
    INDEXES_FIELD_NUMBER: _ClassVar[int]
    FAILED_ONLY_FIELD_NUMBER: _ClassVar[int]
    name: str
    namespace: str
    run_id: str
    indexes: str
    failed_only: bool
    def __init__(self, name: _Optional[str] = ..., namespace: _Optional[str] = ..., run_id: _Optional[str] = ..., indexes: _Optional[str] = ..., failed_only: _Optional[bool] = ...) -> None: ...

class Window(_message.Message):
    __slots__ = ("name", "node_selector", "start", "end", "queues")
    class NodeSelectorEntry(_message.Message):
        __slots__ = ("key", "value")
        KEY_FIELD_NUMBER: _ClassVar[int]
        VALUE_FIELD_NUMBER: _ClassVar[int]
        key: str
        value: str
        def __init__(self, key: _Optional[str] = ..., value: _Optional[str] = ...) -> None: ...
    NAME_FIELD_NUMBER: _ClassVar[int]
    NODE_SELECTOR_FIELD_NUMBER: _ClassVar[int]
    START_FIELD_NUMBER: _ClassVar[int]
    END_FIELD_NUMBER: _ClassVar[int]
    QUEUES_FIELD_NUMBER: _ClassVar[int]
    name: str
    node_selector: _containers.ScalarMap[str, str]
    start: _struct_pb2.Value
    end: _struct_pb2.Value
    queues: _containers.RepeatedScalarFieldContainer[str]
    def __init__(self, name: _Optional[str] = ..., node_selector: _Optional[_Mapping[str, str]] = ..., start: _Optional[_Union[_struct_pb2.Value, _Mapping]] = ..., end: _Optional[_Union[_struct_pb2.Value, _Mapping]] = ..., queues: _Optional[_Iterable[str]] = ...) -> None: ...

class WindowName(_message.Message):
    __slots__ = ("name",)
    NAME_FIELD_NUMBER: _ClassVar[int]
    name: str
    def __init__(self, name: _Optional[str] = ...) -> None: ...
