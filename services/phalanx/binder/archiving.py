"""Archives the logs of pods that have ended or are leaving, and removes them after their job.

It has its own connections to Kubernetes, and each kind of chore its own places, so none waits for another.
"""

import asyncio
import contextlib
import time
from collections import Counter
from collections.abc import Awaitable, Callable, Sequence
from dataclasses import dataclass, replace

import structlog

from phalanx.adapters.kubernetes.client import Kubernetes, connect
from phalanx.adapters.log_archive import ArchivedPod, LogArchive
from phalanx.adapters.postgres import pod_logs
from phalanx.adapters.postgres.database import Database, Transaction
from phalanx.adapters.postgres.pod_logs import Chore, LogState, Outcome
from phalanx.binder.log_copying import Copy
from phalanx.binder.orders import Order
from phalanx.model.errors import Unavailable
from phalanx.model.life.records import PodRecord, PodState, Stop
from phalanx.model.life.timers import Work
from phalanx.runtime import metrics
from phalanx.runtime.backoff import wait_for
from phalanx.runtime.clusters import InCluster
from phalanx.runtime.service import run_beside

log = structlog.get_logger(__name__)

_OPENING_AT_ONCE = 16
"""Each stream takes a TLS handshake, and hundreds at once would keep the binder from its other work."""
_OPENING_SECONDS = 1
_ENDED_AT_ONCE = 16
_PRUNED_AT_ONCE = 4
_POLL_SECONDS = 0.5
_GAP_SECONDS = 0.02
_RENEW_SECONDS = pod_logs.LEASE_SECONDS / 4
_LONGEST_WAIT_SECONDS = 60
_SPARED_SECONDS = 3600
"""Only a safety net: a pod is due again when it ends or leaves."""
_DRAIN_SECONDS = 10


@dataclass(frozen=True, slots=True)
class _Underway:
    chore: Chore
    task: "asyncio.Task[None]"


class Archiver:
    def __init__(
        self, service: InCluster, database: Database, client: Kubernetes, group: asyncio.TaskGroup
    ) -> None:
        self._service = service
        self._database = database
        self._client = client
        self._group = group
        self._settings = service.settings.logs
        self._archive = LogArchive(self._settings, writes=True)
        self._most = {
            LogState.LEAVING: self._settings.max_streams,
            LogState.ENDED: _ENDED_AT_ONCE,
            LogState.PRUNED: _PRUNED_AT_ONCE,
        }
        self._streams = {state: asyncio.Semaphore(most) for state, most in self._most.items()}
        self._openings = asyncio.Semaphore(_OPENING_AT_ONCE)
        self._underway: dict[int, _Underway] = {}
        self._outcomes: dict[int, Outcome] = {}
        self._renewed_at = 0.0
        self._woken = asyncio.Event()

    async def reserve(self, transaction: Transaction, orders: Sequence[Order]) -> None:
        """Claim the logs of the pods that these orders remove, as far as there is room to follow them.

        That commits with the orders' leases, so another binder takes them over if this one dies.
        """
        room = self._room()[LogState.LEAVING]
        for order in orders:
            leaving = [call.pod for call in order.calls if _takes_logs_along(call.work, call.pod)]
            order.followed = [pod for pod in leaving if pod.id not in self._underway][:room]
            room -= len(order.followed)
        await pod_logs.add(transaction, [pod.id for order in orders for pod in order.followed], claimed=True)

    async def take_head_start(self, order: Order) -> None:
        """Returns once the order's pods may go, or after `logs.headStartSeconds` whatever the cause."""
        job, copies = order.job, []
        for pod in order.followed:
            assert pod.uid is not None
            has_started = pod.started_at is not None
            chore = Chore(LogState.LEAVING, pod.id, job.id, job.namespace, pod.name, pod.uid, 0, has_started)
            copies.append(self._begin(chore))
        with contextlib.suppress(TimeoutError):
            async with asyncio.timeout(self._settings.head_start_seconds):
                for copy in filter(None, copies):
                    await copy.is_safe.wait()

    async def tend(self) -> None:
        """Runs until it is cancelled. After a stop it claims no more."""
        while True:
            self._woken.clear()
            await self._record()
            if time.monotonic() - self._renewed_at > _RENEW_SECONDS:
                await self._renew()
            if not self._service.stopping.is_set():
                for chore in await pod_logs.claim(self._database, self._service.cluster, self._room()):
                    self._begin(chore)
            await wait_for(self._woken, _POLL_SECONDS)
            await asyncio.sleep(_GAP_SECONDS)

    async def drain(self) -> None:
        """What is not done in a short while is left to another binder."""
        if tasks := [each.task for each in self._underway.values()]:
            await asyncio.wait(tasks, timeout=_DRAIN_SECONDS)
        for pod_id in list(self._underway):
            self._abandon(pod_id, 0)

    async def close(self) -> None:
        await self._service.persist(self._record)

    def _room(self) -> dict[LogState, int]:
        taken = Counter(each.chore.state for each in self._underway.values())
        return {state: max(0, most - taken[state]) for state, most in self._most.items()}

    def _begin(self, chore: Chore) -> Copy | None:
        if chore.pod_id in self._underway:
            return None
        copy = Copy(self._client, self._archive, self._settings, self._streams[chore.state], chore)
        self._outcomes.pop(chore.pod_id, None)
        self._underway[chore.pod_id] = _Underway(chore, self._group.create_task(self._do(chore, copy)))
        return copy

    async def _do(self, chore: Chore, copy: Copy) -> None:
        cause = "its kubelet no longer had them"
        if chore.state is LogState.LEAVING:
            await self._openings.acquire()
            self._group.create_task(self._end_opening(copy))
        try:
            result = await (self._remove(chore) if chore.state is LogState.PRUNED else copy.run())
        except Unavailable as outage:
            is_late = chore.ended_seconds_ago > self._settings.give_up_seconds
            result, cause = LogState.LOST if is_late else None, str(outage)
            if chore.tries <= 1 and not is_late:
                log.warning("will try a pod's logs again", pod=chore.name, step=chore.state, cause=cause)
        if result is LogState.LOST:
            log.error("lost a pod's logs", namespace=chore.namespace, pod=chore.name, cause=cause)
        if result in (LogState.ARCHIVED, LogState.LOST):
            metrics.ARCHIVED.labels(result).inc()
        del self._underway[chore.pod_id]
        seconds = min(2.0 ** min(chore.tries, 30) / 4, _LONGEST_WAIT_SECONDS)
        self._outcomes[chore.pod_id] = Outcome(chore, result, seconds)
        self._woken.set()

    async def _end_opening(self, copy: Copy) -> None:
        """A silent kubelet keeps the next pod waiting only briefly."""
        await wait_for(copy.is_safe, _OPENING_SECONDS)
        self._openings.release()

    async def _remove(self, chore: Chore) -> LogState:
        await self._archive.remove(ArchivedPod(chore.namespace, chore.job_id, chore.uid))
        return LogState.PRUNED

    async def _renew(self) -> None:
        """A pod that was spared may run for weeks, and is not followed meanwhile."""
        for pod_id in await pod_logs.renew(self._database, self._underway):
            if pod_id in self._underway:
                self._abandon(pod_id, _SPARED_SECONDS)
        self._renewed_at = time.monotonic()

    def _abandon(self, pod_id: int, retry_seconds: float) -> None:
        underway = self._underway.pop(pod_id)
        underway.task.cancel()
        self._outcomes[pod_id] = Outcome(underway.chore, None, retry_seconds)

    async def _record(self) -> None:
        outcomes = list(self._outcomes.values())
        later = await pod_logs.record(self._database, outcomes)
        for outcome in outcomes:
            pod_id = outcome.chore.pod_id
            if pod_id not in later and self._outcomes.get(pod_id) is outcome:
                del self._outcomes[pod_id]


async def with_archiver(
    service: InCluster, database: Database, main: Callable[[Archiver], Awaitable[None]]
) -> None:
    """Run `main` with an archiver beside it, and let that finish what it can afterwards."""
    settings = service.settings
    # A stream that is followed is also read once up to its present end.
    connections = 2 * (settings.logs.max_streams + _ENDED_AT_ONCE)
    async with (
        connect(replace(settings.kubernetes, concurrency=connections)) as client,
        asyncio.TaskGroup() as group,
    ):
        archiver = Archiver(service, database, client, group)

        async def story() -> None:
            await main(archiver)
            await archiver.drain()

        await run_beside(story(), [service.persist(archiver.tend)])
    await archiver.close()


def _takes_logs_along(work: Work, pod: PodRecord) -> bool:
    """A pod is forced when its kubelet is out of reach."""
    has_kubelet = pod.state in (PodState.STARTING, PodState.RUNNING) and pod.stop is not Stop.FORCE
    return work in (Work.EVICT, Work.DELETE) and has_kubelet
