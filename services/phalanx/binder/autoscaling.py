"""Shows autoscalers what waiting jobs need, as pods that are marked unschedulable and never run.

Each round makes the cluster's placeholders equal to what Postgres calls for. It keeps no state of its
own, so any binder may take over, and two at once only repeat each other.
"""

import asyncio
from collections import Counter
from collections.abc import Iterator, Mapping

import structlog

from phalanx.adapters.kubernetes import pods
from phalanx.adapters.kubernetes.client import STRATEGIC_PATCH, Kubernetes, Object, Refused
from phalanx.adapters.kubernetes.volumes import read_claims
from phalanx.adapters.kubernetes.watching import list_all
from phalanx.adapters.postgres.demand import Demand, is_first_binder, read_demand
from phalanx.adapters.postgres.store import Store
from phalanx.binder.placeholders import PLACEHOLDER_LABEL, Setting, placeholders
from phalanx.config.settings import Settings
from phalanx.formats.quotas import quota_headroom
from phalanx.model.errors import InvalidInput
from phalanx.model.jobs import JOB_ID_LABEL, Role
from phalanx.model.progress import engine_view
from phalanx.model.records import JobRecord
from phalanx.model.resources import PODS
from phalanx.runtime.service import Service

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
    def __init__(self, service: Service, store: Store, client: Kubernetes) -> None:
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
        if not await is_first_binder(self._store, self._service.id):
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
        demand = await read_demand(self._store, _FRONT, _MOST_JOBS)
        settings = self._service.settings
        most = settings.autoscaling.max_pods
        quotas: dict[str, list[dict[str, int]]] = {}
        wanted: list[Object] = []
        for job in demand.jobs:
            minimum = _minimum(job)
            if len(wanted) + sum(count for _, count in minimum) > most:
                continue
            if not all(_asks_for_its_pool(job, role, settings) for role, _ in minimum):
                continue
            if job.namespace not in quotas:
                quotas[job.namespace] = await self._quota_headroom(job)
            if _take([*_queue_headroom(job.queue, demand), *quotas[job.namespace]], minimum):
                setting, spec = await self._setting(job, namespace), engine_view(job)[0]
                wanted += (pod for role, count in minimum for pod in placeholders(spec, role, count, setting))
        return wanted

    async def _quota_headroom(self, job: JobRecord) -> list[dict[str, int]]:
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
        return Setting(self._store.instance, namespace, _pool_selector(job, self._service.settings), claims)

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


def _pool_selector(job: JobRecord, settings: Settings) -> dict[str, str]:
    return next((dict(pool.node_selector) for pool in settings.pools if pool.name == job.pool), {})


def _asks_for_its_pool(job: JobRecord, role: Role, settings: Settings) -> bool:
    """A node that was bought for a selector of another pool would join that pool, and start nothing."""
    return settings.pool_of_node(_pool_selector(job, settings) | dict(role.shape.node_selector)) == job.pool


def _minimum(job: JobRecord) -> list[tuple[Role, int]]:
    """The pods that it must still start together: each role's own minimum, then the first roles' others."""
    done = Counter(role for role, _ in job.done)
    counts = {role.name: max(0, role.min_available - done[role.name]) for role in job.gang.roles}
    missing = max(1, job.gang.min_available - len(job.done)) - sum(counts.values())
    for role in job.gang.roles:
        more = max(0, min(missing, role.replicas - done[role.name] - counts[role.name]))
        counts[role.name] += more
        missing -= more
    return [(role, counts[role.name]) for role in job.gang.roles if counts[role.name]]


def _queue_headroom(queue: str | None, demand: Demand) -> Iterator[dict[str, int]]:
    while queue is not None:
        yield demand.headroom.get(queue, {})
        queue = demand.parents.get(queue)


def _take(headrooms: list[dict[str, int]], minimum: list[tuple[Role, int]]) -> bool:
    """Charge the pods if all the quotas have room, so that jobs cannot exceed one together either."""
    needs: Counter[str] = Counter()
    for role, count in minimum:
        needs.update({resource: amount * count for resource, amount in role.shape.requests})
    if not all(_covers(headroom, needs) for headroom in headrooms):
        return False
    for headroom in headrooms:
        for resource in headroom:
            headroom[resource] -= needs[resource]
    return True


def _covers(headroom: Mapping[str, int], needs: Mapping[str, int]) -> bool:
    return all(amount <= headroom.get(resource, amount) for resource, amount in needs.items())
