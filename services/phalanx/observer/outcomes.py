"""Records what becomes of our pods, in the order in which it was seen."""

import asyncio
import time

from phalanx.adapters.postgres.epochs import Epoch
from phalanx.adapters.postgres.observing import recorded_uids
from phalanx.adapters.postgres.store import Store
from phalanx.model import members
from phalanx.observer.cluster import Cluster
from phalanx.observer.pods import SeenPod

_BATCH = 2000
_LINGER_SECONDS = 0.1
"""That a pod exists or runs frees no room, so such news waits for company. An end does not."""
_URGENT_LINGER_SECONDS = 0.005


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
                count = await self._record(cluster.unrecorded[:_BATCH])
                del cluster.unrecorded[:count]
                cluster.recorded.set()
                continue
            if cluster.has_been_adopted and not cluster.behind and not cluster.has_been_recorded:
                cluster.has_been_recorded = True
                cluster.inventory_changed.set()
            await cluster.sighted.wait()

    async def _linger(self) -> None:
        unrecorded, until = self._cluster.unrecorded, time.monotonic() + _LINGER_SECONDS
        while len(unrecorded) < _BATCH and time.monotonic() < until:
            is_urgent = any(pod.sighting.ended for pod in unrecorded)
            await asyncio.sleep(_URGENT_LINGER_SECONDS if is_urgent else _LINGER_SECONDS / 4)
            if is_urgent:
                return

    async def _record(self, batch: list[SeenPod]) -> int:
        """Returns how many of them it got to."""
        unmatched: list[SeenPod] = []
        count = 0
        async with self._store.editing(self._epoch) as edit:
            jobs = await edit.lock({pod.placed.job_id for pod in batch if pod.placed})
            rows = {row.id: (job, row) for job in jobs for row in job.pods}
            for pod in edit.while_quick(batch):
                count += 1
                assert pod.placed is not None
                job, row = rows.get(pod.placed.pod_id, (None, None))
                is_it = job and row and (job.namespace, row.name) == (pod.namespace, pod.name)
                if job and row and is_it and row.uid in (None, pod.sighting.uid) and row.node:
                    members.observe(job, row, pod.sighting, edit.at)
                elif not pod.sighting.gone:
                    unmatched.append(pod)
            kept = await recorded_uids(
                edit.transaction, [pod.placed.pod_id for pod in unmatched if pod.placed]
            )
        for pod in unmatched:
            uid = pod.sighting.uid
            if (latest := self._cluster.pods.get(uid)) and not (uid in kept and latest.sighting.ended):
                self._cluster.orphans[uid] = latest
                self._cluster.orphaned.set()
        return count
