"""Derives a job's state from its pods and the time, at the end of every change."""

from phalanx.model.jobs.arrays import Tasks
from phalanx.model.jobs.gangs import OnFailure
from phalanx.model.life import failures, restarts, time_limits
from phalanx.model.life.lifecycle import (
    QUEUED,
    announce,
    blocker,
    enter,
    finish,
    is_complete,
    makes_minimum,
    requeue,
    stop_pod,
    success_text,
    unplace,
)
from phalanx.model.life.records import (
    ON_A_NODE,
    JobRecord,
    JobState,
    Moment,
    PodRecord,
    PodState,
    Reason,
    Stop,
)
from phalanx.model.life.rules import waits_for_its_old_pods
from phalanx.model.life.timers import next_due


def settle(job: JobRecord, at: Moment) -> None:
    if job.not_before is not None and job.not_before <= at.now:
        job.not_before, job.resting = None, frozenset()
    if job.tasks is not None:
        _settle_array(job, job.tasks)
        return
    for pod in job.pods:
        if pod.protected_until is not None and pod.protected_until <= at.now:
            pod.protected_until = None
        if pod.stop is Stop.HALT and pod.stop_sent and pod.is_leaving and (pod.evict_until or 0) <= at.now:
            pod.stop, pod.stop_sent = Stop.DELETE, False
    if job.unknown_since is not None and not any(_is_in_its_cluster(job, pod) for pod in job.pods):
        job.unknown_since = None
    if not job.finished and job.unknown_since is None:
        _advance(job, at)
    if job.draining_until is not None and (job.draining_until <= at.now or not _is_draining(job)):
        job.draining_until = None
    if not any(pod.state is PodState.HELD for pod in job.pods):
        job.hold_until, job.vetted = None, False
    _settle_blocked(job)
    if not job.gang.native:
        job.pods = [pod for pod in job.pods if pod.state is not PodState.WAITING]
    for pod in job.pods if job.finished else ():
        if pod.state is PodState.WAITING:
            pod.stop = Stop.DELETE
    job.running = len(job.unread) + sum(pod.state is PodState.RUNNING for pod in job.pods)
    job.live = not (job.finished or job.parked) or any(
        pod.state in ON_A_NODE or pod.is_unwanted for pod in job.pods
    )
    job.due_at = next_due(job, at)


def _is_in_its_cluster(job: JobRecord, pod: PodRecord) -> bool:
    return pod.finished_at is None and (job.gang.native or pod.state is not PodState.WAITING)


def _settle_array(array: JobRecord, tasks: Tasks) -> None:
    """Its scheduler does the rest, from the states of its tasks."""
    array.blocked, array.live, array.due_at = True, not tasks.are_over, array.not_before
    if not array.finished and (cause := blocker(array)):
        array.reason, array.message = cause


def _advance(job: JobRecord, at: Moment) -> None:
    if is_complete(job):
        _conclude(job, at)
        return
    if time_limits.follow_time_limit(job, at):
        return
    failures.follow_suspicion(job, at)
    if job.suspect_until is not None:
        return
    if job.is_paused:
        restarts.follow_restart(job, at)
    if job.state is JobState.PENDING and job.members:
        job.started_at = job.started_at or at.now
        enter(job, at, JobState.STARTING, "", "")
    _fail_slow_starters(job, at)
    if job.state in (JobState.STARTING, JobState.RUNNING):
        _follow_members(job, at)


def _is_draining(job: JobRecord) -> bool:
    running = sum(not pod.kept for pod in job.members)
    return waits_for_its_old_pods(job.gang, running, sum(pod.is_leaving for pod in job.pods))


def _conclude(job: JobRecord, at: Moment) -> None:
    """With `onFailure: ignore`, all its pods may be done although none succeeded."""
    if job.succeeded:
        finish(job, at, JobState.SUCCEEDED, Reason.COMPLETED, success_text(job))
    else:
        message = ": ".join(filter(None, (f"none of its {job.gang.replicas} pods succeeded", job.message)))
        finish(job, at, JobState.FAILED, Reason.POD_FAILED, message)


def _follow_members(job: JobRecord, at: Moment) -> None:
    present = job.present
    if not present:
        if _awaits_its_controller(job):
            job.broken_since = None
        elif job.reason:
            requeue(job, at, job.reason, job.message)
        else:
            enter(job, at, JobState.PENDING, Reason.QUEUED, "its other pods wait for room", "requeued")
    elif not makes_minimum(job, present):
        # A gang that is being evicted whole passes through here, and is not to be repaired.
        if job.broken_since is None and not any(pod.may_stay for pod in present):
            job.broken_since = at.now
            cause = f"{job.message}; " if job.message else ""
            count = len(present) + len(job.unread)
            job.reason, job.message = Reason.REPAIRING, f"{cause}below its minimum, with {count} pods"
            announce(job, at, "repairing")
    else:
        running = [pod for pod in present if pod.state is PodState.RUNNING]
        # A replacement that is only placed may be refused again and again, so it stops no clock.
        repaired = job.broken_since is not None and makes_minimum(job, running)
        job.broken_since = None if repaired else job.broken_since
        if not (job.resting or job.broken_since or any(pod.may_stay or pod.kept for pod in present)):
            job.reason = job.message = ""
        if repaired:
            announce(job, at, "repaired")
        if job.state is JobState.STARTING and running and makes_minimum(job, running):
            enter(job, at, JobState.RUNNING, "", "")
        if stuck := _most_troubled(job):
            job.reason, job.message = stuck.reason, _waiting_text(stuck)


def _most_troubled(job: JobRecord) -> PodRecord | None:
    """Of a job that runs, only a pod whose container keeps crashing is worth its message."""
    troubled = [
        pod
        for pod in job.members
        if pod.reason
        and (job.state is JobState.STARTING or (pod.state is PodState.RUNNING and not job.reason))
    ]
    return min(troubled, key=lambda pod: not pod.message, default=None)


def _awaits_its_controller(job: JobRecord) -> bool:
    """A native job with no pod to place has nothing to queue for: it is about to get one, or to end."""
    has_unplaced = any(pod.is_unplaced for pod in job.pods)
    return job.gang.native and not has_unplaced and job.reason != Reason.EVICTED


def _fail_slow_starters(job: JobRecord, at: Moment) -> None:
    if (timeout := job.start_timeout_seconds) is None:
        return
    late = [
        pod
        for pod in job.members
        if pod.state is not PodState.RUNNING
        and not pod.kept
        and (pod.placed_at or at.now) + timeout <= at.now
    ]
    for pod in sorted(late, key=lambda pod: (not pod.message, not pod.reason)):
        if not pod.is_member:
            continue
        message = f"not running after {timeout} s: {_waiting_text(pod)}"
        if job.state is JobState.RUNNING and job.gang.role(pod.role).on_failure is not OnFailure.FAIL_JOB:
            stop_pod(job, pod, Reason.START_TIMEOUT, message, Stop.HALT)
            failures.pod_failed(job, pod, at, message)
        else:
            finish(job, at, JobState.FAILED, Reason.START_TIMEOUT, message)


def _waiting_text(pod: PodRecord) -> str:
    state = "is running" if pod.state is PodState.RUNNING else "is waiting"
    return ": ".join(filter(None, (f"pod {pod.name} {state} on node {pod.node}", pod.reason, pod.message)))


def _settle_blocked(job: JobRecord) -> None:
    was_blocked, cause = job.blocked, blocker(job)
    job.parked = job.array_id is not None and job.state is JobState.PENDING and (job.parked or bool(cause))
    if job.state is not JobState.PENDING:
        job.blocked = job.finished
        return
    job.blocked = (
        job.parked or cause is not None or job.not_before is not None or job.draining_until is not None
    )
    if cause is not None:
        job.reason, job.message = cause
        for pod in [pod for pod in job.pods if pod.state is PodState.HELD]:
            unplace(pod)
        job.hold_until = None
    elif job.parked or (was_blocked and not job.blocked):
        job.reason, job.message = QUEUED
