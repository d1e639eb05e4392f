"""Keeps a native job equal to its pods and its PodGroup.

`follow` compares the job's rows with the pods as they are now, so it can be repeated, and needs no history.
"""

from collections import Counter
from collections.abc import Callable, Container
from dataclasses import dataclass

from phalanx.model.clusters import DEFAULT_CLUSTER
from phalanx.model.jobs.gangs import Gang
from phalanx.model.life import lifecycle, members, settling
from phalanx.model.life.records import JobRecord, Moment, PodRecord, PodState
from phalanx.model.life.sightings import Phase, Sighting
from phalanx.model.native import runs, subgroups
from phalanx.model.native.groups import GroupKey, Member, Members, NativeReason, Obstacle, Terms
from phalanx.model.native.roles import Roles, has_slot, task_of
from phalanx.model.native.terms import take_terms, take_time_limit
from phalanx.model.scheduling.plans import WaitReason


@dataclass(frozen=True, slots=True)
class Circumstances:
    node_type: Callable[[str], str] = lambda node: ""
    existing: Container[str] = ()
    """The UIDs of all pods in the cluster, whoever's they are."""
    may_disown: bool = True
    """False until schedulers count a pod that is no longer ours as foreign. So long, its row stays."""
    shadow: bool = False
    cluster: str = DEFAULT_CLUSTER


_PLAIN = Circumstances()


def adopt(
    job_id: int, key: GroupKey, pods: Members, terms: Terms, at: Moment, around: Circumstances = _PLAIN
) -> JobRecord:
    """A new job for these pods, of which one at least is live. Those with a node are taken as they are."""
    created_at = min(member.pod.created_at or at.now for member in pods.values() if member.is_live)
    job = JobRecord(
        job_id,
        key.namespace,
        key.name,
        terms.pool,
        terms.queue,
        terms.priority,
        members.by_our_clock(created_at, at),
        Gang((), terms.min_available, native=True),
        origin=key.origin(job_id),
        obstacle=terms.obstacle,
        limit_is_advice=True,
        cluster=around.cluster,
    )
    lifecycle.accept(job, at)
    follow(job, pods, terms, at, around)
    job.started_at = min((pod.placed_at for pod in job.members if pod.placed_at), default=None)
    settling.settle(job, at)
    return job


def follow(
    job: JobRecord, pods: Members, terms: Terms | None, at: Moment, around: Circumstances = _PLAIN
) -> None:
    """With no `terms`, the job keeps those that it has."""
    was_started = not around.shadow and any(row.is_present for row in job.pods)
    known, succeeded = {row.uid for row in job.pods}, job.succeeded
    pods = subgroups.cast(job, pods, terms)
    for row in job.pods:
        _follow_row(job, row, pods.get(row.uid or ""), at, around)
    if job.finished:
        return
    if job.succeeded > succeeded:
        lifecycle.note_run(job, at)
    doubt = runs.forfeit_successes(job, pods, at)
    roles = Roles(job)
    staying = [row for row in job.pods if has_slot(row)]
    roles.recast((row, member.pod.role) for row in staying if (member := pods.get(row.uid or "")))
    newcomers = [member for uid, member in pods.items() if uid not in known and member.is_live]
    for member in sorted(newcomers, key=lambda each: (each.pod.created_at or 0, each.pod.name)):
        pod = member.pod
        row = PodRecord(
            0, job.id, job.attempt, *roles.claim(pod.role), PodState.WAITING, pod.role.shape.requests
        )
        row.name, row.uid, row.leases = pod.name, member.seen.uid, int(pod.was_tried)
        job.pods.append(row)
        _follow_row(job, row, member, at, around)
    runs.credit_successes(job, pods, roles)
    runs.note_controllers(job, pods)
    too_long = take_time_limit(job, terms) if terms else None
    obstacle = (terms and terms.obstacle) or too_long
    _hold_back(job, pods, obstacle)
    take_terms(job, roles, terms, was_started)
    job.obstacle = obstacle or doubt or _too_few(job, terms) or subgroups.too_few(job, terms)


def _follow_row(
    job: JobRecord, row: PodRecord, member: Member | None, at: Moment, around: Circumstances
) -> None:
    if member is None and row.uid in around.existing:
        if around.may_disown or row.state not in (PodState.STARTING, PodState.RUNNING):
            _drop(job, row, at, NativeReason.DISOWNED, "joined another group, or is no longer adopted")
        return
    bound_to = row.node if row.state in (PodState.STARTING, PodState.RUNNING) else None
    seen = member.seen if member else Sighting(row.uid or "", bound_to, Phase.PENDING, gone=True)
    if seen.node is not None:
        if bound_to is None and (row.state is not PodState.PLACED or row.node != seen.node):
            _take_as_bound(job, row, seen, at, around)
        members.observe(job, row, seen, at)
    elif seen.ended or seen.deleting:
        members.lose(job, row, at, "it was deleted before it was bound")
        _drop(job, row, at, NativeReason.DELETED, "was deleted before it had a node")
    elif around.shadow and bound_to is None and row.state is not PodState.WAITING:
        lifecycle.unplace(row)


def _take_as_bound(job: JobRecord, row: PodRecord, seen: Sighting, at: Moment, around: Circumstances) -> None:
    """Someone else gave it a node, which holds whatever we had planned."""
    assert seen.node is not None
    if row.state is PodState.HELD:
        members.drop_hold(job)
    row.state, row.attempt, row.stop = PodState.PLACED, job.attempt, None
    row.node, row.node_type = seen.node, around.node_type(seen.node)
    row.placed_at = members.by_our_clock(seen.started_at or at.now, at)


def _drop(job: JobRecord, row: PodRecord, at: Moment, reason: str, message: str) -> None:
    if row.state is PodState.HELD:
        members.drop_hold(job)
    if row.state is PodState.PLACED:
        row.node = None
    row.state, row.finished_at, row.reason, row.message = PodState.CANCELLED, at.now, reason, message


def _hold_back(job: JobRecord, pods: Members, obstacle: Obstacle | None) -> None:
    """A waiting row with a reason is absent to the engine."""
    if obstacle is not None:
        members.drop_hold(job)
    own = runs.too_early(job, pods) | subgroups.incomplete(job, pods)
    for row in job.pods:
        if row.state is PodState.WAITING and (member := pods.get(row.uid or "")):
            gates = member.pod.gates
            gated = gates and (NativeReason.GATED, f"waits for its scheduling gates: {', '.join(gates[:10])}")
            row.reason, row.message = gated or obstacle or own.get(member.seen.uid, ("", ""))


def _too_few(job: JobRecord, terms: Terms | None) -> Obstacle | None:
    rows = [pod for pod in job.pods if has_slot(pod)]
    gated = [pod for pod in rows if pod.reason == NativeReason.GATED]
    have = Counter(task_of(pod.role) for pod in rows if pod.reason != NativeReason.GATED)
    needed = job.gang.min_available if have else max(job.gang.min_available, len(job.done) + 1)
    have.update(task_of(role) for role, _ in job.done)
    lacks = [f"needs {needed} of its pods; it has {have.total()}"] if have.total() < needed else []
    lacks += [
        f'needs {wanted} of the task "{task}"; it has {have[task]}'
        for task, wanted in (terms.task_minimums if terms else ())
        if have[task] < wanted
    ]
    if not lacks:
        return None
    if gated:
        return NativeReason.GATED, f"{lacks[0]}, and pod {gated[0].name} {gated[0].message}"
    return WaitReason.WAITING_FOR_PODS, lacks[0]
