"""Restarts a gang whole, in its room.

Each member is stopped and marked `kept`. When it has gone, a kept row takes its place on its node. To the
engine all of these are members, so nobody else gets their room, and what the gang lacks is a repair. No kept
row becomes a pod until the old pods are gone and the gang is whole.
"""

from phalanx.model.life import lifecycle
from phalanx.model.life.records import JobRecord, JobState, Moment, PodRecord, PodState, Reason, Stop


def restart(job: JobRecord, at: Moment, message: str) -> None:
    was_restarting = job.is_paused and job.suspect_until is None
    job.suspect_until, job.suspicion = None, ""
    stop_in_place(job, Reason.RESTARTING, f"stopped because its gang restarts: {message}")
    if not job.is_paused:
        lifecycle.requeue(job, at, Reason.POD_LOST, message)
    elif not was_restarting:
        lifecycle.begin_attempt(job, at)
        lifecycle.enter(job, at, JobState.STARTING, Reason.RESTARTING, message, "restarting")


def stop_in_place(job: JobRecord, reason: str, message: str) -> None:
    for pod in job.all_pods:
        if pod.is_present and not pod.kept:
            keeps = pod.is_member
            if pod.state is not PodState.PLACED or pod.doubt_until is not None:
                lifecycle.stop_pod(job, pod, reason, message, Stop.HALT)
            pod.kept = keeps


def keep_room_of(job: JobRecord, ended: PodRecord, at: Moment) -> None:
    if ended.kept or job.is_paused:
        ended.kept = False
        row = PodRecord(0, job.id, job.attempt, ended.role, ended.index, PodState.PLACED, ended.requests)
        row.node, row.node_type, row.placed_at, row.kept = ended.node, ended.node_type, at.now, True
        row.devices = ended.devices
        job.pods.append(row)


def is_stopping(job: JobRecord) -> bool:
    return any(pod.kept and pod.is_leaving for pod in job.pods)


def follow_restart(job: JobRecord, at: Moment) -> None:
    """A pod that outstays its grace period keeps no room for its slot, which is then repaired."""
    leaving = [pod for pod in job.pods if pod.is_leaving]
    if leaving and at.now < (job.draining_until or 0):
        return
    for pod in leaving:
        pod.kept = False
    if lifecycle.makes_minimum(job, job.members):
        for pod in job.members:
            pod.kept, pod.attempt, pod.placed_at = False, job.attempt, at.now
