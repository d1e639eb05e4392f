"""The binder's loop. One transaction records the answers that are in, and leases the next calls."""

import asyncio
import time
from collections.abc import Collection, Iterable
from itertools import islice
from math import inf
from typing import TYPE_CHECKING

from phalanx.adapters.kubernetes.client import Kubernetes
from phalanx.adapters.postgres import chores
from phalanx.adapters.postgres.editing import Edit, skimming
from phalanx.adapters.postgres.reading import read_templates
from phalanx.adapters.postgres.store import Store
from phalanx.binder.calling import Caller
from phalanx.binder.leasing import LEASE_SECONDS, lease, review_evictions, to_vet
from phalanx.binder.orders import DO_NOT_DISRUPT, Order, weight
from phalanx.binder.recording import record
from phalanx.contract.rendering import Launch
from phalanx.model.life import settling
from phalanx.model.life.timers import Work, has_work
from phalanx.runtime.backoff import wait_for
from phalanx.runtime.clusters import InCluster

if TYPE_CHECKING:
    from phalanx.binder.archiving import Archiver

_BACKLOG_JOBS = 50_000
_SWEEP_JOBS = 2000
_CALLS_PER_SLOT = 6
"""How far leases run ahead of the calls. Far enough to keep the API server busy, and well within a lease."""


class Dispatcher:
    def __init__(
        self, service: InCluster, store: Store, client: Kubernetes, archiver: "Archiver | None"
    ) -> None:
        self.has_room = asyncio.Event()
        self.has_room.set()
        self._service = service
        self._store = store
        self._archiver = archiver
        self._caller = Caller(client, service.settings.kubernetes, store.instance)
        self._most_calls = _CALLS_PER_SLOT * service.settings.kubernetes.concurrency
        self._backlog: dict[int, None] = {}
        self._answered: list[Order] = []
        self._vetting: set[int] = set()
        self._in_flight = 0
        self._calls_per_job = 8.0
        """A running estimate, so that no more jobs are locked and read than there is room to serve."""
        self._woken = asyncio.Event()

    def wake(self, job_ids: Iterable[int]) -> None:
        self._backlog.update(dict.fromkeys(job_ids))
        if len(self._backlog) > _BACKLOG_JOBS:
            self.has_room.clear()
        self._woken.set()

    async def sweep(self) -> None:
        """Pick up the jobs whose timers have run out, or whose work no binder has taken or finished."""
        if len(self._backlog) < _SWEEP_JOBS:
            self.wake(await chores.due_jobs(self._store.database, self._service.cluster, _SWEEP_JOBS))

    async def run(self) -> None:
        """On a stop it leases no more, and returns once the calls under way are answered and recorded."""
        async with asyncio.TaskGroup() as group:

            async def turn() -> None:
                for order in await self._exchange():
                    self._in_flight += order.size
                    group.create_task(self._carry_out(order))

            while not self._service.stopping.is_set():
                await wait_for(self._woken, 0.25)
                self._woken.clear()
                # While calls are queued anyway, waiting lets one transaction serve many more of them.
                if (self._answered or self._backlog) and self._in_flight <= self._most_calls / 2:
                    await self._service.persist(turn)
        await self._service.persist(self._exchange)

    async def _carry_out(self, order: Order) -> None:
        if self._archiver and order.followed:
            # Its calls do not count meanwhile, or other jobs would wait with it.
            self._in_flight -= order.size
            self._woken.set()
            await self._archiver.take_head_start(order)
            self._in_flight += order.size
        await self._caller.carry_out(order)
        self._in_flight -= order.size
        self._answered.append(order)
        self._woken.set()

    async def _exchange(self) -> list[Order]:
        answered = list(self._answered)
        room = 0 if self._service.stopping.is_set() else self._most_calls - self._in_flight
        woken = list(islice(self._backlog, max(1, int(room / self._calls_per_job)) if room else 0))
        for job_id in woken:
            del self._backlog[job_id]
        deadline = time.monotonic() + LEASE_SECONDS
        vetted = {order.job.id for order in answered if order.vetting}

        async def exchange(skim: Collection[int] | None) -> tuple[list[Order], list[int], list[int]]:
            async with self._store.editing() as edit:
                edit.wakes_binders = not room
                await edit.lock({*woken, *(order.job.id for order in answered)}, skim=skim)
                for order in answered:
                    if job := edit.jobs.get(order.job.id):
                        record(job, order, edit.at)
                victims = await chores.victims_of(edit.transaction, vetted)
                orders, unfinished = await self._lease(edit, room, deadline, vetted)
                if self._archiver:
                    await self._archiver.reserve(edit.transaction, orders)
            return orders, unfinished, victims

        called = [call.pod.id for order in answered for call in order.calls]
        orders, unfinished, victims = await skimming(exchange, called)
        del self._answered[: len(answered)]
        self._vetting = (self._vetting - vetted) | {order.job.id for order in orders if order.vetting}
        self._backlog = (
            dict.fromkeys([*victims, *unfinished]) | self._backlog if victims or unfinished else self._backlog
        )
        if woken:
            served = max(1, len(set(woken).difference(unfinished)))
            calls = sum(order.size for order in orders)
            self._calls_per_job = max(1.0, (self._calls_per_job + calls / served) / 2)
        if len(self._backlog) <= _BACKLOG_JOBS:
            self.has_room.set()
        if self._backlog:
            self._woken.set()
        return orders

    async def _lease(
        self, edit: Edit, room: int, deadline: float, vetted: set[int]
    ) -> tuple[list[Order], list[int]]:
        """Also returns the jobs whose calls did not all find room."""
        settings, at, timeout = self._service.settings, edit.at, self._caller.timeout_seconds
        asking = {
            pod.for_job_id
            for job in edit.jobs.values()
            for pod in job.pods
            if pod.may_stay and pod.for_job_id
        }
        askers = await chores.holders(edit.transaction, asking)
        orders: list[Order] = []
        unfinished: list[int] = []
        # A start that gets no answer ties its job to this cluster, so it is not risked while others are open.
        may_start = self._service.is_answered or len(settings.clusters) == 1
        for job in edit.jobs.values():
            if job.cluster != self._service.cluster:
                continue
            review_evictions(job, askers, at)
            settling.settle(job, at)
            calls = lease(job, askers, at, timeout, room, may_start=may_start)
            room -= sum(weight(call.pod) for call in calls)
            may_vet = room > 0 and job.id not in self._vetting and job.id not in vetted
            order = Order(job, deadline, calls, to_vet(job) if may_vet else [], timeout_seconds=timeout)
            if settings.autoscaling.protect_gangs and (job.gang.min_available > 1 or not job.gang.native):
                order.annotations = DO_NOT_DISRUPT
            if order.size:
                orders.append(order)
                job.has_service |= (
                    settings.jobs.headless_service and job.gang.replicas > 1 and not job.gang.native
                )
            if room <= 0 and has_work(job, at.now):
                unfinished.append(job.id)
        creating = [
            order
            for order in orders
            if not order.job.gang.native
            and (order.vetting or any(call.work is Work.START for call in order.calls))
        ]
        templates = await read_templates(
            edit.transaction, [order.job.array_id or order.job.id for order in creating]
        )
        for order in creating:
            job, stored = order.job, templates[order.job.array_id or order.job.id]
            made_by = settings.scheduling.scheduler_names[0], self._store.instance
            order.templates = stored.by_role
            order.launch = Launch(
                job.id,
                job.key,
                job.attempt,
                job.gang,
                stored.framework,
                *made_by,
                job.has_service,
                None if job.array_id is None else job.array_index,
                job.deadline if job.deadline < inf else None,
                job.warn_seconds,
            )
        return orders, unfinished
