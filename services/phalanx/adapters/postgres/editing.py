"""One transaction's worth of changes to jobs: lock, change in memory, and write what differs."""

import time
from collections import defaultdict
from collections.abc import Awaitable, Callable, Collection, Iterable, Iterator
from dataclasses import dataclass
from typing import Any, TypeVar

from phalanx.adapters.postgres import outbox, pod_logs
from phalanx.adapters.postgres.audit import note_late_refusal
from phalanx.adapters.postgres.database import Row, Transaction
from phalanx.adapters.postgres.dependencies import store_conditions
from phalanx.adapters.postgres.gangs import Gangs
from phalanx.adapters.postgres.reading import BY_ID, GANG_PLACE, JOBS, PODS, read_jobs
from phalanx.adapters.postgres.submissions import store_rejections, store_submits
from phalanx.contract.rendering import pod_name
from phalanx.model.errors import PodsUnread
from phalanx.model.jobs.commands import Rejection, Source, Submit
from phalanx.model.jobs.gangs import Gang
from phalanx.model.life import settling, steady
from phalanx.model.life.progress import engine_view
from phalanx.model.life.records import Event, JobRecord, JobState, Moment, PodRecord, Stop
from phalanx.model.life.timers import has_work

T = TypeVar("T")

WINDOWS = 0
"""Among the ids of the jobs that have changed, it stands for the windows."""
_BUSY_SECONDS = 1
_DROP = """
    WITH dropped AS (DELETE FROM pods WHERE id = ANY($1) RETURNING id, claims)
    INSERT INTO withdrawn_pods (id) SELECT id FROM dropped WHERE claims > 0"""
_USAGE = """
    INSERT INTO usage_deltas (day, pool, queue, namespace, owner, node_type, resource, resource_seconds)
    SELECT day, pool, queue, namespace, owner, node_type, resource, sum(resource_seconds)
    FROM pod_usage WHERE pod_id = ANY($1) GROUP BY 1, 2, 3, 4, 5, 6, 7"""


@dataclass(frozen=True, slots=True)
class _AsRead:
    row: tuple[Any, ...]
    pod_rows: dict[int, tuple[Any, ...]]
    view: object
    pool: str
    waits_in: str | None
    had_work: bool


class Edit:
    def __init__(self, transaction: Transaction, gangs: Gangs, at: Moment) -> None:
        self.transaction = transaction
        self.at = at
        self.jobs: dict[int, JobRecord] = {}
        self.events: list[Event] = []
        """Those that belong to no job."""
        self.refused: list[tuple[Source, bytes | None, Rejection]] = []
        """Each with its payload."""
        self.pools_with_new_windows: Collection[str] = ()
        self.wakes_binders = True
        self.archives_logs = False
        self.gangs = gangs
        self._submits: dict[int, tuple[Submit, int | None]] = {}
        self._as_read: dict[int, _AsRead] = {}

    async def lock(
        self, job_ids: Collection[int], *, skip_locked: bool = False, skim: Collection[int] | None = None
    ) -> list[JobRecord]:
        """Locks are taken in id order, so ask for all jobs in one call. A job that is gone is left out.

        `skim` is as for `read_jobs`, and comes from `skimming`.
        """
        if not job_ids:
            return []
        ending = f"{BY_ID} FOR NO KEY UPDATE" + " SKIP LOCKED" * skip_locked
        jobs = await read_jobs(self.transaction, self.gangs, ending, list(job_ids), skim=skim)
        for job in jobs:
            self.jobs[job.id] = job
            self._as_read[job.id] = _AsRead(
                JOBS.values(job),
                {pod.id: PODS.values(pod) for pod in job.pods},
                _for_its_scheduler(job),
                job.pool,
                _waits_in(job),
                has_work(job, self.at.now),
            )
        return jobs

    def while_quick(self, items: Iterable[T]) -> Iterator[T]:
        """The first items, and at least one: Postgres ends a transaction that hears nothing for long."""
        until = time.monotonic() + _BUSY_SECONDS
        for item in items:
            yield item
            if time.monotonic() > until:
                return

    async def new_job_ids(self, count: int) -> list[int]:
        return await self._next_ids("jobs", count)

    def add(self, job: JobRecord, submit: Submit | None = None, sent_ms: int | None = None) -> None:
        """A new job, with an id from `new_job_ids`. One from Kafka has a submit, and when that was sent."""
        self.jobs[job.id] = job
        if submit is not None:
            self._submits[job.id] = submit, sent_ms

    async def write(self, quiet_pool: str, binder_partitions: int) -> outbox.Posted:
        await self._name_new_pods()
        changed: defaultdict[str, dict[int, int]] = defaultdict(dict)
        changed |= {pool: {WINDOWS: 1} for pool in self.pools_with_new_windows}
        to_bind: dict[int, str] = {}
        for job in self.jobs.values():
            settling.settle(job, self.at)
            before = self._as_read.get(job.id)
            is_news = before is None or before.pool != job.pool or before.view != _for_its_scheduler(job)
            if is_news:
                job.version += 1
                for pool in {job.pool, before.pool if before else job.pool} - {quiet_pool}:
                    changed[pool][job.id] = job.version
            job.steady = steady.list_steady(job)
            is_news = is_news or not (before and before.had_work)
            if self.wakes_binders and is_news and has_work(job, self.at.now):
                to_bind[job.id] = job.cluster
        await self._write_jobs()
        await store_submits(self.transaction, self._submits)
        new = (job for job in self.jobs.values() if job.waiting_for and job.id not in self._as_read)
        await store_conditions(self.transaction, new, self.at.now)
        await self._write_pods()
        await self._write_waits()
        for source, why in (each for job in self.jobs.values() for each in job.refusals):
            self.refused.append((source, None, why))
            await note_late_refusal(self.transaction, source)
        await store_rejections(self.transaction, self.refused, self.at.now)
        events = [event for job in self.jobs.values() for event in job.events] + self.events
        events += [_rejected(why, self.at.now) for _, _, why in self.refused]
        await outbox.post_notifications(self.transaction, self.jobs.values())
        return await outbox.post(self.transaction, changed, to_bind, binder_partitions, events)

    async def _name_new_pods(self) -> None:
        new = [(job, pod) for job in self.jobs.values() for pod in job.pods if not pod.id]
        for (job, pod), pod_id in zip(new, await self._next_ids("pods", len(new)), strict=True):
            pod.id, pod.cluster = pod_id, job.cluster
            pod.name = pod.name or pod_name(job.name, pod.role, pod.index, pod_id)

    async def _write_jobs(self) -> None:
        new: list[Row] = []
        changed: list[tuple[Row, Row]] = []
        gangs: dict[int, Gang] = {}
        for job in self.jobs.values():
            row, before = JOBS.values(job), self._as_read.get(job.id)
            if before is not None and row == before.row:
                continue
            if before is not None and before.row[GANG_PLACE] is job.gang:
                gang_id = job.stored_gang
            else:
                gang_id = self.gangs.id_of(job.gang)
                gangs[gang_id] = job.gang
            if before is None:
                new.append(_stored(row, gang_id))
            else:
                changed.append((_stored(before.row, job.stored_gang), _stored(row, gang_id)))
        await self.gangs.write(self.transaction, gangs)
        await JOBS.insert(self.transaction, new)
        await JOBS.amend(self.transaction, changed)

    async def _write_pods(self) -> None:
        new: list[Row] = []
        changed: list[tuple[Row, Row]] = []
        dropped: list[int] = []
        ended: list[PodRecord] = []
        to_archive: list[int] = []
        for job in self.jobs.values():
            before = self._as_read[job.id].pod_rows if job.id in self._as_read else {}
            for pod in job.pods:
                row, stored = PODS.values(pod), before.get(pod.id)
                if row == stored:
                    continue
                if stored is None:
                    new.append(row)
                else:
                    changed.append((stored, row))
                if pod.finished_at is not None and pod.started_at is not None:
                    ended.append(pod)
                if self.archives_logs and _is_due_for_the_archive(pod):
                    to_archive.append(pod.id)
            dropped += before.keys() - {pod.id for pod in job.pods}
        await PODS.insert(self.transaction, new)
        await PODS.amend(self.transaction, changed)
        if dropped:
            await self.transaction.run(_DROP, dropped)
        if ended:
            await self.transaction.run(_USAGE, [pod.id for pod in ended])
        await pod_logs.add(self.transaction, to_archive)

    async def _write_waits(self) -> None:
        """A job has a row in `waits` exactly while it is pending. The scheduler fills it in."""
        left: list[int] = []
        joined: list[JobRecord] = []
        for job in self.jobs.values():
            before = self._as_read[job.id].waits_in if job.id in self._as_read else None
            if before != _waits_in(job):
                left += [job.id] if before is not None else []
                joined += [job] if _waits_in(job) else []
        if left:
            await self.transaction.run("DELETE FROM waits WHERE job_id = ANY($1)", left)
        if joined:
            await self.transaction.run(
                "INSERT INTO waits (job_id, queue) SELECT * FROM unnest($1::bigint[], $2::text[])",
                [job.id for job in joined],
                [job.queue for job in joined],
            )

    async def _next_ids(self, table: str, count: int) -> list[int]:
        if not count:
            return []
        statement = f"SELECT array_agg(nextval('{table}_id_seq')) FROM generate_series(1, $1::int)"
        return sorted(await self.transaction.value(statement, count))


async def skimming(
    change: Callable[[Collection[int] | None], Awaitable[T]], pod_ids: Collection[int] = ()
) -> T:
    """Makes a transaction that is about these pods without the steady ones, or if need be again with all."""
    try:
        return await change(pod_ids)
    except PodsUnread:
        return await change(None)


def _stored(row: Row, gang_id: int) -> Row:
    return (*row[:GANG_PLACE], gang_id, *row[GANG_PLACE + 1 :])


def _is_due_for_the_archive(pod: PodRecord) -> bool:
    """It has ended, or is being deleted, by whomever. One that is halted keeps its logs."""
    is_going = pod.stop_sent and pod.stop in (Stop.EVICT, Stop.DELETE)
    return pod.uid is not None and pod.node is not None and (pod.finished_at is not None or is_going)


def _waits_in(job: JobRecord) -> str | None:
    return job.queue if job.state is JobState.PENDING and job.tasks is None else None


def _for_its_scheduler(job: JobRecord) -> object:
    """A change to this is a new version. The engine's view aside, it lines up tasks and judges wishes."""
    if job.tasks or job.parked:
        return engine_view(job), job.tasks, job.held, job.waiting_for, job.not_before, job.finished_at
    return engine_view(job), job.wish


def _rejected(why: Rejection, now: float) -> Event:
    identity = None, why.namespace, why.name, why.run_id
    return Event(
        "rejected", now, *identity, reason=why.reason, message=why.message, request_id=why.request_id
    )
