"""What a job waits for in another job."""

from enum import StrEnum
from typing import NamedTuple

from phalanx.model.jobs.commands import JobKey


class When(StrEnum):
    SUCCEEDED = "succeeded"
    FAILED = "failed"
    ENDED = "ended"
    STARTED = "started"
    SAME_INDEX = "sameIndex"


class Condition(NamedTuple):
    """It is stored and shown as its text: `prepare`, or in full `prepare@2030-01-31 (ended)`."""

    name: str
    when: When = When.SUCCEEDED
    run_id: str | None = None
    """None: that of the job which waits."""

    @classmethod
    def of(cls, text: str) -> "Condition":
        job, _, when = text.partition(" ")
        name, at, run_id = job.partition("@")
        return cls(name, When(when.strip("()") or When.SUCCEEDED), run_id if at else None)

    def __str__(self) -> str:
        run = "" if self.run_id is None else f"@{self.run_id}"
        return f"{self.name}{run}" + ("" if self.when is When.SUCCEEDED else f" ({self.when})")

    def key(self, waiting: JobKey) -> JobKey:
        return JobKey(waiting.namespace, self.name, waiting.run_id if self.run_id is None else self.run_id)

    def holds(self, end: str | None, has_started: bool) -> bool | None:
        """`end` is the other job's last state, once it has ended. None while it may yet come to hold."""
        if self.when is When.STARTED and has_started:
            return True
        if end is None:
            return None
        wanted = When.SUCCEEDED if self.when is When.SAME_INDEX else self.when
        return wanted in (When.ENDED, end)

    def broken_by(self, end: str) -> str:
        return f"depends on {self}, which {'was ' * (end == 'cancelled')}{end}"


def is_for_each_task(condition: str) -> bool:
    return condition.endswith(f"({When.SAME_INDEX})")
