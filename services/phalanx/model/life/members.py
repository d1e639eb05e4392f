"""What happens to a job's pods: the plan places and evicts them, and the cluster reports on them.

A pod's state only moves forward, so a repeated or late report changes nothing.
"""

from collections.abc import Iterable, Mapping

from phalanx.model.clusters import cluster_of, name_of
from phalanx.model.life import failures, lifecycle, restarts
from phalanx.model.life.blame import blame_for, was_deleted
from phalanx.model.life.records import Blame, JobRecord, Moment, Outcome, PodRecord, PodState, Reason, Stop
from phalanx.model.life.sightings import Phase, Sighting
from phalanx.model.pods.resources import is_device
from phalanx.model.scheduling.plans import Placement, Victim

_PROTECTED_SECONDS = 300
_CLOCK_SLACK_SECONDS = 2
_HALTED = "DeadlineExceeded"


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
    kept = job.is_paused and state is PodState.PLACED
    for placement in placements:
        if (pod := unplaced.get((placement.role, placement.index))) is None:
            pod = PodRecord(0, job.id, job.attempt, placement.role, placement.index, state, ())
            job.pods.append(pod)
        pod.state, pod.attempt, pod.placed_at, pod.kept = state, job.attempt, at.now, kept
        job.cluster = cluster_of(placement.node)
        pod.node, pod.node_type = name_of(placement.node), node_types[placement.node]
        pod.requests, pod.devices = placement.charged or requests[pod.role], placement.devices
    if job.cluster not in job.leftovers_in and not job.gang.native:
        job.leftovers_in += (job.cluster,)


def drop_hold(job: JobRecord) -> None:
    for pod in [pod for pod in job.pods if pod.state is PodState.HELD]:
        lifecycle.unplace(pod)


def evict(
    job: JobRecord, victims: Iterable[Victim], asker: JobRecord | str, at: Moment, until: float
) -> None:
    """Mark the victims, for a job or a window. They stay in their gang until Kubernetes accepts that."""
    known_as = (None, "", asker) if isinstance(asker, str) else (asker.id, asker.namespace, asker.name)
    whom = "/".join(filter(None, known_as[1:]))
    if job.suspect_until is not None or job.is_warned:
        # Its pods are stopping already, and how they do can no longer tell whose fault a failure was.
        lifecycle.requeue(job, at, Reason.EVICTED, f"evicted for {whom}")
        return
    members = {pod.slot: pod for pod in job.all_pods if pod.is_present}
    for victim in victims:
        pod = members[victim.role, victim.index]
        message = f"evicted for {whom} on the ground {victim.ground}"
        lifecycle.stop_pod(job, pod, Reason.EVICTED, message, Stop.EVICT)
        if pod.stop is Stop.EVICT:
            pod.ground, pod.evict_until = victim.ground, until
            pod.for_job_id, pod.for_namespace, pod.for_job = known_as
        else:
            job.reason, job.message = Reason.EVICTED, message


def stop_accepted(job: JobRecord, pod: PodRecord, at: Moment) -> None:
    """Kubernetes has begun to remove a pod that we wanted gone."""
    if pod.may_stay:
        pod.evicted_at = job.lost_at = at.now
        if not job.finished and pod.attempt == job.attempt:
            job.reason, job.message = pod.reason, pod.message
            lifecycle.announce(job, at, "evicted", message=f"pod {pod.name} was {pod.message}")
    elif pod.stop is Stop.HALT and not pod.stop_sent:
        pod.evict_until = lifecycle.stopped_by(job, at) + job.is_warned * (job.warn_seconds or 0)
    pod.stop_sent = True


def spare(job: JobRecord, pod: PodRecord, at: Moment, *, protected: bool) -> None:
    """Give up an eviction. If others of its gang are gone by now, the gang goes to repair."""
    pod.stop = pod.ground = pod.evict_until = pod.for_job_id = pod.for_namespace = pod.for_job = None
    pod.reason = pod.message = ""
    if protected:
        pod.protected_until = at.now + _PROTECTED_SECONDS
    is_over = not any(other.may_stay for other in job.pods)
    if is_over and job.restarts_whole and not lifecycle.makes_minimum(job, job.present):
        restarts.restart(job, at, "only some of its pods could be evicted")


def lose(job: JobRecord, pod: PodRecord, at: Moment, cause: str, blame: Blame = Blame.TAKEN) -> None:
    """The pod is no use any more, through no fault of its own. It spends no retry."""
    if pod.is_present:
        message = _loss_text(pod, cause)
        failures.member_lost(job, pod, at, Reason.POD_LOST, message)
        lifecycle.stop_pod(job, pod, Reason.POD_LOST, message)
        pod.lost = pod.is_leaving
        _note(job, pod, blame, detail=cause)
        failures.machine_failed(job, pod, at, blame, message)


def strand(job: JobRecord, pod: PodRecord, at: Moment, cause: str, *, node_exists: bool) -> None:
    """No kubelet will end the pod, which would keep its host name and its queue's room for ever.

    A native pod may still run behind a broken link, and its controller may rely on never having two. So it
    is left to terminate, and only no longer counted.
    """
    lose(job, pod, at, cause, Blame.CRASHED)
    if not pod.is_leaving or pod.stop is Stop.FORCE:
        return
    if not (job.gang.native and node_exists):
        pod.stop, pod.stop_sent = Stop.FORCE, False
    elif pod.stop_sent:
        pod.state, pod.finished_at = PodState.FAILED if pod.lost else PodState.CANCELLED, at.now


def refused(pod: PodRecord, at: Moment, message: str) -> None:
    """Kubernetes will never create it. Its row stays to say why, unless an earlier try is in doubt."""
    if pod.doubt_until is None:
        pod.state, pod.finished_at, pod.reason, pod.message = (
            PodState.FAILED,
            at.now,
            Reason.POD_REFUSED,
            message,
        )


def not_found(job: JobRecord, pod: PodRecord, at: Moment) -> None:
    """Its create or bind had no answer. It may have been made and deleted unseen, so our own row stays."""
    pod.doubt_until = None
    if pod.stop is not None and job.gang.native:
        lifecycle.unplace(pod)
    elif pod.stop is not None:
        pod.state, pod.finished_at, pod.kept = PodState.CANCELLED, at.now, False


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
    if was_deleted(seen):
        _follow_deletion(job, pod, seen, at)
    elif seen.ended:
        _end(job, pod, seen, at)
    elif seen.phase is Phase.RUNNING and pod.state is not PodState.RUNNING:
        pod.state, pod.started_at = PodState.RUNNING, pod.started_at or at.now
        if job.avoided:
            _note(job, pod, None)
    if pod.is_member:
        pod.reason, pod.message = seen.reason, seen.message


def _follow_deletion(job: JobRecord, pod: PodRecord, seen: Sighting, at: Moment) -> None:
    is_witness = job.suspect_until is not None and pod.kept and pod.stop is Stop.HALT
    if pod.stop is None or is_witness:
        lose(job, pod, at, "someone else deleted it", blame_for(job, pod, seen, at))
    if pod.stop is not Stop.FORCE:
        stop_accepted(job, pod, at)
    if seen.ended:
        _close(pod, PodState.FAILED if pod.lost else PodState.CANCELLED, seen, at)
        if pod.kept:
            restarts.keep_room_of(job, pod, at)


def _end(job: JobRecord, pod: PodRecord, seen: Sighting, at: Moment) -> None:
    """The pod ended without being deleted. That counts for its job unless the job had already let it go."""
    blame, counts = blame_for(job, pod, seen, at), pod.is_present
    if blame is Blame.PEER and pod.may_stay:
        counts = False
    if pod.stop is not None and seen.reason == _HALTED:
        _close(pod, PodState.CANCELLED, seen, at)
    else:
        _close(pod, PodState.SUCCEEDED if blame is Blame.NOBODY else PodState.FAILED, seen, at)
        pod.reason, pod.message = seen.reason, seen.message
    if pod.kept and blame in (Blame.NOBODY, Blame.JOB, Blame.PEER):
        restarts.keep_room_of(job, pod, at)
    elif counts:
        pod.kept = False
        _note(job, pod, blame, seen.image, seen.detail)
        _follow_blame(job, pod, blame, seen.detail, at)


def _follow_blame(job: JobRecord, pod: PodRecord, blame: Blame, detail: str, at: Moment) -> None:
    if blame is Blame.NOBODY:
        lifecycle.pod_ran(job, at, pod.slot)
    elif blame in (Blame.JOB, Blame.PEER):
        failures.pod_failed(job, pod, at, failure_text(pod, detail), blame)
    else:
        message = _loss_text(pod, detail)
        failures.member_lost(job, pod, at, Reason.POD_LOST, message)
        failures.machine_failed(job, pod, at, blame, message)


def _note(job: JobRecord, pod: PodRecord, blame: Blame | None, image: str = "", detail: str = "") -> None:
    if pod.node is not None:
        uses_devices = any(is_device(name) for name, _ in pod.requests)
        job.outcomes.append(Outcome(pod.node, pod.slot, blame, uses_devices, image, detail))


def failure_text(pod: PodRecord, detail: str) -> str:
    code = "" if pod.exit_code is None else f" with exit code {pod.exit_code}"
    return f"pod {pod.name} failed{code} on node {pod.node}" + (f" ({detail})" if detail else "")


def _loss_text(pod: PodRecord, cause: str) -> str:
    return f"pod {pod.name} was lost" + (f" on node {pod.node}" if pod.node else "") + f": {cause}"


def _close(pod: PodRecord, state: PodState, seen: Sighting, at: Moment) -> None:
    pod.state, pod.exit_code = state, seen.exit_code
    pod.finished_at = by_our_clock(seen.finished_at or at.now, at, pod.started_at or pod.placed_at)


def by_our_clock(reported: float, at: Moment, earliest: float | None = None) -> float:
    """Kubernetes reports whole seconds by its own clocks. Ours is used unless the report is clearly older."""
    return at.now if reported > at.now - _CLOCK_SLACK_SECONDS else max(reported, earliest or reported)
