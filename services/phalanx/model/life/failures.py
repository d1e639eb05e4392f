"""What a job does about a pod that failed or was lost, once `blame` has said whose fault that is."""

from phalanx.model.clusters import node_key
from phalanx.model.jobs.gangs import OnFailure
from phalanx.model.jobs.slots import NO_SLOTS
from phalanx.model.life import lifecycle, restarts
from phalanx.model.life.records import Blame, JobRecord, JobState, Moment, PodRecord, PodState, Reason
from phalanx.model.life.timers import backoff_seconds

_MOST_AVOIDED = 8
_ONE_CRASH_SECONDS = 60
"""Nodes that go down this close together count as one crash."""
_FORGIVEN_SECONDS = 6 * 3600
"""A job that has lost no pod for this long is not what crashes its nodes."""


def pod_failed(job: JobRecord, pod: PodRecord, at: Moment, message: str, blame: Blame = Blame.JOB) -> None:
    """Apply the role's `onFailure`. What follows a native pod's failure is up to its controller."""
    policy = OnFailure.REPLACE if job.gang.native else job.gang.role(pod.role).on_failure
    if blame is Blame.JOB:
        _avoid(job, pod.node)
    if policy is OnFailure.IGNORE:
        job.done = job.done.union([pod.slot])
        job.reason, job.message = Reason.POD_FAILED, message
    elif policy is OnFailure.REPLACE:
        member_lost(job, pod, at, Reason.POD_FAILED, message)
    elif blame is Blame.PEER:
        restarts.restart(job, at, f"{message}, after one of its peers was lost")
        restarts.keep_room_of(job, pod, at)
    elif at.blame_seconds and any(peer.uid and peer.node != pod.node for peer in job.members):
        _suspect(job, pod, at, message)
    else:
        _convict(job, at, message)


def _suspect(job: JobRecord, pod: PodRecord, at: Moment, message: str) -> None:
    """A peer's node may be down without our knowing yet. One that stops its pod when asked is not."""
    job.suspect_until, job.suspicion = at.now + at.blame_seconds, message
    job.reason, job.message = Reason.POD_FAILED, f"{message}; checking that its peers' nodes are alive"
    restarts.stop_in_place(job, Reason.POD_FAILED, f"stopped because pod {pod.name} failed")
    restarts.keep_room_of(job, pod, at)


def follow_suspicion(job: JobRecord, at: Moment) -> None:
    """The failure is the job's own once all peers have stopped, or their nodes have stayed Ready."""
    if job.suspect_until is not None and (job.suspect_until <= at.now or not restarts.is_stopping(job)):
        _convict(job, at, job.suspicion)


def _convict(job: JobRecord, at: Moment, message: str) -> None:
    if job.retries_used < job.retries:
        job.retries_used += 1
        job.done, job.succeeded = NO_SLOTS, 0
        message = f"{message}; retry {job.retries_used} of {job.retries}"
        lifecycle.requeue(job, at, Reason.RETRYING, message, backoff=True)
    else:
        lifecycle.finish(job, at, JobState.FAILED, Reason.POD_FAILED, message)


def machine_failed(job: JobRecord, pod: PodRecord, at: Moment, blame: Blame, message: str) -> None:
    """For a pod that `member_lost` has had, and that has left its gang. It spends no retry."""
    if blame in (Blame.REFUSED, Blame.CRASHED):
        _avoid(job, pod.node)
    never_met_its_peers = pod.uid is None or blame in (Blame.REFUSED, Blame.OVERTAKEN)
    if (
        job.gang.native
        or job.is_warned
        or (never_met_its_peers and pod.started_at is None and job.suspect_until is None)
    ):
        return
    _count_crash(job, pod, at, blame)
    job.lost_at = at.now
    if job.crashes > at.max_restarts:
        cause = f"{message}; its nodes have gone down under it {job.crashes} times in a row"
        lifecycle.finish(job, at, JobState.FAILED, Reason.RESTART_LIMIT, cause)
    elif job.suspect_until is not None or (job.restarts_whole and not job.gang.role(pod.role).auxiliary):
        restarts.restart(job, at, message)


def _count_crash(job: JobRecord, pod: PodRecord, at: Moment, blame: Blame) -> None:
    """Only a crash that breaks the gang counts: a large elastic job loses surplus pods all the time."""
    quiet_seconds = float("inf") if job.lost_at is None else at.now - job.lost_at
    if quiet_seconds > _FORGIVEN_SECONDS:
        job.crashes = 0
    is_new = quiet_seconds > _ONE_CRASH_SECONDS or (pod.placed_at or 0) >= (job.lost_at or 0)
    is_new |= not job.is_paused and lifecycle.makes_minimum(job, [*job.present, pod])
    if blame is Blame.CRASHED and is_new and not lifecycle.makes_minimum(job, job.present):
        job.crashes += 1


def member_lost(job: JobRecord, pod: PodRecord, at: Moment, reason: str, message: str) -> None:
    """One event stands for all losses until the next replacements may start.

    A native pod that was bound gets no rest from us: its controller paces the replacements.
    """
    job.reason, job.message = reason, message
    if job.not_before is None and not any(event.type == "podLost" for event in job.events):
        lifecycle.announce(job, at, "podLost")
    if pod.started_at is not None and at.now - pod.started_at > 2 * at.max_backoff_seconds:
        job.setbacks = 0
    if not job.gang.native or pod.state in (PodState.HELD, PodState.PLACED):
        _rest(job, pod, at)


def _rest(job: JobRecord, pod: PodRecord, at: Moment) -> None:
    """Its slot may start again at once the first time, and after a growing rest when losses repeat."""
    if job.not_before is None:
        job.not_before = at.now + min(backoff_seconds(job.setbacks, at), at.repair_seconds / 2)
        job.setbacks += 1
    job.resting |= {pod.slot}


def _avoid(job: JobRecord, node: str | None) -> None:
    if node is not None:
        key = node_key(job.cluster, node)
        job.avoided = (*(other for other in job.avoided if other != key), key)[-_MOST_AVOIDED:]
