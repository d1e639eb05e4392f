"""The job state machine. Only `enter` sets a job's state.

A service changes a job's pods or calls one of the transitions here, and `settling` then derives the rest:

    pending -> starting -> running -> succeeded | failed      any unfinished state -> cancelled
       ^----------+-----------+       (retry, eviction, full quota, failed repair)
"""

from collections.abc import Iterable
from datetime import UTC, datetime

from phalanx.model.jobs.commands import Rejection
from phalanx.model.jobs.conditions import is_for_each_task
from phalanx.model.jobs.slots import NO_SLOTS, Slot
from phalanx.model.life import rules
from phalanx.model.life.records import (
    Event,
    JobRecord,
    JobState,
    Moment,
    PodRecord,
    PodState,
    Reason,
    Stop,
)
from phalanx.model.life.timers import backoff_seconds

_DRAIN_MARGIN_SECONDS = 30
QUEUED = Reason.QUEUED, "waits for the scheduler"


def announce(job: JobRecord, at: Moment, kind: str, request_id: str = "", message: str | None = None) -> None:
    job.seq += 1
    text = job.message if message is None else message
    identity = job.id, job.namespace, job.name, job.run_id
    index = None if job.array_id is None else job.array_index
    job.events.append(
        Event(kind, at.now, *identity, job.seq, job.attempt, job.state, job.reason, text, request_id, index)
    )


def refuse_wish(job: JobRecord, reason: str, cause: str) -> None:
    if wish := job.wish:
        why = Rejection(
            reason, f"update.timeLimitSeconds: {cause}", wish.request_id, job.namespace, job.name, job.run_id
        )
        job.refusals.append((wish.source, why))
        job.wish = None


def accept(job: JobRecord, at: Moment, request_id: str = "") -> None:
    job.reason, job.message = blocker(job) or QUEUED
    announce(job, at, "accepted", request_id)


def finish(job: JobRecord, at: Moment, state: JobState, reason: str, message: str) -> None:
    """End the job for good, and stop whatever it still runs."""
    how = Stop.HALT if state is JobState.FAILED else Stop.DELETE
    _stop_all(job, reason, f"stopped because its job {'was ' * (state is JobState.CANCELLED)}{state}", how)
    job.finished_at = at.now
    job.not_before = job.draining_until = job.broken_since = None
    job.resting = frozenset()
    if not job.gang.native:
        job.cleanup_at = at.now + (at.failed_pod_seconds if state is JobState.FAILED else at.pod_seconds)
    enter(job, at, state, reason, message)


def requeue(job: JobRecord, at: Moment, reason: str, message: str, *, backoff: bool = False) -> None:
    """Stop all its pods and return it to its place in the queue."""
    _stop_all(
        job, reason, message, Stop.HALT if reason in (Reason.RETRYING, Reason.TIME_LIMIT) else Stop.DELETE
    )
    begin_attempt(job, at)
    if reason != Reason.POD_FAILED or job.gang.native:
        # Pods that fail and are replaced do not turn the time limit's clock back.
        job.started_at = None
    job.broken_since = None
    job.resting = frozenset()
    if backoff:
        job.setbacks += 1
        job.not_before = at.now + backoff_seconds(job.setbacks, at)
    enter(job, at, JobState.PENDING, reason, message, "requeued")


def begin_attempt(job: JobRecord, at: Moment) -> None:
    """Pods that succeeded stay done, unless the gang can only run whole."""
    if any(pod.attempt == job.attempt and pod.state is not PodState.WAITING for pod in job.pods):
        job.attempt += 1
    if job.restarts_whole:
        job.done, job.succeeded = NO_SLOTS, 0
    job.draining_until = stopped_by(job, at)


def stopped_by(job: JobRecord, at: Moment) -> float:
    """When pods that are stopped now should have gone."""
    return at.now + max((role.grace_seconds for role in job.gang.roles), default=0) + _DRAIN_MARGIN_SECONDS


def pod_ran(job: JobRecord, at: Moment, slot: Slot) -> None:
    """A member succeeded. Adoption looks at all of a native job's pods, and then calls `note_run` once."""
    job.done = job.done.union([slot])
    job.succeeded += 1
    if not job.gang.native:
        note_run(job, at)


def note_run(job: JobRecord, at: Moment) -> None:
    """A gang whose pods end before all were seen running has run all the same."""
    if job.state is JobState.STARTING:
        running = [pod for pod in job.members if pod.state is PodState.RUNNING]
        if makes_minimum(job, running) or is_complete(job):
            enter(job, at, JobState.RUNNING, "", "")


def stop_pod(job: JobRecord, pod: PodRecord, reason: str, message: str, how: Stop = Stop.DELETE) -> None:
    """A pod that Kubernetes cannot have heard of is simply taken out of the plan."""
    if pod.state is PodState.HELD or (pod.state is PodState.PLACED and pod.doubt_until is None):
        unplace(pod)
    elif pod.is_member or pod.may_stay:
        if how is Stop.HALT and not _may_hold_evidence(job, pod):
            how = Stop.DELETE
        pod.stop, pod.reason, pod.message = how, reason, message
    pod.kept = False


def _may_hold_evidence(job: JobRecord, pod: PodRecord) -> bool:
    """Its kubelet has reported on it. A native pod is its controller's to keep."""
    reported = pod.state is PodState.RUNNING or (pod.state is PodState.STARTING and bool(pod.reason))
    return reported and not job.gang.native


def _stop_all(job: JobRecord, reason: str, message: str, how: Stop) -> None:
    job.suspect_until, job.suspicion = None, ""
    refuse_wish(job, "Conflict", f"{job.key} stopped before its scheduler could judge this")
    if job.is_warned:
        # A halt may take as long as the warning. A deletion takes only the pod's own grace period.
        for pod in job.pods:
            if pod.stop is Stop.HALT and pod.is_leaving and reason != Reason.TIME_LIMIT:
                pod.stop, pod.stop_sent = Stop.DELETE, False
        job.is_warned = False
    for pod in job.all_pods:
        stop_pod(job, pod, reason, message, how)


def unplace(pod: PodRecord) -> None:
    """A native pod waits again. The row of one that we never created is dropped when the job settles."""
    pod.state, pod.reason, pod.message, pod.lost = PodState.WAITING, "", "", False
    pod.kept, pod.devices = False, ()
    pod.node = pod.placed_at = pod.stop = pod.busy_until = pod.doubt_until = None


def makes_minimum(job: JobRecord, pods: Iterable[PodRecord]) -> bool:
    """With those that are done, and the steady ones."""
    have = job.done.union(job.unread, (pod.slot for pod in pods)).counts()
    return sum(have.values()) >= job.gang.min_available and all(
        have.get(role.name, 0) >= role.min_available for role in job.gang.roles
    )


def success_text(job: JobRecord) -> str:
    return f"{job.succeeded} of {job.gang.replicas} pods succeeded"


def is_complete(job: JobRecord) -> bool:
    """A native job's end is its controller's to decide."""
    return bool(job.done) and not job.gang.native and rules.is_complete(job.gang, job.done)


def blocker(job: JobRecord) -> tuple[str, str] | None:
    if job.held:
        return Reason.HELD, "is on hold until a release command"
    return awaited(job) or job.obstacle


def awaited(job: JobRecord) -> tuple[str, str] | None:
    """The other jobs or the time that it waits for. A backoff comes of a setback, and is not among these."""
    if job.waiting_for and (
        left := [each for each in job.waiting_for if not (job.tasks and is_for_each_task(each))]
    ):
        goal = "" if any(" " in each for each in left) else " to succeed"
        return Reason.DEPENDENCY, f"waits for {len(left)} of its dependencies{goal}: {', '.join(left[:10])}"
    if job.not_before is not None and not (job.setbacks or job.resting):
        return (
            Reason.NOT_BEFORE,
            f"starts no sooner than {datetime.fromtimestamp(job.not_before, UTC):%F %T} UTC",
        )
    return None


def enter(job: JobRecord, at: Moment, state: JobState, reason: str, message: str, kind: str = "") -> None:
    job.state, job.reason, job.message = state, reason, message
    announce(job, at, kind or state.value)
