"""The cycle of one pool: catch up with what changed, plan, commit, and now and then report."""

import asyncio
import time
from collections.abc import Sequence

import structlog

from phalanx.adapters.kafka.consuming import Record, wake_ups
from phalanx.adapters.postgres.epochs import Epoch, take_over
from phalanx.adapters.postgres.store import Store
from phalanx.adapters.queue_directory import QueueDirectory
from phalanx.adapters.redis.inventory import Inventory
from phalanx.runtime import metrics
from phalanx.runtime.backoff import wait_for
from phalanx.runtime.service import Service, run_beside
from phalanx.scheduler.committing import commit
from phalanx.scheduler.long_searches import LongSearches
from phalanx.scheduler.mirroring import Mirror
from phalanx.scheduler.reporting import Reporter
from phalanx.scheduler.silence import Silence
from phalanx.scheduler.wishes import judge_a_wish
from phalanx.v1.internal_pb2 import JobsChanged

log = structlog.get_logger(__name__)

_DECISIONS_PER_PLAN = 250
"""Binders get to work while a long queue is still being placed, and a conflict undoes little."""
_IDLE_SECONDS = 0.5
_SAFETY_NET_SECONDS = 10


class PoolRunner:
    def __init__(self, service: Service, store: Store, inventory: Inventory, pool: str) -> None:
        self._service = service
        self._store = store
        self._inventory = inventory
        self._pool = pool
        self._epoch: Epoch | None = None
        self._announced: dict[int, int] = {}
        self._woken = asyncio.Event()

    def deliver(self, records: Sequence[Record]) -> None:
        for message in wake_ups(JobsChanged, records):
            for job_id, version in message.versions.items():
                self._announced[job_id] = max(version, self._announced.get(job_id, 0))
        self._woken.set()

    async def run(self) -> None:
        """After any outage of Postgres it loads afresh, because a commit's result may be unknown."""
        structlog.contextvars.bind_contextvars(pool=self._pool)
        try:
            with self._service.active_for([self._pool]):
                await self._service.persist(self._load_and_cycle)
        finally:
            self._service.wait_on(f"pool {self._pool}", None)

    async def _load_and_cycle(self) -> None:
        service, store = self._service, self._store
        service.wait_on(f"pool {self._pool}", "loading its jobs")
        self._epoch = epoch = await take_over(store.database, f"pool/{self._pool}", self._epoch)
        directory = QueueDirectory(store.database, lambda: service.settings)
        mirror = Mirror(store, self._inventory, directory, self._pool, epoch)
        await mirror.load()
        log.info("loaded", epoch=epoch.number, jobs=len(mirror.versions))
        reporter = Reporter(store, mirror, epoch)
        await run_beside(
            self._cycle(mirror, reporter, epoch),
            [reporter.run(), service.persist(lambda: self._inventory.signal_changes(self._woken))],
        )

    async def _cycle(self, mirror: Mirror, reporter: Reporter, epoch: Epoch) -> None:
        plan_at, silence = 0.0, Silence(self._service, self._store, mirror, epoch)
        searches = LongSearches(mirror.engine, self._is_quiet)
        while not self._service.stopping.is_set():
            self._woken.clear()
            announced, self._announced = self._announced, {}
            changed = await mirror.catch_up(announced)
            changed |= await silence.tend()
            self._service.wait_on(f"pool {self._pool}", mirror.inventories.problem)
            if mirror.inventories.problem is not None:
                plan_at = 0
                await wait_for(self._woken, _IDLE_SECONDS)
                continue
            if changed or mirror.wishes or plan_at <= time.time():
                plan_at = await self._plan(mirror, epoch, searches)
                reporter.outdate()
            await reporter.offer()
            if mirror.arrays.are_behind:
                self._woken.set()
            if (rest := min(plan_at - time.time(), reporter.seconds_to_go(), _IDLE_SECONDS)) > 0:
                reporter.cycle_rests.set()
            await wait_for(self._woken, rest)
            reporter.cycle_rests.clear()

    def _is_quiet(self) -> bool:
        return not (self._announced or self._service.stopping.is_set())

    async def _plan(self, mirror: Mirror, epoch: Epoch, searches: LongSearches) -> float:
        """Returns when to plan again if nothing changes."""
        now = time.time()
        if self._service.settings.adoption.shadow:
            return now + _SAFETY_NET_SECONDS
        with metrics.CYCLE_SECONDS.labels(self._pool).time():
            plan = await searches.plan(_DECISIONS_PER_PLAN)
        if mirror.wishes and not plan.decisions:
            await judge_a_wish(self._store, mirror, epoch)
            return now
        if not plan.decisions:
            if mirror.engine.owes_a_search:
                return now
            return min(plan.wake_at or float("inf"), now + _SAFETY_NET_SECONDS)
        all_held = await commit(self._store, mirror, epoch, plan.decisions)
        # A dropped decision may come of a node that has left the pool, which the inventory will soon show.
        return now if all_held else time.time() + 0.05
