"""What the client returns and raises."""

from collections.abc import Mapping
from dataclasses import dataclass
from datetime import datetime
from typing import Any, Literal

State = Literal["pending", "starting", "running", "succeeded", "failed", "cancelled"]


@dataclass(frozen=True, slots=True, kw_only=True)
class Job:
    """A job at the moment when it was read. The fields are columns of the view `jobs`."""

    job_id: int
    """None only in a task that is far back in its array."""
    namespace: str
    name: str
    run_id: str
    queue: str
    labels: Mapping[str, str]
    state: State
    reason: str
    message: str
    attempt: int
    submitted_at: datetime
    started_at: datetime | None
    finished_at: datetime | None
    array: Mapping[str, Any] | None = None
    """Of an array: its `indexes`, `max_running` and `tasks`, and how many tasks are in each state."""
    array_id: int | None = None
    array_index: int | None = None
    """Both are set in a task."""


@dataclass(frozen=True, slots=True, kw_only=True)
class Event:
    """Something that happened to a job. The fields are columns of the view `job_events`."""

    job_id: int
    seq: int
    attempt: int
    type: str
    state: State
    reason: str
    message: str
    at: datetime


class PhalanxError(Exception):
    """The base of the client's errors. It is raised itself for a config that cannot be used."""


class Rejected(PhalanxError):
    """The command was refused, here or by the server, and changed nothing."""

    def __init__(self, reason: str, message: str) -> None:
        super().__init__(reason, message)
        self.reason = reason
        self.message = message

    def __str__(self) -> str:
        return f"{self.reason}: {self.message}"


class NotFound(PhalanxError):
    """There is no such job."""


class Unreachable(PhalanxError):
    """A server did not answer. The command may yet take effect, and is safe to send again."""
