"""Writes back what users of native pods look at. Nothing waits for this loop, and it yields under load."""

import asyncio
import time
from collections.abc import Mapping
from functools import partial

from phalanx.adapters.kubernetes.client import Kubernetes
from phalanx.adapters.kubernetes.statuses import patch_status, timestamp
from phalanx.adapters.postgres import adopting
from phalanx.adapters.postgres.database import Database
from phalanx.config.native_terms import Rules
from phalanx.formats.kubernetes.dialects import Definition
from phalanx.formats.kubernetes.statuses import Status, changes, queue_status
from phalanx.observer.cluster import Cluster
from phalanx.observer.native.conditions import Conditions
from phalanx.observer.native.definitions import Definitions
from phalanx.observer.native.events import Events, pod_subject
from phalanx.observer.native.groups import Groups
from phalanx.observer.native.pacing import Paced
from phalanx.runtime.service import Service, run_beside

_REVIEW_SECONDS = 0.4
_REST_PER_WORK = 19
_STATUSES_PER_SECOND = 50
_REPEAT_SECONDS = 15
"""Before the same status is written again, as when only its numbers moved or a controller overwrote it."""
_COMMIT_MARGIN_SECONDS = 5


class Reporter:
    def __init__(
        self,
        service: Service,
        database: Database,
        client: Kubernetes,
        cluster: Cluster,
        definitions: Definitions,
    ) -> None:
        shadow = service.settings.adoption.shadow
        self._database = database
        self._client = client
        self._cluster = cluster
        self._definitions = definitions
        self._statuses = Paced(_STATUSES_PER_SECOND, 10_000, shadow=shadow)
        self._events = Events(client, shadow=shadow)
        self._conditions = Conditions(client, cluster.roster, self._events, shadow=shadow)
        self._groups = Groups(database, cluster, definitions, self._events)
        self._rules: Rules | None = None
        self._reviewed_at = self._had_pods_at = time.monotonic()

    async def run(self) -> None:
        lanes = self._statuses, self._conditions.paced, self._events.rare, self._events.routine
        is_in_a_rush = self._cluster.roster.is_in_a_rush
        await run_beside(self._keep_reviewing(), [lane.run(is_in_a_rush) for lane in lanes])

    async def _keep_reviewing(self) -> None:
        while True:
            began = time.monotonic()
            while self._cluster.aside.untold:
                self._events.set_aside(*self._cluster.aside.untold.popleft())
            # Admission goes by the nodes in Postgres.
            if self._cluster.first_published_at < began and not self._cluster.behind:
                await self._review()
                self._reviewed_at = began
            await asyncio.sleep(min(10, max(_REVIEW_SECONDS, _REST_PER_WORK * (time.monotonic() - began))))

    async def _review(self) -> None:
        roster, rules = self._cluster.roster, self._definitions.rules()
        waits = await adopting.native_waits(self._database, self._cluster.name) if roster.unbound else []
        used = await adopting.queue_use(self._database) if waits or rules.offered else {}
        await self._groups.refresh(rules, waits)
        for group, status, is_waiting in self._groups.statuses(waits):
            if self._is_current(group, status) and not is_waiting and group.group:
                self._groups.open.discard(group.group.key)
        self._review_queues(rules, used)
        self._conditions.review(waits, rules.tree, used)
        while roster.just_bound:
            pod = roster.just_bound.popleft()
            self._events.bound(
                pod_subject(pod.namespace, pod.name, pod.sighting.uid), pod.sighting.node or ""
            )
        while roster.turned_away:
            pod, wait = roster.turned_away.popleft()
            self._events.waits(pod_subject(pod.namespace, pod.name, pod.sighting.uid), wait)
        await self._review_evictions()

    def _review_queues(self, rules: Rules, used: Mapping[str, Mapping[str, int]]) -> None:
        left_out = {definition.uid: cause for definition, cause in rules.left_out}
        for each in self._definitions.queues():
            if rules is not self._rules:
                self._events.complain(
                    each, *([("NotUsed", left_out[each.uid])] if each.uid in left_out else [])
                )
            if each.queue is not None and each.queue.name in rules.tree:
                name = each.queue.name
                self._is_current(each, queue_status(each, used.get(name, {}), self._groups.phases(name)))
        self._rules = rules

    async def _review_evictions(self) -> None:
        now = time.monotonic()
        if self._cluster.roster.groups:
            self._had_pods_at = now
        if self._had_pods_at > self._reviewed_at - _COMMIT_MARGIN_SECONDS:
            within_seconds = now - self._reviewed_at + _COMMIT_MARGIN_SECONDS
            for namespace, name, uid, message in await adopting.native_evictions(
                self._database, self._cluster.name, within_seconds
            ):
                self._events.evicted(pod_subject(namespace, name, uid), message)

    def _is_current(self, definition: Definition, status: Status) -> bool:
        """If it is not, a write is on its way."""
        if not (patch := changes(status, definition.status, timestamp())):
            self._statuses.withdraw(definition.uid)
            return True
        path = definition.kind.path(definition.namespace, definition.name)
        reasons = [condition["reason"] for condition in status.get("conditions", ())]
        gist = str(status | {"conditions": reasons})
        write = partial(patch_status, self._client, path, definition.uid, patch)
        self._statuses.offer(definition.uid, gist, write, _REPEAT_SECONDS)
        return False
