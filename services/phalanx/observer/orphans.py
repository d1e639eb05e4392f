"""Pods that we created and that no row wants.

An *orphan* is one that the database knows to be unwanted, such as a stalled binder's late create, and it is
removed. A *stray* was placed in history that the database has lost. It may be someone's work, so it is kept
and reported. Both count on their nodes for as long as they live.
"""

import structlog

from phalanx.adapters.kubernetes.client import Kubernetes, Object, Refused
from phalanx.adapters.kubernetes.pods import delete_pod, pods_path
from phalanx.adapters.postgres.epochs import Epoch
from phalanx.adapters.postgres.store import Store
from phalanx.adapters.postgres.strays import Stray, forgotten_placements, write_strays
from phalanx.contract.variables import array_index_in
from phalanx.model.jobs.gangs import JOB_LABEL
from phalanx.observer.cluster import JUDGING, Cluster
from phalanx.observer.pods import SeenPod, bare_footprint
from phalanx.runtime import metrics
from phalanx.runtime.backoff import wait_for
from phalanx.runtime.service import Service

log = structlog.get_logger(__name__)

_EVERY_SECONDS = 20


class Orphans:
    def __init__(
        self, service: Service, store: Store, client: Kubernetes, epoch: Epoch, cluster: Cluster
    ) -> None:
        self._service = service
        self._store = store
        self._client = client
        self._epoch = epoch
        self._cluster = cluster
        self._reported: set[Stray] | None = None

    async def run(self) -> None:
        cluster = self._cluster
        await cluster.pods_listed.wait()
        try:
            while True:
                cluster.orphaned.clear()
                # Until then the list of strays may be short, and would free jobs that it is to hold back.
                is_complete = cluster.has_been_recorded or JUDGING in cluster.behind
                await self._judge()
                if is_complete:
                    await self._report()
                    cluster.has_been_judged = True
                    cluster.stop_waiting_for(JUDGING)
                await wait_for(cluster.orphaned, _EVERY_SECONDS)
        finally:
            metrics.STRAYS.labels(cluster.name).set(0)

    async def _judge(self) -> None:
        cluster = self._cluster
        pods = {uid: pod for uid, pod in cluster.orphans.items() if uid not in cluster.strays}
        if not pods:
            return
        async with self._store.editing(self._epoch) as edit:
            pod_ids = [pod.placed.pod_id for pod in pods.values() if pod.placed]
            forgotten = await forgotten_placements(edit.transaction, self._store.era, pod_ids)
        for uid, pod in pods.items():
            found = await self._client.find(pods_path(pod.namespace, pod.name))
            if found is None or found["metadata"]["uid"] != uid or uid not in cluster.pods:
                continue
            seen = cluster.pods[uid].sighting
            if seen.node is not None and not seen.ended:
                cluster.count_as_foreign(seen.node, uid, bare_footprint(found))
            if seen.node is not None and pod.placed and pod.placed.pod_id in forgotten:
                log.warning("keeping a stray pod", namespace=pod.namespace, name=pod.name)
                cluster.strays[uid] = _stray(found, pod.placed.job_id)
                cluster.node_changed(seen.node)
            else:
                await self._remove(pod, found)

    async def _remove(self, pod: SeenPod, found: Object) -> None:
        if "deletionTimestamp" in found["metadata"] or self._service.settings.adoption.shadow:
            return
        log.warning("removing an orphan pod", namespace=pod.namespace, name=pod.name)
        try:
            await delete_pod(self._client, pod.namespace, pod.name, pod.sighting.uid)
        except Refused as refusal:
            log.warning("cannot remove an orphan pod", name=pod.name, cause=str(refusal))

    async def _report(self) -> None:
        cluster = self._cluster
        strays = {
            stray._replace(phase=cluster.pods[uid].sighting.phase) for uid, stray in cluster.strays.items()
        }
        if strays != self._reported:
            async with self._store.editing(self._epoch) as edit:
                await write_strays(edit.transaction, cluster.name, strays)
            self._reported = strays
        metrics.STRAYS.labels(cluster.name).set(len(strays))


def _stray(pod: Object, job_id: int) -> Stray:
    metadata, spec = pod["metadata"], pod["spec"]
    job = (metadata.get("labels") or {}).get(JOB_LABEL, "")
    known_as = metadata["uid"], metadata["namespace"], metadata["name"]
    return Stray(*known_as, spec.get("nodeName", ""), "", job, job_id, array_index_in(spec))
