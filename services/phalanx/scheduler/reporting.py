"""Publishes the engine's answers to the views, off the plan's path and only where they changed."""

import asyncio
import threading
import time
from collections.abc import Mapping
from dataclasses import dataclass

from phalanx.adapters.postgres import answers
from phalanx.adapters.postgres.answers import Keyed, WaitRow
from phalanx.adapters.postgres.epochs import Epoch, require_epoch
from phalanx.adapters.postgres.mapping import to_json
from phalanx.adapters.postgres.store import Store
from phalanx.engine import Pool, estimate_starts
from phalanx.model.pods.resources import in_units
from phalanx.model.scheduling.plans import Report
from phalanx.runtime import metrics
from phalanx.runtime.service import run_beside
from phalanx.scheduler.mirroring import Mirror
from phalanx.scheduler.queue_rows import queue_rows, with_unlined_tasks
from phalanx.scheduler.shadowing import shadow_report

FRONT = 1000
"""How many jobs of each queue get an exact position and a reason of their own."""
_ESTIMATED_FRONT = 100
_REPORT_SECONDS = 0.15
_ESTIMATE_SECONDS = 2
_TAIL_SECONDS = 2
_CHECK_SECONDS = 2
_ROWS_PER_WRITE = 5000
_TAIL_ROWS_PER_WRITE = 20_000
_REST_PER_WORK = 9
"""Each kind of reporting rests this many times as long as it took, so a deep queue only slows it down."""
_UNKNOWN = WaitRow(position=-1)


@dataclass(frozen=True, slots=True)
class _Tables:
    buckets: Keyed | None = None
    surplus: Keyed | None = None
    queues: Keyed | None = None
    memory: str | None = None
    prices: Mapping[str, float] | None = None


class Reporter:
    """The engine is not shared between threads, so the cycle calls `offer`, and `run` does the writing."""

    def __init__(self, store: Store, mirror: Mirror, epoch: Epoch) -> None:
        self.cycle_rests = threading.Event()
        self._store = store
        self._mirror = mirror
        self._epoch = epoch
        self._outdated = self._estimates_outdated = self._is_preparing = True
        self._report_due = self._estimate_due = 0.0
        self._report_seconds = self._fork_seconds = 0.0
        self._reports: asyncio.Queue[tuple[Report, str]] = asyncio.Queue(1)
        self._forks: asyncio.Queue[Pool] = asyncio.Queue(1)
        self._estimates: dict[int, float] = {}
        self._written: dict[int, WaitRow] = {}
        self._tables = _Tables()
        self._deep_queues: set[str] = set()
        self._tail_outdated = asyncio.Event()
        mirror.on_put = self._doubt

    def outdate(self) -> None:
        if not self._outdated:
            # What has just been planned gets to Kubernetes first.
            self._report_due = max(self._report_due, time.monotonic() + _REPORT_SECONDS)
        self._outdated = self._estimates_outdated = True

    def seconds_to_go(self) -> float:
        return self._report_due - time.monotonic() if self._outdated else float("inf")

    async def offer(self) -> None:
        """Take a report, and a copy of the pool to estimate on, if they are due."""
        engine, now, began = self._mirror.engine, time.monotonic(), time.process_time()
        if self._outdated and self._report_due <= now:
            if self._is_preparing and await asyncio.to_thread(engine.prepare_report, time.time(), FRONT):
                return
            self._is_preparing = False
            self._outdated, self._report_due = False, float("inf")
            take = shadow_report if self._mirror.settings.adoption.shadow else Pool.report
            report = await asyncio.to_thread(take, engine, time.time(), FRONT)
            self._reports.put_nowait((with_unlined_tasks(report, self._mirror), to_json(engine.memory())))
            self._report_seconds = time.process_time() - began
        elif self._estimates_outdated and self._estimate_due <= now and self._has_estimates_to_give():
            self._estimates_outdated, self._estimate_due = False, float("inf")
            self._forks.put_nowait(await asyncio.to_thread(engine.fork, _ESTIMATED_FRONT))
            self._fork_seconds = time.process_time() - began

    async def run(self) -> None:
        await run_beside(
            self._write_reports(), [self._estimate(), self._renumber_tails(), self._check_epoch()]
        )

    def _has_estimates_to_give(self) -> bool:
        """In a burst, the jobs of the last report have often started since."""
        return bool(self._estimates or (self._written and self._mirror.engine.has_waiting_units()))

    def _doubt(self, job_id: int) -> None:
        """Its row may have been made anew, so what we last wrote there proves nothing."""
        if job_id in self._written:
            self._written[job_id] = _UNKNOWN

    async def _write_reports(self) -> None:
        async with self._store.database.transaction() as transaction:
            names = [queue.name for queue in self._mirror.queues]
            self._written = dict.fromkeys(await answers.read_front(transaction, names, FRONT), _UNKNOWN)
        while True:
            report, memory = await self._reports.get()
            # CPU time, so that a stall of Postgres is not followed by a far longer silence of ours.
            began = time.process_time()
            await self._write_tables(report, memory)
            await self._write_waits(report)
            self._set_gauges(report)
            spent = time.process_time() - began + self._report_seconds
            self._report_due = time.monotonic() + max(_REPORT_SECONDS, _REST_PER_WORK * spent)

    async def _write_waits(self, report: Report) -> None:
        rows = {
            job.job_id: WaitRow(
                job.position,
                job.wait.reason if job.wait else None,
                job.wait.message if job.wait else None,
                job.promised_start,
                self._estimates.get(job.job_id),
            )
            for job in report.front
            if job.position is not None
        }
        changes = [(job_id, row) for job_id, row in rows.items() if self._written.get(job_id) != row]
        changes += [(job_id, WaitRow()) for job_id in self._written.keys() - rows.keys()]
        self._written = rows
        for first in range(0, len(changes), _ROWS_PER_WRITE):
            batch = dict(changes[first : first + _ROWS_PER_WRITE])
            async with self._store.database.transaction() as transaction:
                await require_epoch(transaction, self._epoch)
                written = await answers.write_waits(transaction, batch)
            for job_id in (batch.keys() - written) & rows.keys():
                self._doubt(job_id)
                self._outdated = True
        self._deep_queues = {job.queue for job in report.front if job.position == FRONT}
        if self._deep_queues:
            self._tail_outdated.set()

    async def _write_tables(self, report: Report, memory: str) -> None:
        pool, gang_id, old = self._mirror.pool, self._store.gangs.id_of, self._tables
        buckets: Keyed = {
            (queue, gang_id(gang)): (w.reason, w.message) for (queue, gang), w in report.buckets.items()
        }
        surplus: Keyed = {
            (job.job_id,): (job.wait.reason, job.wait.message)
            for job in report.front
            if job.position is None and job.wait
        }
        queues, prices = queue_rows(report, self._mirror, time.time()), self._mirror.settings.prices
        if (new := _Tables(buckets, surplus, queues, memory, prices)) == old:
            return
        async with self._store.database.transaction() as transaction:
            await require_epoch(transaction, self._epoch)
            await answers.write_buckets(transaction, pool, old.buckets, buckets)
            await answers.write_surplus(transaction, pool, old.surplus, surplus)
            await answers.write_queues(transaction, pool, old.queues, queues)
            if old.queues is None or old.queues.keys() != queues.keys():
                await answers.forget_pools_but(
                    transaction, [each.name for each in self._mirror.settings.pools]
                )
            if prices != old.prices:
                await answers.write_prices(transaction, prices)
            if memory != old.memory:
                await answers.write_memory(transaction, pool, memory)
        self._tables = new

    def _set_gauges(self, report: Report) -> None:
        pool = self._mirror.pool
        for gauge, field in ((metrics.USED, "used"), (metrics.PENDING, "pending")):
            gauge.remove_by_labels({"pool": pool})
            for use in report.queues:
                for resource, amount in getattr(use, field).items():
                    gauge.labels(pool, use.name, resource).set(in_units(resource, amount))

    async def _estimate(self) -> None:
        while True:
            fork = await self._forks.get()
            began = time.process_time()
            found = await self._estimate_in_the_gaps(fork)
            spent = time.process_time() - began + self._fork_seconds
            self._estimate_due = time.monotonic() + max(_ESTIMATE_SECONDS, 2 * _REST_PER_WORK * spent)
            estimates = {job_id: float(round(start)) for job_id, start in found.items()}
            self._outdated |= estimates != self._estimates
            self._estimates = estimates

    async def _estimate_in_the_gaps(self, fork: Pool) -> dict[int, float]:
        """Its thread shares the interpreter's lock with the cycle, so it steps aside while that works."""
        wanted = True

        def goes_on() -> bool:
            while wanted and not self.cycle_rests.wait(0.1):
                pass
            return wanted

        try:
            return await asyncio.to_thread(estimate_starts, fork, time.time(), goes_on=goes_on)
        finally:
            wanted = False

    async def _renumber_tails(self) -> None:
        while True:
            await self._tail_outdated.wait()
            self._tail_outdated.clear()
            for queue in sorted(self._deep_queues):
                began = time.monotonic()
                # No epoch: positions here follow from the stored jobs alone, and the query may be slow.
                async with self._store.database.transaction() as transaction:
                    if await answers.renumber_tail(transaction, queue, FRONT, _TAIL_ROWS_PER_WRITE):
                        self._tail_outdated.set()
                await asyncio.sleep(2 * _REST_PER_WORK * (time.monotonic() - began))
            await asyncio.sleep(_TAIL_SECONDS)

    async def _check_epoch(self) -> None:
        """An idle scheduler commits nothing, and would not otherwise learn that it has been replaced."""
        while True:
            await asyncio.sleep(_CHECK_SECONDS)
            async with self._store.database.transaction() as transaction:
                await require_epoch(transaction, self._epoch)
