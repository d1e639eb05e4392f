"""Makes jobs of the pods and the submits, by the rules that the observer and intake go by."""

from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace
from itertools import count
from typing import Any

from phalanx.config.native_terms import Rules, is_adopted, terms_of, under_admission
from phalanx.config.queue_sources import pool_of
from phalanx.contract.rendering import INSTANCE_ANNOTATION, PLACEMENT_ANNOTATION
from phalanx.formats.checking.typed import typed
from phalanx.formats.kubernetes.native import native_pod
from phalanx.formats.kubernetes.owner_kinds import OwnerKind, owner_kinds
from phalanx.formats.kubernetes.owners import Owner, joined, lineage_of, read_owner
from phalanx.formats.kubernetes.sightings import sighting_of
from phalanx.model.errors import InvalidInput
from phalanx.model.jobs.commands import Submit
from phalanx.model.jobs.conditions import Condition
from phalanx.model.jobs.gangs import INDEX_LABEL, JOB_ID_LABEL, JOB_LABEL, ROLE_LABEL
from phalanx.model.life import settling
from phalanx.model.life.records import JobRecord, Moment
from phalanx.model.native import adoption
from phalanx.model.native.groups import GroupKey, Member, Members, NativePod, PodGroup, Terms, Verdict
from phalanx.model.scheduling.queues import DEFAULT_QUEUE
from phalanx.planner.admitting import admit
from phalanx.planner.manifests import Object
from phalanx.planner.snapshot import Snapshot

_DEFAULT_SCHEDULER = "default-scheduler"
_FROM_KAFKA = f"{JOB_ID_LABEL}="


class Jobs:
    def __init__(self, snapshot: Snapshot, rules: Rules) -> None:
        stored = snapshot.stored.jobs if snapshot.stored else []
        self.all = [job for job in stored if not job.origin]
        self.by_key = {job.key: job for job in self.all}
        """Those that are stored or submitted as jobs from Kafka."""
        self.by_pod: dict[str, JobRecord] = {}
        """By UID, for the pods that are ours."""
        self.groups: dict[GroupKey, PodGroup] = {}
        self._new: list[JobRecord] = []
        self._snapshot = snapshot
        self._rules = rules
        self._at = Moment(snapshot.now)
        self._ids = count(max((job.id for job in stored), default=0) + 1)
        self._native = {
            GroupKey.of_job(job.namespace, job.name, job.origin): job for job in stored if job.origin
        }
        self._by_placement = {str(pod.id): job for job in self.all for pod in job.pods}
        self._kinds = owner_kinds(rules.settings.adoption.owner_kinds)
        self._owners = {
            owner.key: owner
            for owner in _owners(snapshot, self._kinds, rules.settings.scheduling.scheduler_names)
        }
        for definition in sorted(snapshot.definitions.values(), key=lambda each: each.rank):
            if definition.group:
                self.groups.setdefault(definition.group.key, definition.group)

    def why_not_ours(self, pod: Object) -> str:
        settings, namespace = self._rules.settings, pod["metadata"]["namespace"]
        names = settings.scheduling.scheduler_names
        if (name := pod["spec"].get("schedulerName") or _DEFAULT_SCHEDULER) not in names:
            return f'its schedulerName is "{name}", and scheduling.schedulerNames has {", ".join(names)}'
        if not _instance(pod) and not is_adopted(settings, namespace):
            return f'adoption.namespaces does not have "{namespace}"'
        return ""

    def add_pods(self, pods: list[Object]) -> None:
        """Call it once, with all the pods."""
        grouped = self._grouped(pods)
        admission = admit(self._snapshot, self._rules, grouped)
        for key, members in grouped.items():
            if any(member.is_live for member in members.values()):
                job = self._job_of(key, members, admission.get(key))
                self.all.append(job)
                self.by_pod |= dict.fromkeys(members, job)

    def add_submit(self, submit: Submit) -> JobRecord:
        key, pool = submit.key, pool_of(submit.queue, self._rules.tree, self._rules.settings)
        job = JobRecord(
            next(self._ids),
            key.namespace,
            key.name,
            pool,
            submit.queue,
            submit.priority,
            self._at.now,
            self._rules.settings.jobs.as_admitted(replace(submit.gang, clusters=())),
        )
        job.run_id, job.fingerprint = key.run_id, submit.fingerprint
        job.time_limit_seconds, job.owner = submit.time_limit_seconds, submit.owner
        job.held, job.waiting_for = submit.held, submit.depends_on
        job.not_before = submit.not_before
        if submit.tasks:
            self._snapshot.note(f"of the array {key}, one task is planned")
        self.all.append(job)
        self.by_key[key] = job
        self._new.append(job)
        return job

    def settle_submits(self) -> None:
        """Call it after the last submit, since a job may come before those that it depends on."""
        unfinished = {key for key, job in self.by_key.items() if not job.finished}
        for job in self._new:
            awaited = tuple(name for name in job.waiting_for if Condition.of(name).key(job.key) in unfinished)
            if others := [name for name in job.waiting_for if name not in awaited]:
                self._snapshot.note(f"{job.key} is planned as if {', '.join(others)} had succeeded")
            job.waiting_for = awaited
            settling.settle(job, self._at)

    def _grouped(self, pods: list[Object]) -> Mapping[GroupKey, Members]:
        grouped: defaultdict[GroupKey, dict[str, Member]] = defaultdict(dict)
        for pod, member in self._members(pods):
            if _instance(pod):
                member = member._replace(pod=_as_from_kafka(pod, member))
            grouped[member.pod.key][member.seen.uid] = member
        return grouped

    def _members(self, pods: list[Object]) -> Iterator[tuple[Object, Member]]:
        """Leaves out the pods that a stored job accounts for, and those that are foreign."""
        stored = self._snapshot.stored
        for pod in pods:
            if stored and (instance := _instance(pod)):
                job = self._by_placement.get(pod["metadata"]["annotations"].get(PLACEMENT_ANNOTATION))
                if job and instance == stored.instance:
                    self.by_pod[pod["metadata"]["uid"]] = job
            elif not self.why_not_ours(pod):
                try:
                    found = native_pod(pod)
                except InvalidInput as error:
                    found = native_pod(pod, str(error))
                yield (
                    pod,
                    Member(joined(lineage_of(pod, found, self._kinds), self._owners.get), sighting_of(pod)),
                )

    def _job_of(self, key: GroupKey, members: Members, verdict: Verdict | None) -> JobRecord:
        live = [member.pod for member in members.values() if member.is_live]
        if key.link.startswith(_FROM_KAFKA):
            self._snapshot.note(
                "without Postgres, a running job from Kafka is taken to be one preemptible gang in the queue "
                "default, with priority 0 and no time limit, and none is taken to be waiting"
            )
            pool = pool_of(DEFAULT_QUEUE, self._rules.tree, self._rules.settings)
            terms = Terms(DEFAULT_QUEUE, pool, 0, len(live))
        else:
            terms = terms_of(key, group := self.groups.get(key), live, self._rules)
            terms = under_admission(terms, group, verdict, self._rules.tree)
        if (job := self._native.get(key)) and not job.finished:
            adoption.follow(job, members, terms, self._at)
            settling.settle(job, self._at)
            return job
        job = adoption.adopt(next(self._ids), key, members, terms, self._at)
        if key.link.startswith(_FROM_KAFKA):
            job.gang = replace(job.gang, native=False)
        if terms.provisional and job.members and not self._snapshot.is_live:
            self._snapshot.note(
                "the cluster's files lack the PodGroups of some running pods, which are taken to be no gang "
                "and to be in their namespace's queue, or else in default"
            )
        return job


def _owners(snapshot: Snapshot, kinds: Sequence[OwnerKind], ours: Sequence[str]) -> Iterator[Owner]:
    table = {(kind.api_version, kind.kind): kind for kind in kinds}
    for manifest in snapshot.possible_owners.values():
        if kind := table.get(manifest.versioned_kind):
            with manifest.blamed():
                typed(manifest.raw.get("spec", {}), dict[str, Any], "spec")
                yield read_owner(kind, ours, manifest.raw)


def _instance(pod: Object) -> str:
    return str((pod["metadata"].get("annotations") or {}).get(INSTANCE_ANNOTATION, ""))


def _as_from_kafka(raw: Object, member: Member) -> NativePod:
    pod, labels = member.pod, raw["metadata"].get("labels") or {}
    link = _FROM_KAFKA + labels.get(JOB_ID_LABEL, "")
    shared = tuple(pair for pair in pod.role.labels if pair[0] != INDEX_LABEL)
    return replace(
        pod,
        key=GroupKey(pod.key.namespace, labels.get(JOB_LABEL, pod.name), link),
        role=replace(pod.role, name=labels.get(ROLE_LABEL, pod.role.name), labels=shared),
    )
