"""Finds what no watch event tells: pods that vanished unseen, and pods whose node is gone."""

import asyncio
import time

from phalanx.adapters.kubernetes.client import Kubernetes
from phalanx.adapters.kubernetes.pods import pods_path
from phalanx.adapters.postgres.epochs import Epoch
from phalanx.adapters.postgres.observing import OpenPod, open_pods
from phalanx.adapters.postgres.store import Store
from phalanx.model.life import members
from phalanx.model.life.sightings import Phase, Sighting
from phalanx.observer.cluster import Cluster
from phalanx.observer.stranding import Stranding
from phalanx.runtime.service import Service

_EVERY_SECONDS = 20
_GAP_SECONDS = 0.5
_BATCH = 1000


class Reconciler:
    def __init__(
        self, service: Service, store: Store, client: Kubernetes, epoch: Epoch, cluster: Cluster
    ) -> None:
        self._store = store
        self._client = client
        self._epoch = epoch
        self._cluster = cluster
        self._stranding = Stranding(service, store, epoch, cluster)

    async def run(self) -> None:
        cluster = self._cluster
        reconciled_at = -float("inf")
        while True:
            await asyncio.sleep(_GAP_SECONDS)
            now = time.monotonic()
            is_due = now - reconciled_at > _EVERY_SECONDS or cluster.needs_reconciling.is_set()
            if is_due and cluster.has_been_recorded and not cluster.behind:
                cluster.needs_reconciling.clear()
                await self._reconcile()
                reconciled_at = now

    async def _reconcile(self) -> None:
        cluster = self._cluster
        rows = await open_pods(self._store.database, cluster.name)
        expected = {pod.sighting.uid for pod in cluster.unrecorded}
        # Adoption compares native jobs with their pods by itself.
        created = [row for row in rows if row.uid and not row.native]
        unseen = [row for row in created if row.uid not in cluster.pods and row.uid not in expected]
        # The watch may only be late, so a pod is lost when a fresh read cannot find it either.
        vanished = [row for row in unseen if await self._is_gone(row)]
        if vanished:
            await asyncio.sleep(_GAP_SECONDS)
            expected = cluster.pods.keys() | {pod.sighting.uid for pod in cluster.unrecorded}
            vanished = [row for row in vanished if row.uid not in expected]
        await self._stranding.give_up([row for row in rows if row.node and row.node not in cluster.nodes])
        for first in range(0, len(vanished), _BATCH):
            await self._record(vanished[first : first + _BATCH])

    async def _is_gone(self, row: OpenPod) -> bool:
        found = await self._client.find(pods_path(row.namespace, row.name))
        return found is None or found["metadata"]["uid"] != row.uid

    async def _record(self, vanished: list[OpenPod]) -> None:
        async with self._store.editing(self._epoch) as edit:
            jobs = await edit.lock({row.job_id for row in vanished})
            pods = {pod.id: pod for job in jobs for pod in job.pods}
            for row in vanished:
                if row.id in pods and row.uid is not None:
                    gone = Sighting(row.uid, row.node, Phase.PENDING, gone=True)
                    members.observe(edit.jobs[row.job_id], pods[row.id], gone, edit.at)
        self._cluster.take_outcomes(jobs)
