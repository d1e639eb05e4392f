"""Gives up the pods on nodes that have stopped answering."""

import asyncio
import time

from phalanx.adapters.postgres.epochs import Epoch
from phalanx.adapters.postgres.observing import OpenPod, open_pods
from phalanx.adapters.postgres.store import Store
from phalanx.model.life import members
from phalanx.observer.cluster import Cluster
from phalanx.runtime.service import Service

_EVERY_SECONDS = 0.5
_BATCH = 1000


class Stranding:
    def __init__(self, service: Service, store: Store, epoch: Epoch, cluster: Cluster) -> None:
        self._service = service
        self._store = store
        self._epoch = epoch
        self._cluster = cluster

    async def run(self) -> None:
        """A NotReady node gets time to come back, unless a gang that has stopped is waiting for it."""
        cluster = self._cluster
        while True:
            await asyncio.sleep(_EVERY_SECONDS)
            if cluster.not_ready_since and cluster.has_been_recorded and not cluster.behind:
                lost_before = time.time() - self._service.settings.kubernetes.node_lost_seconds
                silent = dict(cluster.not_ready_since)
                rows = await open_pods(self._store.database, cluster.name, list(silent))
                await self.give_up([row for row in rows if row.kept or silent[row.node or ""] <= lost_before])

    async def give_up(self, rows: list[OpenPod]) -> None:
        if self._service.settings.adoption.shadow:
            return
        rows = [row for row in rows if not row.forced]
        for first in range(0, len(rows), _BATCH):
            await self._record(rows[first : first + _BATCH])

    async def _record(self, rows: list[OpenPod]) -> None:
        async with self._store.editing(self._epoch) as edit:
            jobs = await edit.lock({row.job_id for row in rows})
            pods = {pod.id: pod for job in jobs for pod in job.pods}
            for row in rows:
                if (pod := pods.get(row.id)) is not None and pod.node == row.node:
                    exists = row.node in self._cluster.nodes
                    cause = f"its node {row.node} is {'not ready' if exists else 'gone'}"
                    members.strand(edit.jobs[row.job_id], pod, edit.at, cause, node_exists=exists)
        self._cluster.take_outcomes(jobs)
