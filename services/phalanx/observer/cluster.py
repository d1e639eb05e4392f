"""The observer's picture of nodes and pods, and what of it has yet to be passed on."""

import asyncio
import time
from collections import defaultdict
from collections.abc import Callable, Coroutine, Iterable
from dataclasses import replace
from typing import Any, TypeVar

from phalanx.adapters.kubernetes.client import Kubernetes, Object
from phalanx.adapters.kubernetes.watching import Changed, Interrupted, Listed, watch
from phalanx.adapters.postgres.strays import Stray
from phalanx.formats.kubernetes.owner_kinds import owner_kinds
from phalanx.formats.kubernetes.sightings import WAITS_ITS_TURN
from phalanx.model.life.quarantine import Quarantine, Strikes
from phalanx.model.life.records import JobRecord
from phalanx.model.life.sightings import Phase, Sighting
from phalanx.model.native.network import Network
from phalanx.model.nodes.cluster import ForeignPod, Node
from phalanx.observer.native.lineages import Lineages
from phalanx.observer.native.roster import Roster
from phalanx.observer.nodes import SeenNode, seen_node
from phalanx.observer.pods import SeenPod, seen_pod
from phalanx.observer.setting_aside import Aside
from phalanx.runtime import metrics
from phalanx.runtime.clusters import InCluster

T = TypeVar("T")
Watch = Coroutine[Any, Any, None]

_MOST_UNRECORDED = 20_000
JUDGING = "orphans"
"""In `behind`, between the recording of the first list and the first inventory."""


class Cluster:
    def __init__(self, service: InCluster, client: Kubernetes, instance: str) -> None:
        self.name = service.cluster
        self.nodes: dict[str, Node] = {}
        self.not_ready_since: dict[str, float] = {}
        self.lift_marks: dict[str, str] = {}
        """By node: the annotation whose change lifts its quarantine."""
        self.quarantines: dict[str, Quarantine] = {}
        self.strikes = Strikes()
        self.warnings: dict[str, tuple[str, str]] = {}
        """By UID: the reason and message of the Event that says why a pod's containers are not created."""
        self.pods: dict[str, SeenPod] = {}
        """By UID."""
        self.foreign: defaultdict[str, dict[str, ForeignPod]] = defaultdict(dict)
        """By node and UID: the live pods that no row accounts for."""
        self.unbound: set[str] = set()
        """The UIDs of our pods, native or not, that have no node."""
        self.orphans: dict[str, SeenPod] = {}
        """By UID: pods that we created and that no row wants."""
        self.strays: dict[str, Stray] = {}
        """By UID: those of them whose placements the database has lost."""
        self.behind: dict[str, str] = {}
        """Why each watch that is not up to date is not."""
        self.dispensable: set[str] = set()
        """The watches that we go on without if they alone keep failing."""
        self.network = Network()
        self.lineages = Lineages()
        self.unrecorded: list[SeenPod] = []
        """Sightings of our pods, in order, that Postgres does not have yet."""
        self.changed_nodes: set[str] = set()
        self.aside = Aside()
        self.roster = Roster()
        self.has_been_adopted = False
        self.first_published_at = float("inf")
        """On the monotonic clock."""
        self.has_been_recorded = False
        """Whether Postgres has had every pod of the first list."""
        self.has_been_judged = False
        """Whether the orphans of the first list count on their nodes, and Postgres has the strays."""
        self.pods_listed = asyncio.Event()
        self.sighted = asyncio.Event()
        self.recorded = asyncio.Event()
        self.inventory_changed = asyncio.Event()
        self.needs_reconciling = asyncio.Event()
        self.orphaned = asyncio.Event()
        self._service = service
        self._client = client
        self._instance = instance

    def watches(self) -> list[Watch]:
        settings = self._service.settings
        kinds = owner_kinds(settings.adoption.owner_kinds)

        def read_pod(raw: Object, problem: str = "") -> SeenPod:
            return seen_pod(raw, self._instance, settings, kinds, problem)

        return [
            self.follow(
                "/api/v1/nodes", self.aside.guard(("v1", "Node"), seen_node, seen_node), self._take_nodes
            ),
            self.follow("/api/v1/pods", self.aside.guard(("v1", "Pod"), read_pod, read_pod), self._take_pods),
        ]

    def follow(
        self, path: str, parse: Callable[[Object], T], take: Callable[[Listed[T] | Changed[T]], None]
    ) -> Watch:
        """A watch that the inventory depends on: it is not confirmed as fresh while this one is behind."""
        self.behind[path] = f"listing {path}"

        async def run() -> None:
            async for update in watch(self._client, path, parse):
                if isinstance(update, Interrupted):
                    self.behind[path] = update.cause
                    continue
                take(update)
                self.stop_waiting_for(path)
                while len(self.unrecorded) + self.roster.gone > _MOST_UNRECORDED:
                    self.recorded.clear()
                    await self.recorded.wait()

        return run()

    def stop_waiting_for(self, path: str) -> None:
        """That watch holds back the inventory no longer."""
        if self.behind.pop(path, None) is not None:
            self.inventory_changed.set()
            self.sighted.set()

    def count_as_foreign(self, node: str, uid: str, footprint: ForeignPod | None) -> None:
        """With None, stop counting it."""
        if self.foreign.get(node, {}).get(uid) == footprint:
            return
        if footprint is not None:
            self.foreign[node][uid] = footprint
        elif self.foreign[node].pop(uid) and not self.foreign[node]:
            del self.foreign[node]
        self.node_changed(node)

    def node_changed(self, name: str) -> None:
        self.changed_nodes.add(name)
        self.inventory_changed.set()

    def take_outcomes(self, jobs: Iterable[JobRecord]) -> None:
        """Of jobs whose changes have been committed."""
        now = time.time()
        for job in jobs:
            self.strikes.take(job, now)

    def warn_of(self, uid: str, reason: str, message: str) -> None:
        """A kubelet repeats its Event, so one that comes before its pod can be dropped."""
        if (pod := self.pods.get(uid)) and (uid in self.warnings or _is_being_created(pod.sighting)):
            self.warnings[uid] = reason, message
            self._take_pod(replace(pod, sighting=replace(pod.sighting, reason="")))

    def rejoin(self, uids: Iterable[str]) -> None:
        """These pods' owners may have something new to say."""
        for uid in uids:
            if pod := self.pods.get(uid):
                self._take_pod(pod)

    def _joined(self, known: SeenPod | None, pod: SeenPod) -> SeenPod:
        uid, lineage = pod.sighting.uid, pod.lineage
        if lineage:
            may_wait = pod.sighting.node is None and not (pod.sighting.ended or (known and known.native))
            pod = replace(pod, native=self.lineages.join(uid, lineage, may_wait=may_wait))
        if known and known.lineage and not (lineage and lineage.owners == known.lineage.owners):
            self.lineages.forget(
                uid, [each for each in known.lineage.owners if not (lineage and each in lineage.owners)]
            )
        if lineage and pod.sighting.gone:
            self.lineages.forget(uid, lineage.owners)
        return pod

    def _take_nodes(self, update: Listed[SeenNode] | Changed[SeenNode]) -> None:
        if isinstance(update, Listed):
            listed = {node.name for node, _, _ in update.items}
            changes = [(SeenNode(node), True) for name, node in self.nodes.items() if name not in listed]
            changes += [(item, False) for item in update.items]
        else:
            changes = update.items
        for (node, since, lift_mark), deleted in changes:
            self.lift_marks.pop(node.name, None)
            if lift_mark and not deleted:
                self.lift_marks[node.name] = lift_mark
            if deleted or node.ready:
                self.not_ready_since.pop(node.name, None)
            else:
                self.not_ready_since.setdefault(node.name, since)
            if deleted:
                self.nodes.pop(node.name, None)
            elif self.nodes.get(node.name) == node:
                continue
            else:
                self.nodes[node.name] = node
            self.node_changed(node.name)

    def _take_pods(self, update: Listed[SeenPod] | Changed[SeenPod]) -> None:
        if isinstance(update, Listed):
            listed = {pod.sighting.uid for pod in update.items}
            changes = [(pod, True) for uid, pod in self.pods.items() if uid not in listed]
            # The order of a list says nothing, and a job's message names the first pod that failed.
            changes += [
                (pod, False) for pod in sorted(update.items, key=lambda pod: pod.sighting.finished_at or 0)
            ]
            self.needs_reconciling.set()
            self.pods_listed.set()
        else:
            changes = update.items
        metrics.POD_EVENTS.inc(len(changes))
        for pod, deleted in changes:
            self._take_pod(replace(pod, sighting=replace(pod.sighting, gone=True)) if deleted else pod)

    def _take_pod(self, pod: SeenPod) -> None:
        seen = pod.sighting
        if (warning := self.warnings.pop(seen.uid, None)) and _is_being_created(seen):
            self.warnings[seen.uid] = warning
            pod = replace(pod, sighting=(seen := replace(seen, reason=warning[0], message=warning[1])))
        known = self.pods.get(seen.uid)
        if known is not None and known.placed is not None and pod.placed is None:
            # Someone has taken our label off it, and it is ours all the same.
            pod = SeenPod(pod.namespace, pod.name, seen, known.placed)
        if pod.placed is None:
            pod = self._joined(known, pod)
            self.roster.take(known, pod)
        if seen.uid in self.strays:
            self.orphaned.set()
        if seen.gone:
            self.pods.pop(seen.uid, None)
            self.orphans.pop(seen.uid, None)
            self.strays.pop(seen.uid, None)
        else:
            self.pods[seen.uid] = pod
        if seen.node is None and not seen.ended and (pod.placed or pod.lineage):
            self.unbound.add(seen.uid)
        else:
            self.unbound.discard(seen.uid)
        if seen.node is not None and (pod.placed is None or seen.ended):
            self.count_as_foreign(seen.node, seen.uid, None if seen.ended else pod.footprint)
        if pod.placed is not None and (known is None or known.sighting != seen):
            self.unrecorded.append(pod)
            self.sighted.set()


def _is_being_created(seen: Sighting) -> bool:
    return seen.phase is Phase.PENDING and seen.reason in WAITS_ITS_TURN and not seen.gone
