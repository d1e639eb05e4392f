"""Records native pods as jobs, many groups to a transaction. This loop alone makes and ends such jobs."""

import asyncio
import time
from dataclasses import dataclass, field, replace

from phalanx.adapters.postgres import adopting
from phalanx.adapters.postgres.editing import Edit
from phalanx.adapters.postgres.epochs import Epoch
from phalanx.adapters.postgres.registry import read_cluster_queues, write_cluster_queues
from phalanx.adapters.postgres.store import Store
from phalanx.config.native_terms import Rules, terms_of
from phalanx.model.life import lifecycle
from phalanx.model.life.records import JobRecord, storable
from phalanx.model.native import adoption
from phalanx.model.native.adoption import Circumstances
from phalanx.model.native.endings import ending_of, has_no_pods
from phalanx.model.native.groups import GroupKey, Members, NativeReason, Terms
from phalanx.observer.cluster import Cluster
from phalanx.observer.native.definitions import Definitions
from phalanx.runtime.backoff import wait_for
from phalanx.runtime.service import Service

_BATCH_PODS = 1000
_TICK_SECONDS = 0.5
_URGENT_LINGER_SECONDS = 0.02
_LINGER_SECONDS = 0.25
_HANDOVER_SECONDS = 1
"""By then, schedulers have read an inventory that was published."""


@dataclass(slots=True)
class _Adopted:
    job_id: int
    controllers: frozenset[str] | None = None
    """Those of its latest live pods. None when this observer has seen none."""


@dataclass(slots=True)
class _Batch:
    groups: dict[GroupKey, Members]
    rules: Rules
    jobs: dict[GroupKey, JobRecord] = field(default_factory=dict)


class Adopter:
    def __init__(
        self, service: Service, store: Store, epoch: Epoch, cluster: Cluster, definitions: Definitions
    ) -> None:
        self._service = service
        self._store = store
        self._epoch = epoch
        self._cluster = cluster
        self._definitions = definitions
        self._adopted: dict[GroupKey, _Adopted] = {}
        self._look_again: dict[GroupKey, float] = {}
        self._rules: Rules | None = None

    async def run(self) -> None:
        """Begins by comparing every job with its pods, since a commit's result may be unknown."""
        cluster, roster = self._cluster, self._cluster.roster
        while cluster.behind:
            await asyncio.sleep(_URGENT_LINGER_SECONDS)
        stored = await adopting.live_jobs(self._store.database)
        self._adopted, self._rules = {key: _Adopted(job_id) for key, job_id in stored.items()}, None
        self._definitions.recall(await read_cluster_queues(self._store.database))
        await self._follow_rules()
        listed = len(roster.changed)
        while listed > 0:
            listed -= await self._record_some()
        cluster.has_been_adopted = True
        cluster.sighted.set()
        while True:
            roster.stirred.clear()
            began = time.monotonic()
            await self._follow_rules()
            self._ring_timers()
            if roster.changed:
                await self._record_some()
            if len(roster.changed) < _BATCH_PODS:
                await self._linger(time.monotonic() - began)

    async def _linger(self, spent_seconds: float) -> None:
        """A group is read whole for each change, so the larger ones gather more changes first."""
        roster = self._cluster.roster
        if not roster.changed:
            await wait_for(roster.stirred, _TICK_SECONDS)
        until = time.monotonic() + max(_LINGER_SECONDS, 4 * spent_seconds)
        await asyncio.sleep(max(_URGENT_LINGER_SECONDS, spent_seconds))
        while roster.changed and not roster.is_urgent and time.monotonic() < until:
            await asyncio.sleep(_URGENT_LINGER_SECONDS)

    async def _follow_rules(self) -> None:
        if (rules := self._definitions.rules()) is self._rules:
            return
        if self._rules is None or rules.offered != self._rules.offered:
            async with self._store.editing(self._epoch) as edit:
                await write_cluster_queues(edit.transaction, rules.offered)
        self._rules, roster = rules, self._cluster.roster
        roster.touch([*self._adopted, *roster.groups])

    def _ring_timers(self) -> None:
        now = time.monotonic()
        if due := [key for key, at in self._look_again.items() if at <= now]:
            self._cluster.roster.touch(due)

    async def _record_some(self) -> int:
        """Returns how many groups it dealt with."""
        assert self._rules is not None
        roster, batch, size = self._cluster.roster, _Batch({}, self._rules), 0
        for key in roster.changed:
            batch.groups[key] = dict(roster.groups.get(key, {}))
            if (size := size + max(1, len(batch.groups[key]))) >= _BATCH_PODS:
                break
        for key in batch.groups:
            del roster.changed[key]
            self._look_again.pop(key, None)
        roster.is_urgent &= bool(roster.changed)
        if any(key in self._adopted or _has_live(pods) for key, pods in batch.groups.items()):
            async with self._store.editing(self._epoch) as edit:
                await self._edit(edit, batch)
            self._cluster.take_outcomes(edit.jobs.values())
        for key, pods in batch.groups.items():
            self._remember(key, batch.jobs.get(key), pods)
            roster.recorded(key, pods)
        self._cluster.recorded.set()
        return len(batch.groups)

    async def _edit(self, edit: Edit, batch: _Batch) -> None:
        around, at = self._circumstances(), edit.at
        await edit.lock([self._adopted[key].job_id for key in batch.groups if key in self._adopted])
        new: list[GroupKey] = []
        over: dict[GroupKey, JobRecord] = {}
        for key, pods in batch.groups.items():
            job = edit.jobs.get(self._adopted[key].job_id) if key in self._adopted else None
            if job is None or not job.live:
                new += [key] if _has_live(pods) else []
            elif self._is_another_run(job, key, pods):
                ended = {uid: member for uid, member in pods.items() if not member.is_live}
                adoption.follow(job, ended, None, at, around)
                new.append(key)
            else:
                batch.jobs[key] = job
                adoption.follow(job, pods, self._terms(key, pods, batch.rules), at, around)
            if job is not None and not job.finished and has_no_pods(job):
                over[key] = job
        await self._conclude(edit, over, superseded=set(new))
        new.sort(key=lambda key: (min(each.pod.created_at or 0 for each in batch.groups[key].values()), key))
        for key, job_id in zip(new, await edit.new_job_ids(len(new)), strict=True):
            terms = self._terms(key, batch.groups[key], batch.rules)
            assert terms is not None
            batch.jobs[key] = adoption.adopt(job_id, key, batch.groups[key], terms, at, around)
            edit.add(batch.jobs[key])

    async def _conclude(self, edit: Edit, over: dict[GroupKey, JobRecord], superseded: set[GroupKey]) -> None:
        """End the jobs that have no pod, once no further one is to be expected."""
        earlier = await adopting.last_pods(
            edit.transaction, [job.id for key, job in over.items() if not (key.is_lone and job.pods)]
        )
        for key, job in over.items():
            may_have_group = self._definitions.groups(key) or self._definitions.why_unknown(key)
            ending = ending_of(
                job,
                earlier.get(job.id, ()),
                grouped=bool(may_have_group) and key not in superseded,
                controlled=self._adopted[key].controllers != frozenset(),
            )
            if ending.due_at <= edit.at.now:
                lifecycle.finish(job, edit.at, ending.state, ending.reason, ending.message)
            else:
                self._look_again[key] = time.monotonic() + ending.due_at - edit.at.now

    def _remember(self, key: GroupKey, job: JobRecord | None, pods: Members) -> None:
        if job is None or not job.live:
            self._adopted.pop(key, None)
            return
        if _has_live(pods):
            self._adopted[key] = _Adopted(job.id, _controllers(pods))
        if any(row.finished_at is None and row.uid not in pods for row in job.pods):
            self._look_again[key] = time.monotonic() + _HANDOVER_SECONDS

    def _is_another_run(self, job: JobRecord, key: GroupKey, pods: Members) -> bool:
        """The successes of one Job must not count toward the minimum of the next that uses its group."""
        uids = [row.uid or "" for row in job.pods]
        if any(pods[uid].is_live if uid in pods else uid in self._cluster.pods for uid in uids):
            return False
        last = {pods[uid].pod.controller for uid in uids if uid in pods} - {""}
        before = self._adopted[key].controllers or last
        return bool(before) and _has_live(pods) and _controllers(pods).isdisjoint(before)

    def _terms(self, key: GroupKey, pods: Members, rules: Rules) -> Terms | None:
        if not (live := [member.pod for member in pods.values() if member.is_live]):
            return None
        group = next((each.group for each in self._definitions.groups(key)), None)
        terms = terms_of(key, group, live, rules)
        if group is None and (cause := self._definitions.why_unknown(key)):
            message = storable(f'waits for the PodGroup "{key.name}", which cannot be read: {cause}')
            # With its minimum unknown, any eviction might break a gang that runs.
            return replace(terms, preemptible=False, obstacle=(NativeReason.NO_POD_GROUP, message))
        return terms

    def _circumstances(self) -> Circumstances:
        cluster, settings = self._cluster, self._service.settings

        def node_type(name: str) -> str:
            labels = cluster.nodes[name].labels if name in cluster.nodes else ()
            return dict(labels).get(settings.kubernetes.node_type_label, "")

        is_handed_over = time.monotonic() - cluster.first_published_at > _HANDOVER_SECONDS
        return Circumstances(node_type, cluster.pods, is_handed_over, settings.adoption.shadow)


def _has_live(pods: Members) -> bool:
    return any(member.is_live for member in pods.values())


def _controllers(pods: Members) -> frozenset[str]:
    return frozenset(member.pod.controller for member in pods.values() if member.is_live) - {""}
