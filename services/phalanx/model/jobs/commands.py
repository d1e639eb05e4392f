"""The commands that users send, after decoding and validation."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Any, NamedTuple

from phalanx.model.jobs.arrays import Tasks
from phalanx.model.jobs.gangs import Gang
from phalanx.model.jobs.indexes import Indexes
from phalanx.model.pods.selectors import Labels

Template = dict[str, Any]
"""A Kubernetes pod template, as JSON."""


@dataclass(frozen=True, slots=True)
class JobKey:
    namespace: str
    name: str
    run_id: str = ""

    def __str__(self) -> str:
        return f"{self.namespace}/{self.name}" + (f" (run {self.run_id})" if self.run_id else "")


@dataclass(frozen=True, slots=True)
class Submit:
    key: JobKey
    queue: str
    priority: int
    gang: Gang
    templates: Mapping[str, Template]
    """By role. The short form is expanded, and `restartPolicy` is filled in."""
    labels: Mapping[str, str]
    fingerprint: bytes
    """Equal for two submits that mean the same, however they were spelt or encoded."""
    time_limit_seconds: int | None = None
    start_timeout_seconds: int = 900
    retries: int = 0
    owner: str = ""
    framework: str = ""
    depends_on: tuple[str, ...] = ()
    """The texts of its conditions."""
    held: bool = False
    tasks: Tasks | None = None
    warn_seconds: int | None = None
    max_requeues: int | None = None
    """None: it fails at its time limit."""
    not_before: float | None = None
    document: object = None
    """Its fields as they came, from which it can be submitted again."""
    notify: tuple[str, ...] = ()
    """The names of webhooks."""


@dataclass(frozen=True, slots=True)
class Change:
    key: JobKey
    indexes: Indexes | None = None
    """Of an array. None for all its tasks."""


@dataclass(frozen=True, slots=True)
class Cancel(Change):
    """With no name, it selects the unfinished jobs of the namespace that match all that it gives."""

    labels: Mapping[str, str] = field(default_factory=dict)
    user: str = ""
    queue: str = ""
    state: str = ""


@dataclass(frozen=True, slots=True)
class Reprioritize(Change):
    priority: int = 0


@dataclass(frozen=True, slots=True)
class Hold(Change):
    pass


@dataclass(frozen=True, slots=True)
class Unhold(Change):
    """The `release` command."""


@dataclass(frozen=True, slots=True)
class Update(Change):
    time_limit_seconds: int | None = None
    queue: str = ""
    replicas: Mapping[str, int] = field(default_factory=dict)
    max_running: int | None = None
    """0 lifts the limit."""
    force: bool = False


@dataclass(frozen=True, slots=True)
class Retry(Change):
    failed_only: bool = False


@dataclass(frozen=True, slots=True)
class AddWindow(Change):
    node_selector: Labels = ()
    start: float = 0
    end: float = 0
    queues: tuple[str, ...] = ()


@dataclass(frozen=True, slots=True)
class RemoveWindow(Change):
    pass


Action = Submit | Change


class Source(NamedTuple):
    """Where a message stands in Kafka."""

    topic: str
    partition: int
    offset: int


@dataclass(frozen=True, slots=True)
class Command:
    action: Action
    request_id: str = ""


@dataclass(frozen=True, slots=True)
class Rejection:
    """A refused message, with as much of its identity as could be read. All text is safe to store."""

    reason: str
    message: str
    request_id: str = ""
    namespace: str = ""
    name: str = ""
    run_id: str = ""
