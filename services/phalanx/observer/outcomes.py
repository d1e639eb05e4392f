"""Records what becomes of our pods, in the order in which it was seen."""

import asyncio
import time
from collections.abc import Collection
from functools import partial

from phalanx.adapters.postgres.editing import skimming
from phalanx.adapters.postgres.epochs import Epoch
from phalanx.adapters.postgres.observing import quietly_starting, recorded_uids
from phalanx.adapters.postgres.store import Store
from phalanx.model.life import members
from phalanx.model.life.records import PodState
from phalanx.model.life.sightings import Phase, Sighting
from phalanx.observer.cluster import JUDGING, Cluster
from phalanx.observer.pods import SeenPod

_BATCH = 2000
_LINGER_PENDING_SECONDS = 1.0
_LOOK_SECONDS = 0.025


class Outcomes:
    def __init__(self, store: Store, epoch: Epoch, cluster: Cluster) -> None:
        self._store = store
        self._epoch = epoch
        self._cluster = cluster

    async def run(self) -> None:
        cluster = self._cluster
        while True:
            cluster.sighted.clear()
            if cluster.unrecorded:
                await self._linger()
                batch = cluster.unrecorded[:_BATCH]
                news = await self._without_the_known(batch)
                pod_ids = {pod.placed.pod_id for pod in news if pod.placed}
                count = await skimming(partial(self._record, news), pod_ids) if news else 0
                cluster.unrecorded[: len(batch)] = news[count:]
                cluster.recorded.set()
                continue
            if cluster.has_been_adopted and not cluster.behind and not cluster.has_been_recorded:
                if cluster.has_been_judged:
                    cluster.has_been_recorded = True
                    cluster.inventory_changed.set()
                else:
                    cluster.behind[JUDGING] = "looking at the pods that have no row"
                    cluster.orphaned.set()
            await cluster.sighted.wait()

    async def _linger(self) -> None:
        unrecorded, began = self._cluster.unrecorded, time.monotonic()
        seconds, looked_at = _LINGER_PENDING_SECONDS, 0
        while len(unrecorded) < _BATCH and self._cluster.has_been_recorded:
            seconds = min([seconds, *(_patience(pod.sighting) for pod in unrecorded[looked_at:])])
            looked_at = len(unrecorded)
            if (left := began + seconds - time.monotonic()) <= 0:
                return
            await asyncio.sleep(min(left, _LOOK_SECONDS))

    async def _without_the_known(self, batch: list[SeenPod]) -> list[SeenPod]:
        """That a pod exists, the binder has mostly recorded by now, and to check that needs no lock."""
        told = {pod.sighting.uid for pod in batch if not _only_exists(pod.sighting)}
        plain = {
            pod.sighting.uid: pod.placed.pod_id
            for pod in batch
            if pod.placed and pod.sighting.uid not in told
        }
        known = await quietly_starting(self._store.database, plain) if plain else set()
        return [pod for pod in batch if pod.sighting.uid not in known]

    async def _record(self, batch: list[SeenPod], skim: Collection[int] | None) -> int:
        """Returns how many of them it got to."""
        unmatched: list[SeenPod] = []
        count = 0
        async with self._store.editing(self._epoch) as edit:
            jobs = await edit.lock({pod.placed.job_id for pod in batch if pod.placed}, skim=skim)
            rows = {row.id: (job, row) for job in jobs for row in job.pods}
            for pod in edit.while_quick(batch):
                count += 1
                assert pod.placed is not None
                job, row = rows.get(pod.placed.pod_id, (None, None))
                is_it = job and row and (job.namespace, row.name) == (pod.namespace, pod.name)
                is_placed = row and row.node and row.state is not PodState.HELD
                if job and row and is_it and is_placed and row.uid in (None, pod.sighting.uid):
                    members.observe(job, row, pod.sighting, edit.at)
                elif not pod.sighting.gone:
                    unmatched.append(pod)
            kept = await recorded_uids(
                edit.transaction, [pod.placed.pod_id for pod in unmatched if pod.placed]
            )
        self._cluster.take_outcomes(jobs)
        for pod in unmatched:
            uid = pod.sighting.uid
            if (latest := self._cluster.pods.get(uid)) and not (uid in kept and latest.sighting.ended):
                self._cluster.orphans[uid] = latest
                self._cluster.orphaned.set()
        return count


def _only_exists(seen: Sighting) -> bool:
    return seen == Sighting(seen.uid, seen.node, Phase.PENDING)


def _patience(seen: Sighting) -> float:
    """How long news may wait for company. An end frees room; that a pod exists, the binder records too."""
    if seen.ended or seen.deleting:
        return 0.005
    return 0.1 if seen.phase is Phase.RUNNING else _LINGER_PENDING_SECONDS
