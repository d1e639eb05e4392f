"""What happens to a job's pods: the plan places and evicts them, and the cluster reports on them.

A pod's state only moves forward, so a repeated or late report changes nothing.
"""

from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from enum import StrEnum

from phalanx.model import lifecycle
from phalanx.model.plans import Placement, Victim
from phalanx.model.records import JobRecord, Moment, PodRecord, PodState, Reason, Stop

_PROTECTED_SECONDS = 300
_CLOCK_SLACK_SECONDS = 2


class Phase(StrEnum):
    PENDING = "Pending"
    RUNNING = "Running"
    SUCCEEDED = "Succeeded"
    FAILED = "Failed"


@dataclass(frozen=True, slots=True)
class Sighting:
    """A pod as the API server shows it."""

    uid: str
    node: str | None
    phase: Phase
    reason: str = ""
    message: str = ""
    exit_code: int | None = None
    started_at: float | None = None
    finished_at: float | None = None
    deleting: bool = False
    """Its deletion began before it ended."""
    disrupted: bool = False
    """It failed through the cluster's doing, as when a kubelet refuses it."""
    gone: bool = False

    @property
    def ended(self) -> bool:
        return self.gone or self.phase in (Phase.SUCCEEDED, Phase.FAILED)


def place(
    job: JobRecord,
    placements: Iterable[Placement],
    state: PodState,
    at: Moment,
    node_types: Mapping[str, str],
) -> None:
    """Give pods their nodes, as `HELD` or `PLACED`."""
    reusable = (PodState.WAITING, PodState.HELD) if job.gang.native else (PodState.HELD,)
    unplaced = {pod.slot: pod for pod in job.pods if pod.state in reusable}
    requests = {role.name: role.shape.requests for role in job.gang.roles}
    for placement in placements:
        if (pod := unplaced.get((placement.role, placement.index))) is None:
            pod = PodRecord(0, job.id, job.attempt, placement.role, placement.index, state, ())
            job.pods.append(pod)
        pod.state, pod.attempt, pod.placed_at = state, job.attempt, at.now
        pod.node, pod.node_type, pod.requests = placement.node, node_types[placement.node], requests[pod.role]


def drop_hold(job: JobRecord) -> None:
    for pod in [pod for pod in job.pods if pod.state is PodState.HELD]:
        lifecycle.unplace(pod)


def evict(job: JobRecord, victims: Iterable[Victim], asker: JobRecord, at: Moment, until: float) -> None:
    """Mark the victims. They stay in their gang until Kubernetes accepts their eviction."""
    members = {pod.slot: pod for pod in job.members}
    for victim in victims:
        pod = members[victim.role, victim.index]
        message = f"evicted for {asker.namespace}/{asker.name} on the ground {victim.ground}"
        lifecycle.stop_pod(job, pod, Reason.EVICTED, message, Stop.EVICT)
        if pod.stop is Stop.EVICT:
            pod.ground, pod.evict_until = victim.ground, until
            pod.for_job_id, pod.for_namespace, pod.for_job = asker.id, asker.namespace, asker.name
        else:
            job.reason, job.message = Reason.EVICTED, message


def stop_accepted(job: JobRecord, pod: PodRecord, at: Moment) -> None:
    """Kubernetes has begun to remove a pod that we wanted gone."""
    if pod.may_stay:
        pod.evicted_at = at.now
        if not job.finished and pod.attempt == job.attempt:
            job.reason, job.message = pod.reason, pod.message
            lifecycle.announce(job, at, "evicted", message=f"pod {pod.name} was {pod.message}")
    pod.stop_sent = True


def spare(pod: PodRecord, at: Moment, *, protected: bool) -> None:
    """Give up an eviction. If others of its gang are gone by now, the gang goes to repair."""
    pod.stop = pod.ground = pod.evict_until = pod.for_job_id = pod.for_namespace = pod.for_job = None
    pod.reason = pod.message = ""
    if protected:
        pod.protected_until = at.now + _PROTECTED_SECONDS


def lose(job: JobRecord, pod: PodRecord, at: Moment, cause: str, how: Stop = Stop.DELETE) -> None:
    """The pod is no use any more, through no fault of its own. It spends no retry."""
    if pod.is_present:
        message = f"pod {pod.name} was lost: {cause}"
        lifecycle.member_lost(job, pod, at, Reason.POD_LOST, message)
        lifecycle.stop_pod(job, pod, Reason.POD_LOST, message, how)
        pod.lost = pod.is_leaving
    elif how is Stop.FORCE and pod.is_leaving and pod.stop is not Stop.FORCE:
        pod.stop, pod.stop_sent = how, False


def refused(pod: PodRecord, at: Moment, message: str) -> None:
    """Kubernetes will never create it. Its row stays to say why, unless an earlier try is in doubt."""
    if pod.doubt_until is None:
        pod.state, pod.finished_at, pod.reason, pod.message = (
            PodState.FAILED,
            at.now,
            Reason.POD_REFUSED,
            message,
        )


def arrived(pod: PodRecord, uid: str) -> None:
    """The pod exists on its node."""
    if pod.state is PodState.PLACED:
        pod.state, pod.uid, pod.doubt_until = PodState.STARTING, uid, None
        if pod.stop is None:
            pod.reason = pod.message = ""


def observe(job: JobRecord, pod: PodRecord, seen: Sighting, at: Moment) -> None:
    """Apply a sighting of a pod that the plan has placed."""
    if pod.finished_at is not None or pod.uid not in (None, seen.uid) or not (seen.node or seen.ended):
        return
    arrived(pod, seen.uid)
    if pod.started_at is None and seen.started_at is not None:
        pod.started_at = by_our_clock(seen.started_at, at, pod.placed_at)
    if seen.deleting or (seen.gone and seen.phase in (Phase.PENDING, Phase.RUNNING)):
        if pod.stop is None:
            lose(job, pod, at, "someone else deleted it")
        if pod.stop is not Stop.FORCE:
            stop_accepted(job, pod, at)
        if seen.ended:
            _close(pod, PodState.FAILED if pod.lost else PodState.CANCELLED, seen, at)
    elif seen.ended:
        _end(job, pod, seen, at)
    elif seen.phase is Phase.RUNNING:
        pod.state, pod.started_at = PodState.RUNNING, pod.started_at or at.now
    if pod.is_member:
        pod.reason, pod.message = seen.reason, seen.message


def _end(job: JobRecord, pod: PodRecord, seen: Sighting, at: Moment) -> None:
    """The pod ended by itself. That counts for its job unless the job had already let it go."""
    counts = pod.is_present
    succeeded = seen.phase is Phase.SUCCEEDED
    # A pod may well fail when its peers are evicted, and its own eviction was only a moment away.
    counts &= succeeded or not (pod.may_stay and job.reason == Reason.EVICTED)
    _close(pod, PodState.SUCCEEDED if succeeded else PodState.FAILED, seen, at)
    pod.reason, pod.message = seen.reason, seen.message
    detail = ": ".join(filter(None, (seen.reason, seen.message)))
    if not counts:
        return
    if succeeded:
        lifecycle.pod_ran(job, at, pod.slot)
    elif seen.disrupted:
        lifecycle.member_lost(job, pod, at, Reason.POD_LOST, f"pod {pod.name} was lost: {detail}")
    else:
        lifecycle.pod_failed(job, pod, at, failure_text(pod, detail))


def failure_text(pod: PodRecord, detail: str) -> str:
    code = "" if pod.exit_code is None else f" with exit code {pod.exit_code}"
    return f"pod {pod.name} failed{code}" + (f" ({detail})" if detail else "")


def _close(pod: PodRecord, state: PodState, seen: Sighting, at: Moment) -> None:
    pod.state, pod.exit_code = state, seen.exit_code
    pod.finished_at = by_our_clock(seen.finished_at or at.now, at, pod.started_at or pod.placed_at)


def by_our_clock(reported: float, at: Moment, earliest: float | None = None) -> float:
    """Kubernetes reports whole seconds by its own clocks. Ours is used unless the report is clearly older."""
    return at.now if reported > at.now - _CLOCK_SLACK_SECONDS else max(reported, earliest or reported)
