"""From manifests and a snapshot to an answer for each job that the manifests describe."""

from collections import defaultdict
from collections.abc import Iterator

from phalanx.config.native_terms import Rules, rules_of
from phalanx.config.settings import Settings
from phalanx.contract.guards import check_submit
from phalanx.contract.rejections import Refusal
from phalanx.contract.senders import ANYONE
from phalanx.contract.submits import parse_submit
from phalanx.formats.kubernetes.native import group_key
from phalanx.model.errors import InvalidInput
from phalanx.model.jobs.gangs import Presence
from phalanx.model.jobs.slots import Slot
from phalanx.model.life.records import JobRecord
from phalanx.model.native.groups import PriorityClass
from phalanx.model.native.network import Network
from phalanx.planner.answers import Answers, Eviction, JobAnswer, Outcome, PodAnswer
from phalanx.planner.jobs import Jobs
from phalanx.planner.manifests import JOB_FILE, Manifest, Object
from phalanx.planner.snapshot import PATHS, Snapshot
from phalanx.planner.surroundings import surroundings_of
from phalanx.planner.trial import Trial, try_out
from phalanx.planner.workloads import Workload, expand, has_ended, has_pod_templates, is_workload, owner_of

_PINNED = "it has a nodeName, so no scheduler is asked"


def make_plan(manifests: list[Manifest], snapshot: Snapshot, settings: Settings) -> Answers:
    """It changes the snapshot."""
    snapshot.add(manifests, new=True)
    _learn_priority_classes(snapshot)
    network = Network(snapshot.hypernodes.values())
    rules = rules_of(settings, snapshot.definitions.values(), snapshot.priority_classes, network)
    for text in _oddities(manifests, snapshot, rules):
        snapshot.note(text)
    planning = _Planning(snapshot, rules)
    for manifest in manifests:
        with manifest.blamed():
            planning.apply(manifest)
    asked = planning.asked_jobs(manifests)
    trial = try_out(snapshot, rules, planning.jobs, surroundings_of(snapshot, asked))
    by_id = {job.id: job for job in planning.jobs.all}
    answers = [_answer(job, workloads, trial, by_id) for job, workloads in asked.items()]
    return Answers(answers + planning.unplanned, list(snapshot.notes))


def _oddities(manifests: list[Manifest], snapshot: Snapshot, rules: Rules) -> Iterator[str]:
    """What would otherwise change the answer in silence, as a misspelt name does."""
    for definition, cause in rules.left_out:
        yield f"{definition.kind.name}/{definition.name} defines no queue: {cause}"
    for manifest in manifests:
        found, (version, kind) = snapshot.definitions.get(manifest.identity), manifest.versioned_kind
        if found and found.group and (name := found.group.priority_class) and name not in rules.classes:
            yield f'{manifest.title} names the PriorityClass "{name}", which does not exist'
        is_read = kind == JOB_FILE or (version, kind) in PATHS
        if not (is_read or is_workload(manifest) or has_pod_templates(manifest.raw)):
            yield f"a {kind} of {version} plays no part in the plan"
    if missing := {pod["spec"].get("nodeName") for pod in snapshot.pods} - {None, "", *snapshot.nodes}:
        yield f"some pods are on nodes that are not in the cluster, such as {min(missing)}"


class _Planning:
    def __init__(self, snapshot: Snapshot, rules: Rules) -> None:
        self.jobs = Jobs(snapshot, rules)
        self.unplanned: list[JobAnswer] = []
        self._snapshot = snapshot
        self._rules = rules
        self._submitted: dict[tuple[str, ...], JobRecord] = {}
        self._pods: dict[tuple[str, ...], list[Object]] = {}
        self._existing: defaultdict[tuple[str, str, str], list[Object]] = defaultdict(list)
        for pod in snapshot.pods:
            metadata = pod["metadata"]
            if not has_ended(pod):
                for owner in {owner_of(pod), ("Pod", metadata["namespace"], metadata["name"])}:
                    self._existing[owner] += [] if metadata.get("deletionTimestamp") else [pod]

    def apply(self, manifest: Manifest) -> None:
        if manifest.kind == JOB_FILE:
            self._submit(manifest)
        elif is_workload(manifest):
            existing = self._existing[manifest.kind, manifest.namespace, manifest.name]
            nodes, most = list(self._snapshot.nodes.values()), self._rules.settings.limits.replicas
            self._create(expand(manifest, existing, nodes, most), existing)
        elif has_pod_templates(manifest.raw):
            kind = f"{manifest.kind} of {manifest.raw['apiVersion']}"
            cause = f"only its operator knows which pods a {kind} has; plan those pods instead"
            self._leave(manifest, Outcome.IGNORED, "UnknownKind", cause)

    def asked_jobs(self, manifests: list[Manifest]) -> dict[JobRecord, list[str]]:
        """With their workloads, in the manifests' order. A PodGroup asks about the job of its pods."""
        self.jobs.settle_submits()
        self.jobs.add_pods(self._snapshot.pods)
        grouped = {
            key: job
            for pod in self._snapshot.pods
            if (key := group_key(pod)) and (job := self.jobs.by_pod.get(pod["metadata"]["uid"]))
        }
        named = {group_key(pod) for pod in self._snapshot.pods}
        asked: dict[JobRecord, list[str]] = {}
        for manifest in manifests:
            pods = self._pods.get(manifest.identity, ())
            found = [self.jobs.by_pod.get(pod["metadata"]["uid"]) for pod in pods]
            for job in dict.fromkeys(filter(None, [*found, self._submitted.get(manifest.identity)])):
                asked.setdefault(job, []).append(manifest.title)
            definition = self._snapshot.definitions.get(manifest.identity)
            if definition and definition.group and definition.group.key in grouped:
                asked.setdefault(grouped[definition.group.key], [])
            elif definition and definition.group and definition.group.key not in named:
                self._leave(manifest, Outcome.WAITS, "WaitingForPods", "no pod names this PodGroup")
        return asked

    def _submit(self, manifest: Manifest) -> None:
        settings = self._rules.settings
        submit = parse_submit(manifest.raw, settings.limits)
        known = self.jobs.by_key.get(submit.key)
        try:
            if known and known.fingerprint != submit.fingerprint:
                raise InvalidInput("name", f"a different job {known.key} exists", Refusal.CONFLICT)
            job = known or self.jobs.add_submit(check_submit(submit, settings, self._rules.tree, ANYONE))
        except InvalidInput as error:
            self._leave(manifest, Outcome.REFUSED, error.reason, str(error))
            return
        self._submitted[manifest.identity] = job

    def _create(self, workload: Workload, existing: list[Object]) -> None:
        manifest, snapshot, pods = workload.manifest, self._snapshot, workload.pods
        if not (pods or existing):
            self._leave(manifest, Outcome.IGNORED, "NoPods", "is suspended, or asks for no pods")
            return
        first = (pods or existing)[0]
        if (admitted := _admission(first["spec"], snapshot)) is None:
            cause = f'the PriorityClass "{first["spec"]["priorityClassName"]}" does not exist'
            self._leave(manifest, Outcome.REFUSED, "PodRefused", cause)
            return
        key = group_key(first)
        if workload.one_by_one and key in self.jobs.groups and self.jobs.groups[key].min_member > 1:
            snapshot.note(
                f"{manifest.title} makes one pod at a time; a gang needs podManagementPolicy: Parallel"
            )
            pods = pods[:1]
        if existing:
            snapshot.note(f"{manifest.title} has {len(existing)} pods already, which are taken as they are")
        snapshot.pods += [pod | {"spec": pod["spec"] | admitted} for pod in pods]
        for claim in workload.claims:
            snapshot.add_new_claim(claim)
        is_pinned = bool(pods and first["spec"].get("nodeName"))
        self._pods[manifest.identity] = existing if is_pinned else [*existing, *pods]
        if cause := _PINNED if is_pinned else self.jobs.why_not_ours(first):
            self._leave(manifest, Outcome.IGNORED, "OtherScheduler", cause)

    def _leave(self, manifest: Manifest, outcome: Outcome, reason: str, message: str) -> None:
        answer = JobAnswer(manifest.namespace, manifest.name, [manifest.title], outcome, reason, message)
        self.unplanned.append(answer)


def _learn_priority_classes(snapshot: Snapshot) -> None:
    """Files with only nodes and pods still show the classes that those pods use."""
    for spec in (pod["spec"] for pod in snapshot.pods if not snapshot.is_live):
        if "priorityClassName" in spec and "priority" in spec:
            learnt = PriorityClass(spec["priority"], spec.get("preemptionPolicy") != "Never")
            snapshot.priority_classes.setdefault(spec["priorityClassName"], learnt)


def _admission(spec: Object, snapshot: Snapshot) -> Object | None:
    """What the API server adds to a pod from its PriorityClass. None if it would refuse the pod."""
    if not (name := spec.get("priorityClassName") or snapshot.default_priority_class):
        return {}
    if (found := snapshot.priority_classes.get(name)) is None:
        return {} if "priority" in spec else None
    return {"priority": found.value} | ({} if found.may_preempt else {"preemptionPolicy": "Never"})


def _answer(job: JobRecord, workloads: list[str], trial: Trial, jobs: dict[int, JobRecord]) -> JobAnswer:
    progress, names = trial.progress[job.id], _pod_names(job)
    placed = {
        (pod.role, pod.index): pod.node for pod in progress.pods if pod.presence is not Presence.LEAVING
    }
    if not placed:
        outcome = Outcome.WAITS
    else:
        before = {(pod.slot, pod.node) for pod in job.members}
        outcome = Outcome.RUNS if placed.items() <= before else Outcome.STARTS
    wait = trial.waits.get(job.id)
    reason, message = (
        (wait.reason, wait.message) if wait else ("", "") if placed else (job.reason, job.message)
    )
    victims = trial.victims.get(job.id, [])
    victim_names = {job_id: _pod_names(jobs[job_id]) for job_id in {victim.job_id for victim in victims}}
    evictions = [
        Eviction(
            jobs[each.job_id].namespace,
            jobs[each.job_id].name,
            victim_names[each.job_id][each.role, each.index],
            each.node,
            each.ground,
            each.moves_to,
        )
        for each in victims
    ]
    devices = {(pod.role, pod.index): [grant.device for grant in pod.devices] for pod in progress.pods}
    pods = [PodAnswer(name, placed.get(slot), devices.get(slot, [])) for slot, name in names.items()]
    terms = job.queue, job.priority, job.gang.min_available
    return JobAnswer(job.namespace, job.name, workloads, outcome, reason, message, *terms, pods, evictions)


def _pod_names(job: JobRecord) -> dict[Slot, str]:
    """A pod of a job from Kafka has its full name only once it is placed."""
    roles = () if job.gang.native else job.gang.roles
    slots = [(role.name, index) for role in roles for index in range(role.replicas)]
    unplaced = {
        (role, index): f"{job.name}-{role}-{index}" for role, index in slots if (role, index) not in job.done
    }
    return unplaced | {pod.slot: pod.name for pod in job.pods if pod.finished_at is None and pod.name}
