"""Records native pods as jobs, many groups to a transaction. This loop alone makes and ends such jobs."""

import asyncio
import time
from dataclasses import dataclass, field, replace

from phalanx.adapters.postgres import adopting
from phalanx.adapters.postgres.editing import Edit
from phalanx.adapters.postgres.epochs import Epoch
from phalanx.adapters.postgres.registry import read_cluster_queues, write_cluster_queues
from phalanx.adapters.postgres.store import Store
from phalanx.config.native_terms import Rules, terms_of, under_admission
from phalanx.formats.kubernetes.statuses import was_admitted
from phalanx.model.life import lifecycle
from phalanx.model.life.records import JobRecord, Reason, storable
from phalanx.model.native import adoption, runs
from phalanx.model.native.adoption import Circumstances
from phalanx.model.native.endings import ending_of, has_no_pods
from phalanx.model.native.groups import OWNED, GroupKey, Members, NativeReason, Terms, Verdict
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
        self._adopted: dict[GroupKey, int] = {}
        self._look_again: dict[GroupKey, float] = {}
        self._rules: Rules | None = None
        self._others_due = 0.0

    async def run(self) -> None:
        """Begins by comparing every job with its pods, since a commit's result may be unknown."""
        cluster, roster = self._cluster, self._cluster.roster
        while cluster.behind:
            await asyncio.sleep(_URGENT_LINGER_SECONDS)
        stored = await adopting.live_jobs(self._store.database, cluster.name)
        self._adopted, self._rules = stored, None
        queues = await read_cluster_queues(self._store.database)
        self._definitions.recall(queue for name, queue in queues if name == cluster.name)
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
        if len(self._service.settings.clusters) == 1:
            self._definitions.take_others([])
        elif self._others_due <= time.monotonic():
            queues, self._others_due = await read_cluster_queues(self._store.database), time.monotonic() + 1
            self._definitions.take_others([queue for name, queue in queues if name != self._cluster.name])
        if (rules := self._definitions.rules()) is self._rules:
            return
        if self._rules is None or rules.offered != self._rules.offered:
            async with self._store.editing(self._epoch) as edit:
                await write_cluster_queues(edit.transaction, self._cluster.name, rules.offered)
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
        await edit.lock([self._adopted[key] for key in batch.groups if key in self._adopted])
        new: list[GroupKey] = []
        over: dict[GroupKey, JobRecord] = {}
        for key, pods in batch.groups.items():
            job = edit.jobs.get(self._adopted[key]) if key in self._adopted else None
            if job is None or not job.live:
                new += [key] if _has_live(pods) else []
            elif not job.finished and self._is_another_run(job, pods):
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
        wanted = await self._without_the_stopped(edit, batch, new)
        for (key, pods), job_id in zip(wanted.items(), await edit.new_job_ids(len(wanted)), strict=True):
            terms = self._terms(key, pods, batch.rules)
            assert terms is not None
            batch.jobs[key] = adoption.adopt(job_id, key, pods, terms, at, around)
            edit.add(batch.jobs[key])

    async def _conclude(self, edit: Edit, over: dict[GroupKey, JobRecord], superseded: set[GroupKey]) -> None:
        """End the jobs that have no pod, once no further one is to be expected."""
        earlier = await adopting.last_pods(
            edit.transaction, [job.id for key, job in over.items() if not (key.is_lone and job.pods)]
        )
        for key, job in over.items():
            may_have_group = (
                key.link.startswith(OWNED)
                or self._definitions.groups(key)
                or self._definitions.why_unknown(key)
            )
            ending = ending_of(
                job,
                earlier.get(job.id, ()),
                grouped=bool(may_have_group) and key not in superseded,
                controlled=job.controllers != (),
            )
            if ending.due_at <= edit.at.now:
                lifecycle.finish(job, edit.at, ending.state, ending.reason, ending.message)
            else:
                self._look_again[key] = time.monotonic() + ending.due_at - edit.at.now

    async def _without_the_stopped(
        self, edit: Edit, batch: _Batch, keys: list[GroupKey]
    ) -> dict[GroupKey, Members]:
        """A controller replaces the pods of a job that we have ended. Those must not start it again."""
        owned = [key for key in keys if not key.is_lone and runs.controllers_of(batch.groups[key])]
        wanted, roster = {key: batch.groups[key] for key in keys}, self._cluster.roster
        for key, stopped in (await adopting.stopped_controllers(edit.transaction, owned)).items():
            pods = wanted.get(key, {})
            wanted[key] = {
                uid: each
                for uid, each in pods.items()
                if each.seen.node or each.pod.controller not in stopped
            }
            for uid in (pods.keys() - wanted[key].keys()) & roster.unbound.keys():
                owner = " ".join(pods[uid].pod.controller_name)
                cause = f"its job has ended, so no further pod of the {owner} gets a node; delete that"
                roster.turned_away.append((roster.unbound[uid], (stopped[pods[uid].pod.controller], cause)))
        return {key: pods for key, pods in wanted.items() if _has_live(pods)}

    def _remember(self, key: GroupKey, job: JobRecord | None, pods: Members) -> None:
        if job is None or not job.live:
            if self._adopted.pop(key, None) and job and _has_live(pods):
                self._look_again[key] = 0
            return
        self._adopted[key] = job.id
        is_in_doubt = job.obstacle is not None and job.obstacle[0] == Reason.RESTARTING
        if is_in_doubt or any(row.finished_at is None and row.uid not in pods for row in job.pods):
            self._look_again[key] = time.monotonic() + _HANDOVER_SECONDS

    def _is_another_run(self, job: JobRecord, pods: Members) -> bool:
        """The next Job that uses a group is a job of its own, unless pods of the last one are still there."""
        uids = [row.uid or "" for row in job.pods]
        if any(pods[uid].is_live if uid in pods else uid in self._cluster.pods for uid in uids):
            return False
        return runs.has_new_owner(job, pods)

    def _terms(self, key: GroupKey, pods: Members, rules: Rules) -> Terms | None:
        if not (live := [member.pod for member in pods.values() if member.is_live]):
            return None
        definition = next(iter(self._definitions.groups(key)), None)
        group = definition.group if definition else None
        terms = terms_of(key, group, live, rules)
        if group is None and (cause := self._definitions.why_unknown(key)):
            message = storable(f'waits for the PodGroup "{key.name}", which cannot be read: {cause}')
            # With its minimum unknown, any eviction might break a gang that runs.
            return replace(terms, preemptible=False, obstacle=(NativeReason.NO_POD_GROUP, message))
        known = Verdict() if definition and was_admitted(definition) else None
        return under_admission(terms, group, self._cluster.roster.verdicts.get(key, known), rules.tree)

    def _circumstances(self) -> Circumstances:
        cluster, settings = self._cluster, self._service.settings

        def node_type(name: str) -> str:
            labels = cluster.nodes[name].labels if name in cluster.nodes else ()
            return dict(labels).get(settings.kubernetes.node_type_label, "")

        is_handed_over = time.monotonic() - cluster.first_published_at > _HANDOVER_SECONDS
        return Circumstances(node_type, cluster.pods, is_handed_over, settings.adoption.shadow, cluster.name)


def _has_live(pods: Members) -> bool:
    return any(member.is_live for member in pods.values())
