"""Shows autoscalers what waiting jobs need, as pods that are marked unschedulable and never run.

Each round makes the cluster's placeholders equal to what Postgres calls for. It keeps no state of its
own, so any binder may take over, and two at once only repeat each other.
"""

import asyncio
from collections.abc import Iterator

import structlog

from phalanx.adapters.kubernetes import pods
from phalanx.adapters.kubernetes.client import STRATEGIC_PATCH, Kubernetes, Object, Refused
from phalanx.adapters.kubernetes.volumes import read_claims
from phalanx.adapters.kubernetes.watching import list_all
from phalanx.adapters.postgres.demand import Demand, is_first_binder, read_demand
from phalanx.adapters.postgres.store import Store
from phalanx.binder.placeholders import PLACEHOLDER_LABEL, Setting, placeholders
from phalanx.config.settings import Settings
from phalanx.formats.kubernetes.quotas import quota_headroom
from phalanx.model.errors import InvalidInput
from phalanx.model.jobs.gangs import JOB_ID_LABEL, Role
from phalanx.model.life.progress import engine_view
from phalanx.model.life.records import JobRecord
from phalanx.model.pods.resources import PODS, Amount
from phalanx.runtime.clusters import InCluster

log = structlog.get_logger(__name__)

ROUND_SECONDS = 1
_FRONT = 100
_MOST_JOBS = 2000
_CALLS_AT_ONCE = 8
"""Few, so that pods that are to run get to the API server first."""
_UNSCHEDULABLE = {
    "type": "PodScheduled",
    "status": "False",
    "reason": "Unschedulable",
    "message": "stands for a pod of a job that waits for nodes",
}


class Autoscaling:
    def __init__(self, service: InCluster, store: Store, client: Kubernetes) -> None:
        self._service = service
        self._store = store
        self._client = client
        self._slots = asyncio.Semaphore(_CALLS_AT_ONCE)
        self._tidied_for: tuple[str | None] | None = None
        """The setting for which no placeholder is left in any other namespace."""
        self._refusals: dict[str, str] = {}

    async def round(self) -> None:
        settings = self._service.settings
        namespace = settings.autoscaling.namespace
        is_tidy = self._tidied_for == (namespace,)
        if namespace is None and is_tidy:
            return
        if not await is_first_binder(self._store, self._service.id, self._service.cluster):
            self._tidied_for = None
            return
        earlier, self._refusals = self._refusals, {}
        try:
            await self._match(namespace, everywhere=not is_tidy)
            self._tidied_for = (namespace,)
        except (Refused, InvalidInput) as refusal:
            self._refusals[""] = str(refusal)
        for job_id in self._refusals.keys() - earlier.keys():
            log.warning("cannot offer demand to autoscalers", job_id=job_id, cause=self._refusals[job_id])

    async def _match(self, namespace: str | None, *, everywhere: bool) -> None:
        wanted = {_key(pod): pod for pod in await self._wanted(namespace)} if namespace else {}
        path = pods.pods_path(namespace) if namespace and not everywhere else "/api/v1/pods"
        ours = {"labelSelector": f"{PLACEHOLDER_LABEL}={self._store.instance}"}
        # The API server's cache will do for the whole cluster, where etcd would have to read every pod.
        ours |= {"resourceVersion": "0"} if everywhere else {}
        found = {_key(pod): pod for pod in (await list_all(self._client, path, dict, ours))[0]}
        # Deleting first keeps their number within the bound.
        await asyncio.gather(*(self._withdraw(pod) for key, pod in found.items() if key not in wanted))
        await asyncio.gather(*(self._offer(pod, found.get(key)) for key, pod in wanted.items()))

    async def _wanted(self, namespace: str) -> list[Object]:
        """A job gets all its placeholders or none: nodes for part of a gang start nothing."""
        from phalanx.engine.scaling import pods_to_start, take_headroom  # Slow to load, and seldom needed.

        demand = await read_demand(self._store, _FRONT, _MOST_JOBS)
        settings = self._service.settings
        most = settings.autoscaling.max_pods
        quotas: dict[str, list[dict[str, Amount]]] = {}
        wanted: list[Object] = []
        for job in demand.jobs:
            if _cluster_to_grow(job, demand, settings) != self._service.cluster:
                continue
            minimum = pods_to_start(job.gang, job.done)
            if len(wanted) + sum(count for _, count in minimum) > most:
                continue
            if not all(_asks_for_its_pool(job, role, settings) for role, _ in minimum):
                continue
            if job.namespace not in quotas:
                quotas[job.namespace] = await self._quota_headroom(job)
            if take_headroom([*_queue_headroom(job.queue, demand), *quotas[job.namespace]], minimum):
                setting, spec = await self._setting(job, namespace), engine_view(job)[0]
                wanted += (pod for role, count in minimum for pod in placeholders(spec, role, count, setting))
        return wanted

    async def _quota_headroom(self, job: JobRecord) -> list[dict[str, Amount]]:
        """None at all in a namespace where we have no rights, since the job could not run there."""
        path = f"/api/v1/namespaces/{job.namespace}/resourcequotas"
        try:
            return (await list_all(self._client, path, quota_headroom))[0]
        except Refused as refusal:
            if refusal.status != 403:
                raise
            self._refusals[str(job.id)] = str(refusal)
            return [{PODS: 0}]

    async def _setting(self, job: JobRecord, namespace: str) -> Setting:
        names = {name for role in job.gang.roles for name in role.shape.claims}
        requests, storage = await read_claims(self._client, job.namespace, names)
        claims = {name: storage.claim(request) for name, request in requests.items()}
        settings = self._service.settings
        selector, type_label = _pool_selector(job, settings), settings.scheduling.device_type_label
        return Setting(self._store.instance, namespace, selector, claims, type_label)

    async def _withdraw(self, pod: Object) -> None:
        async with self._slots:
            await pods.delete_pod(self._client, *_key(pod), pod["metadata"]["uid"])

    async def _offer(self, pod: Object, existing: Object | None) -> None:
        """The API server drops the status of a new pod, so marking it takes a second call."""
        conditions = existing["status"].get("conditions", ()) if existing else ()
        job_id = pod["metadata"]["labels"][JOB_ID_LABEL]
        async with self._slots:
            if job_id in self._refusals or any(each.get("reason") == "Unschedulable" for each in conditions):
                return
            try:
                if existing is None:
                    await pods.create_pod(self._client, pod)
                path, patch = f"{pods.pods_path(*_key(pod))}/status", {"conditions": [_UNSCHEDULABLE]}
                await self._client.request("PATCH", path, {"status": patch}, None, STRATEGIC_PATCH)
            except Refused as refusal:
                if refusal.reason != "AlreadyExists":
                    self._refusals[job_id] = str(refusal)


def _key(pod: Object) -> tuple[str, str]:
    return pod["metadata"]["namespace"], pod["metadata"]["name"]


def _cluster_to_grow(job: JobRecord, demand: Demand, settings: Settings) -> str | None:
    """The first in the config that is open to it. If all grew, the nodes of all but one would be idle."""
    names = [each.name for each in settings.clusters if each.name in demand.open_clusters]
    return next((name for name in names if name in (job.gang.clusters or names)), None)


def _pool_selector(job: JobRecord, settings: Settings) -> dict[str, str]:
    return next((dict(pool.node_selector) for pool in settings.pools if pool.name == job.pool), {})


def _asks_for_its_pool(job: JobRecord, role: Role, settings: Settings) -> bool:
    """A node that was bought for a selector of another pool would join that pool, and start nothing."""
    return settings.pool_of_node(_pool_selector(job, settings) | dict(role.shape.node_selector)) == job.pool


def _queue_headroom(queue: str | None, demand: Demand) -> Iterator[dict[str, Amount]]:
    while queue is not None:
        yield demand.headroom.get(queue, {})
        queue = demand.parents.get(queue)
