"""The commands that users send, after decoding and validation."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

from phalanx.model.jobs.gangs import Gang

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
    held: bool = False


@dataclass(frozen=True, slots=True)
class Cancel:
    key: JobKey
    labels: Mapping[str, str]
    """When not empty, stands in for the name: every unfinished job of the namespace with all of these."""


@dataclass(frozen=True, slots=True)
class Reprioritize:
    key: JobKey
    priority: int


@dataclass(frozen=True, slots=True)
class Hold:
    key: JobKey


@dataclass(frozen=True, slots=True)
class Unhold:
    """The `release` command."""

    key: JobKey


Action = Submit | Cancel | Reprioritize | Hold | Unhold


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
