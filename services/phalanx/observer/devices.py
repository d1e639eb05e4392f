"""Watches devices and claims, and takes back the devices that Kubernetes would leave allocated."""

import asyncio

import structlog

from phalanx.adapters.kubernetes.claims import claims_path, withdraw
from phalanx.adapters.kubernetes.client import Kubernetes, Refused
from phalanx.adapters.postgres.observing import still_placed
from phalanx.adapters.postgres.store import Store
from phalanx.formats.kubernetes.devices import claims, slices
from phalanx.formats.kubernetes.devices.claims import SeenClaim
from phalanx.formats.kubernetes.devices.directory import DeviceDirectory
from phalanx.observer.cluster import Cluster, Watch
from phalanx.observer.known import Known
from phalanx.runtime.service import Service

log = structlog.get_logger(__name__)

_SELECTOR_SECONDS = 0.05
"""For each write of the inventory, so that many new selectors delay no news of nodes."""
_SWEEP_SECONDS = 0.5


class DevicesWatch:
    def __init__(self, cluster: Cluster, instance: str) -> None:
        self.directory = DeviceDirectory()
        self._cluster = cluster
        self._instance = instance
        self._strays: set[str] = set()
        self._outdated = True
        version, changed = slices.GROUP_VERSION, self._changed
        self._slices = Known(
            cluster, (version, "ResourceSlice"), slices.SLICES_PATH, slices.slice_of, changed
        )
        self._classes = Known(
            cluster, (version, "DeviceClass"), claims.CLASSES_PATH, claims.class_of, changed
        )
        self._claims = Known(
            cluster, (version, "ResourceClaim"), claims.CLAIMS_PATH, claims.claim_of, changed
        )
        self._templates = Known(
            cluster, (version, "ResourceClaimTemplate"), claims.TEMPLATES_PATH, claims.claim_of, changed
        )

    def watches(self) -> list[Watch]:
        return [kind.watch for kind in (self._slices, self._classes, self._claims, self._templates)]

    def catch_up(self) -> bool:
        """Notes the nodes that have changed, and returns whether the surroundings have."""
        strays, self._strays = self._strays, set(self._cluster.strays)
        if not self._outdated and strays == self._strays:
            return False
        before = self.directory.objects
        self._cluster.changed_nodes |= self.directory.update(
            self._slices.items.values(),
            self._classes.items.values(),
            self._templates.items.values(),
            self._claims.items.values(),
            self._is_foreign,
            _SELECTOR_SECONDS,
        )
        self._outdated = False
        if self.directory.is_unfinished:
            self._changed()
        return self.directory.objects != before

    async def sweep(self, service: Service, store: Store, client: Kubernetes) -> None:
        while True:
            await asyncio.sleep(_SWEEP_SECONDS)
            if not service.settings.adoption.shadow:
                await self._sweep_ended(store, client)
                if self._cluster.unbound:
                    await self._sweep_unbound(store, client)

    async def _sweep_ended(self, store: Store, client: Kubernetes) -> None:
        """Kubernetes 1.34 frees the claim for a native pod's plain requests only when the pod is deleted."""
        pods = self._cluster.pods
        ended = [
            (each, uid)
            for each in self._claims.items.values()
            if each.is_for_one_pod and each.allocator == self._instance
            for uid in each.pods
            if (pod := pods.get(uid)) and pod.lineage and pod.sighting.ended
        ]
        for each, uid in ended:
            await self._withdraw(store, client, each, {uid})

    async def _sweep_unbound(self, store: Store, client: Kubernetes) -> None:
        """A pod of ours that is not bound and no longer placed is removed, or if native loses its devices."""
        cluster = self._cluster
        created = {uid: pod for uid in cluster.unbound if (pod := cluster.pods[uid]).placed}
        reserving = [
            each for each in self._claims.items.values() if not cluster.unbound.isdisjoint(each.pods)
        ]
        native = {
            uid for each in reserving for uid in each.pods if uid in cluster.unbound and uid not in created
        }
        ids = {uid: pod.placed.pod_id for uid, pod in created.items() if pod.placed}
        wanted = await still_placed(store.database, ids, native) if ids or native else set()
        for uid in (created.keys() - wanted) & cluster.unbound:
            cluster.orphans[uid] = created[uid]
            cluster.orphaned.set()
        for each in reserving:
            if unplaced := (native - wanted).intersection(each.pods):
                await self._withdraw(store, client, each, unplaced)

    async def _withdraw(self, store: Store, client: Kubernetes, seen: SeenClaim, pods: set[str]) -> None:
        """The claim is read before the rows, and a binder writes it before it binds, so one of us fails."""
        if (claim := await client.find(claims_path(*seen.key.split("/")))) is None:
            return
        if pods := pods - await still_placed(store.database, {}, pods):
            try:
                await withdraw(client, claim, pods, is_ours=seen.allocator == self._instance)
            except Refused as refusal:
                if refusal.status not in (404, 409):
                    log.warning("cannot take back a claim's devices", claim=seen.key, cause=str(refusal))

    def _is_foreign(self, claim: SeenClaim) -> bool:
        """What we allocated is counted from our pods' rows, unless a pod that has none uses the claim."""
        known = filter(None, map(self._cluster.pods.get, claim.pods))
        is_joined = claim.has_other_consumers or any(not (pod.placed or pod.lineage) for pod in known)
        return claim.allocator != self._instance or is_joined or not self._strays.isdisjoint(claim.pods)

    def _changed(self) -> None:
        self._outdated = True
        self._cluster.inventory_changed.set()
