"""Every read that the command line and the client make. Lists are paged by key."""

from collections.abc import AsyncGenerator, Mapping, Sequence
from dataclasses import dataclass, field
from datetime import date, datetime
from typing import Any, Literal, Protocol

from phalanx.model.jobs.commands import JobKey

Row = dict[str, Any]
"""A row of a view, under the view's own column names."""

UsageKey = Literal["day", "month", "pool", "queue", "namespace", "owner", "node_type"]

ENDED = ("succeeded", "failed", "cancelled")


@dataclass(frozen=True, slots=True)
class JobFilter:
    """What is None or empty matches every job."""

    states: Sequence[str] = ()
    namespace: str | None = None
    queue: str | None = None
    """With the queues below it."""
    owner: str | None = None
    labels: Mapping[str, str] = field(default_factory=dict)
    text: str | None = None
    """Words that must all match, whatever their case: a part of the name or the owner, the whole namespace,
    queue or run id, or `NAMESPACE/NAME@RUN`. `KEY=VALUE` is a label, exactly as it is written."""
    ended_within_seconds: int | None = None


class Views(Protocol):
    """A job is its row of `jobs` or `arrays`, with `position` and the two starts from `pending_jobs`."""

    url: str
    """The API's, or empty for views that are read from Postgres."""

    async def now(self) -> datetime:
        """The database's clock. It also shows that the views can be read."""

    async def jobs(self, wanted: JobFilter, most: int, before: int | None = None) -> list[Row]:
        """Newest first, with one row for each array. `before` is the last `job_id` of the page before."""

    async def namespaces_with(self, wanted: JobFilter) -> list[str]:
        """Where a `cancel` would find jobs. As there, a queue does not stand for those below it."""

    async def jobs_by_id(self, job_ids: Sequence[int]) -> list[Row]:
        """Arrays and tasks too."""

    async def jobs_named(self, name: str, namespace: str | None, run_id: str | None) -> list[Row]:
        """The newest few, unfinished ones before the others. None matches any."""

    async def names_starting(self, start: str) -> list[str]:
        """Among the newest jobs only."""

    async def tasks(self, array_id: int, states: Sequence[str], first: int, most: int) -> list[Row]:
        """By index, from `first`. Those that are far back in the array have no `job_id`."""

    async def job_file(self, job: Row) -> Row | None:
        """None if the reader may not see it."""

    async def never_submitted(self, keys: Sequence[JobKey]) -> list[JobKey]: ...

    async def next_in_line(self, each: int) -> list[Row]:
        """The first pending jobs of every queue."""

    async def pods(
        self, job_id: int, most: int, role: str | None = None, index: int | None = None
    ) -> list[Row]:
        """The latest attempt first, and within a role and an index the latest pod first."""

    async def last_events(self, job_id: int, most: int) -> list[Row]: ...

    def follow_events(self, job_id: int) -> AsyncGenerator[Row]:
        """The job's events that are still kept, each once and in order, until it has ended."""

    async def evictions_of(self, job_id: int, most: int) -> list[Row]: ...

    async def last_rejection(self, name: str, namespace: str | None) -> Row | None: ...

    async def recent_rejections(self) -> list[Row]:
        """Those of the last hour, newest first."""

    async def usage(
        self, keys: Sequence[str], since: date, until: date | None = None, *, roll_up: bool = False
    ) -> list[Row]:
        """By these columns or `month`, and by resource. Both days count. A parent is one in today's tree."""

    async def queues(self) -> list[Row]: ...

    async def nodes(self) -> list[Row]: ...

    async def clusters(self) -> list[Row]: ...

    async def gpus(self) -> list[Row]: ...

    async def windows(self) -> list[Row]:
        """Those that have not ended."""

    async def pools(self) -> list[str]: ...

    async def workers(self) -> list[Row]: ...
