"""Keeps the engine's picture of one pool equal to Postgres and the inventory, change by change."""

import asyncio
import time
from collections import defaultdict
from collections.abc import Callable, Collection, Iterable, Mapping, Sequence
from dataclasses import replace
from typing import TypeVar

import msgspec

from phalanx.adapters.postgres import answers, placing
from phalanx.adapters.postgres.editing import WINDOWS
from phalanx.adapters.postgres.epochs import Epoch
from phalanx.adapters.postgres.reading import BY_ID, read_jobs, read_touched, read_untouched
from phalanx.adapters.postgres.store import Store
from phalanx.adapters.postgres.windows import read_windows
from phalanx.adapters.queue_directory import QueueDirectory
from phalanx.adapters.redis.inventory import Inventory
from phalanx.config.queue_sources import pool_of
from phalanx.config.settings import Settings
from phalanx.engine import Pool, PoolMemory
from phalanx.model.devices.devices import Grant
from phalanx.model.errors import PodsUnread
from phalanx.model.jobs.gangs import Gang, Job
from phalanx.model.jobs.predictions import RunTimes
from phalanx.model.life.progress import engine_view
from phalanx.model.life.records import JobRecord, Wish
from phalanx.model.nodes.cluster import ForeignPod
from phalanx.model.pods.selectors import labels
from phalanx.model.scheduling.policy import BackfillOrder
from phalanx.model.scheduling.queues import Queue, QueueTree
from phalanx.model.scheduling.windows import Window
from phalanx.runtime import heap
from phalanx.scheduler.accounting import read_run_times, read_spent
from phalanx.scheduler.arrays import Arrays
from phalanx.scheduler.inventories import Inventories

T = TypeVar("T")

_BATCH = 2000
_GUESTS_SECONDS = 1
_POLL_SECONDS = 10


class Mirror:
    def __init__(
        self, store: Store, inventory: Inventory, directory: QueueDirectory, pool: str, epoch: Epoch
    ) -> None:
        self.pool = pool
        self.settings = Settings()
        self.queues: list[Queue] = []
        self.engine = Pool(self.settings.scheduling, QueueTree())
        self.versions: dict[int, int] = {}
        """Of each job, as the engine knows it."""
        self.gangs_of_started: dict[int, Gang] = {}
        self.arrays = Arrays(store, self.engine, pool, epoch)
        self.wishes: dict[int, Wish] = {}
        self.inventories = Inventories(inventory, self.engine, pool)
        self.on_put: Callable[[int], None] = lambda job_id: None
        self._store = store
        self._directory = directory
        self._epoch = epoch
        self._configured: tuple[Settings, QueueTree] | None = None
        self._attempts: dict[int, int] = {}
        """Of each started job: the one whose pods the engine has. A restart renews them in the same slots."""
        self._run_times = RunTimes()
        self._windows: list[Window] = []
        self._guests: Mapping[str, tuple[ForeignPod, ...]] = {}
        self._guests_grants: Mapping[str, tuple[Grant, ...]] = {}
        self._guests_due = self._strays_due = self._windows_due = self._spent_due = 0.0

    async def load(self) -> None:
        """A thread puts each batch into the engine while Postgres finds the next."""
        await self._follow_config()
        heap.collect_if_large()
        putting: asyncio.Task[None] | None = None

        async def in_turn(put: Callable[[T], None], batch: T) -> None:
            nonlocal putting
            if putting is not None:
                await putting
            heap.promote_all()
            putting = group.create_task(asyncio.to_thread(put, batch))

        database, gangs = self._store.database, self._store.gangs
        async with asyncio.TaskGroup() as group, database.transaction(snapshot=True) as transaction:
            # In one lot, which keeps the thread busy while Postgres groups the waiting jobs.
            await in_turn(self._put_touched, await read_touched(transaction, gangs, self.pool))
            async for waiting in read_untouched(transaction, gangs, self.pool):
                await in_turn(self._put_untouched, waiting)
            memory = await answers.read_memory(transaction, self.pool)
        if memory:
            self.engine.recall(msgspec.json.decode(memory, type=PoolMemory))

    async def catch_up(self, announced: Mapping[int, int]) -> bool:
        """`announced` has the versions that messages told of. Returns whether anything changed."""
        changed = await self._follow_config()
        changed |= await self._follow_inventory()
        if WINDOWS in announced or self._windows_due <= time.monotonic():
            changed |= await self._follow_windows()
        changed |= await self._update(
            {job_id: each for job_id, each in announced.items() if job_id != WINDOWS}
        )
        changed |= await self.arrays.tend(self.put)
        if self._spent_due <= time.monotonic():
            changed |= await self._follow_spending()
        if self._strays_due <= time.monotonic():
            changed |= await self._bring_home()
        if self._guests_due <= time.monotonic():
            changed |= await self._follow_guests()
        return changed

    def put(self, job: JobRecord) -> None:
        known = self.engine.job(job.id)
        self.arrays.note(job)
        if job.live and job.pool == self.pool and job.tasks is None:
            if job.unread and self._attempts.get(job.id) != job.attempt:
                raise PodsUnread
            if job.wish:
                self.wishes[job.id] = job.wish
            spec, progress = engine_view(job)
            if self.settings.scheduling.backfill.order is BackfillOrder.PREDICTED:
                seconds = known.predicted_seconds if known else self._run_times.predict(spec)
                spec = msgspec.structs.replace(spec, predicted_seconds=seconds)
            self.engine.put(spec, progress)
            self.versions[job.id] = job.version
            if job.started_at is not None:
                self.gangs_of_started[job.id] = job.gang
                self._attempts[job.id] = 0 if job.is_paused else job.attempt
            self.on_put(job.id)
            return
        if known and job.started_at is not None and job.finished_at is not None:
            self._run_times.record(job.namespace, job.owner, job.finished_at - job.started_at)
        self.forget(job.id)
        if job.live and job.tasks is None:
            self._guests_due = 0

    async def take_in(self, job_ids: Collection[int], found: Collection[JobRecord]) -> None:
        """These jobs have just been read. One whose steady pods are news to the engine is read again."""
        for job in found:
            try:
                self.put(job)
            except PodsUnread:
                await self._fetch([job.id], skim=None)
        for job_id in set(job_ids).difference(job.id for job in found):
            self.forget(job_id)

    def forget(self, job_id: int) -> None:
        self.engine.remove(job_id)
        self.versions.pop(job_id, None)
        self.wishes.pop(job_id, None)
        self.gangs_of_started.pop(job_id, None)
        self._attempts.pop(job_id, None)

    def _put_touched(self, jobs: Iterable[JobRecord]) -> None:
        for job in jobs:
            self.put(job)

    def _put_untouched(self, jobs: Sequence[Job]) -> None:
        if self.settings.scheduling.backfill.order is BackfillOrder.PREDICTED:
            jobs = [
                msgspec.structs.replace(job, predicted_seconds=self._run_times.predict(job)) for job in jobs
            ]
        self.engine.add_waiting(jobs)
        self.versions |= dict.fromkeys([job.id for job in jobs], 1)

    async def _update(self, versions: Mapping[int, int]) -> bool:
        """Read the jobs of which the engine has an older version. Returns whether there were any."""
        outdated = [job_id for job_id, version in versions.items() if version > self.versions.get(job_id, 0)]
        for first in range(0, len(outdated), _BATCH):
            await self._fetch(outdated[first : first + _BATCH])
        return bool(outdated)

    async def _fetch(self, job_ids: list[int], skim: Collection[int] | None = ()) -> None:
        async with self._store.database.transaction(snapshot=True) as transaction:
            jobs = await read_jobs(transaction, self._store.gangs, BY_ID, job_ids, skim=skim)
        if any(job.pool == self.pool and job.queue not in self._tree() for job in jobs):
            await self._follow_config(max_age_seconds=0)
        await self.take_in(job_ids, jobs)

    def _tree(self) -> QueueTree:
        assert self._configured is not None
        return self._configured[1]

    async def _follow_config(self, max_age_seconds: float = 1) -> bool:
        if (current := await self._directory.current(max_age_seconds)) is self._configured:
            return False
        old_order = self.settings.scheduling.backfill.order
        self._configured = self.settings, tree = current
        if old_order is not self.settings.scheduling.backfill.order is BackfillOrder.PREDICTED:
            self._run_times = await read_run_times(self._store.database, self.pool)
        self.queues = [
            queue for queue in tree.queues.values() if pool_of(queue.name, tree, self.settings) == self.pool
        ]
        self.engine.expect_clusters(several=len(self.settings.clusters) > 1)
        self.engine.configure(self.settings.scheduling, QueueTree(self.queues, tree.faults))
        self._strays_due = self._spent_due = 0
        return True

    async def _follow_windows(self) -> bool:
        async with self._store.database.transaction() as transaction:
            windows, known = await read_windows(transaction), self._windows
        self._windows, self._windows_due = windows, time.monotonic() + _POLL_SECONDS
        self.engine.set_windows(windows)
        return windows != known

    async def _follow_spending(self) -> bool:
        """The engine counts by itself in between."""
        began, now = time.monotonic(), time.time()
        if has_budgets := any(queue.budget for queue in self.queues):
            self.engine.set_spent(await read_spent(self._store.database, self.queues, self._tree(), now), now)
        self._spent_due = time.monotonic() + max(_POLL_SECONDS, 20 * (time.monotonic() - began))
        return has_budgets

    async def _bring_home(self) -> bool:
        """Take over the jobs of a queue that the config has moved to this pool."""
        async with self._store.editing(self._epoch, quiet_pool=self.pool) as edit:
            names = [queue.name for queue in self.queues]
            jobs = await edit.lock(await placing.find_strayed(edit.transaction, self.pool, names, _BATCH))
            for job in jobs:
                job.pool = self.pool
        for job in jobs:
            self.put(job)
        self._strays_due = 0 if len(jobs) == _BATCH else time.monotonic() + _POLL_SECONDS
        self._guests_due = 0 if jobs else self._guests_due
        return bool(jobs)

    async def _follow_inventory(self) -> bool:
        news = await self.inventories.follow(self.settings.clusters)
        self._put_nodes(news.to_put)
        if news.has_new_nodes:
            self._guests_due = 0
        if news.is_whole:
            await self._reread_native()
        return news.changed

    async def _reread_native(self) -> None:
        """A new inventory leaves out the pods that its observer adopted, whose messages may lag behind it."""
        await self._update(await placing.native_versions(self._store.database, self.pool))
        self._guests_due = 0

    async def _follow_guests(self) -> bool:
        """Pods of another pool's jobs, as on a relabelled node, take room here as foreign pods do."""
        began = time.monotonic()
        async with self._store.database.transaction(snapshot=True) as transaction:
            jobs = await placing.read_guests(transaction, self._store.gangs, self.pool)
        guests: defaultdict[str, tuple[ForeignPod, ...]] = defaultdict(tuple)
        grants: defaultdict[str, tuple[Grant, ...]] = defaultdict(tuple)
        for job in sorted(jobs, key=lambda job: job.id):
            spec, progress = engine_view(job)
            for pod in progress.pods:
                role = job.gang.role(pod.role)
                shape, known_as = role.shape, labels(spec.pod_labels(role))
                grants[pod.node] += pod.devices
                guests[pod.node] += (
                    ForeignPod(
                        shape.requests, job.namespace, known_as, shape.anti_affinity, shape.host_ports
                    ),
                )
        changed = [
            name
            for name in self.inventories.nodes.keys() & {*guests, *self._guests}
            if guests[name] != self._guests.get(name, ()) or grants[name] != self._guests_grants.get(name, ())
        ]
        self._guests, self._guests_grants = dict(guests), dict(grants)
        self._put_nodes(changed)
        self._guests_due = time.monotonic() + max(
            _GUESTS_SECONDS * (1 if jobs else 5), 20 * (time.monotonic() - began)
        )
        return bool(changed)

    def _put_nodes(self, names: Iterable[str]) -> None:
        for name in sorted(names):
            node = self.inventories.as_the_engine_has_it(name)
            if guests := self._guests.get(name):
                grants = node.foreign_grants + self._guests_grants.get(name, ())
                node = replace(node, foreign_pods=node.foreign_pods + guests, foreign_grants=grants)
            self.engine.put_node(node)
