"""Tells which cluster this is, so that none is served under two names, and a renamed one keeps its jobs."""

import asyncio

import structlog

from phalanx.adapters.kubernetes.client import Kubernetes, Refused
from phalanx.adapters.postgres import clusters
from phalanx.adapters.postgres.epochs import Epoch
from phalanx.adapters.postgres.store import Store
from phalanx.formats.kubernetes.surroundings import NAMESPACES_PATH
from phalanx.model.clusters import ClusterState
from phalanx.model.errors import Unavailable
from phalanx.observer.cluster import Cluster

log = structlog.get_logger(__name__)

_SUBJECT = "identity"
_AGAIN_SECONDS = 1


class Identity:
    """Nothing is adopted or published until it is settled."""

    def __init__(self, store: Store, client: Kubernetes, epoch: Epoch, cluster: Cluster) -> None:
        self._store = store
        self._client = client
        self._epoch = epoch
        self._cluster = cluster
        cluster.behind[_SUBJECT] = "telling which cluster this is"

    async def run(self) -> None:
        cluster, uid = self._cluster, await self._uid()
        await cluster.pods_listed.wait()
        while rival := await self._settle(uid):
            cluster.behind[_SUBJECT] = f'is the same cluster as "{rival}"; keep only one of them in clusters'
            await asyncio.sleep(_AGAIN_SECONDS)
        cluster.stop_waiting_for(_SUBJECT)

    async def _uid(self) -> str:
        """A cluster has none of its own. That of its system namespace lasts as long as it does."""
        try:
            found = await self._client.request(
                "GET", NAMESPACES_PATH, params={"fieldSelector": "metadata.name=kube-system"}
            )
            return str(found["items"][0]["metadata"]["uid"])
        except (Refused, IndexError) as error:
            raise Unavailable("kubernetes", f"cannot read the namespace kube-system: {error}") from None

    async def _settle(self, uid: str) -> str | None:
        """Returns a name under which it is still served."""
        name = self._cluster.name
        ours = [each for each, pod in self._cluster.pods.items() if pod.placed or pod.lineage]
        async with self._store.editing(self._epoch) as edit:
            others = await clusters.other_names(edit.transaction, name, uid, ours)
            if rivals := [other for other, state in others.items() if state is not ClusterState.REMOVED]:
                return rivals[0]
            for old in others:
                log.warning("the cluster was renamed", old=old)
                for job in await edit.lock(await clusters.jobs_in(edit.transaction, old)):
                    job.cluster = name
                await clusters.rename(edit.transaction, old, name)
            await clusters.register(edit.transaction, name, uid)
        return None
