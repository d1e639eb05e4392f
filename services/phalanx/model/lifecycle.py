"""The job state machine. No other module sets a job's state.

A service changes a job's pods or calls one of the transitions here, and `settle` then derives the rest:

    pending -> starting -> running -> succeeded | failed      any unfinished state -> cancelled
       ^----------+-----------+       (retry, eviction, full quota, failed repair)
"""

from collections import Counter
from collections.abc import Iterable

from phalanx.model.jobs import OnFailure, Slot
from phalanx.model.records import (
    ON_A_NODE,
    Event,
    JobRecord,
    JobState,
    Moment,
    PodRecord,
    PodState,
    Reason,
    Stop,
)
from phalanx.model.timers import backoff_seconds, next_due

_DRAIN_MARGIN_SECONDS = 30
_QUEUED = Reason.QUEUED, "waits for the scheduler"


def announce(job: JobRecord, at: Moment, kind: str, request_id: str = "", message: str | None = None) -> None:
    job.seq += 1
    text = job.message if message is None else message
    identity = job.id, job.namespace, job.name, job.run_id
    job.events.append(
        Event(kind, at.now, *identity, job.seq, job.attempt, job.state, job.reason, text, request_id)
    )


def accept(job: JobRecord, at: Moment, request_id: str = "") -> None:
    job.reason, job.message = _blocker(job) or _QUEUED
    announce(job, at, "accepted", request_id)


def finish(job: JobRecord, at: Moment, state: JobState, reason: str, message: str) -> None:
    """End the job for good, and stop whatever it still runs."""
    stop_all(job, reason, f"stopped because its job {'was ' * (state is JobState.CANCELLED)}{state}")
    job.finished_at = at.now
    job.not_before = job.draining_until = job.broken_since = None
    job.resting = frozenset()
    if not job.gang.native:
        job.cleanup_at = at.now + (at.failed_pod_seconds if state is JobState.FAILED else at.pod_seconds)
    _enter(job, at, state, reason, message)


def requeue(job: JobRecord, at: Moment, reason: str, message: str, *, backoff: bool = False) -> None:
    """Stop all its pods and return it to its place in the queue. Pods that succeeded stay done."""
    stop_all(job, reason, message)
    if any(pod.attempt == job.attempt and pod.state is not PodState.WAITING for pod in job.pods):
        job.attempt += 1
    if reason != Reason.POD_FAILED or job.gang.native:
        # Pods that fail and are replaced do not turn the time limit's clock back.
        job.started_at = None
    job.broken_since = None
    job.resting = frozenset()
    if backoff:
        job.setbacks += 1
        job.not_before = at.now + backoff_seconds(job.setbacks, at)
    if not job.gang.native:
        job.draining_until = (
            at.now + max(role.grace_seconds for role in job.gang.roles) + _DRAIN_MARGIN_SECONDS
        )
    _enter(job, at, JobState.PENDING, reason, message, "requeued")


def pod_ran(job: JobRecord, at: Moment, slot: Slot) -> None:
    """A member succeeded. Adoption looks at all of a native job's pods, and then calls `note_run` once."""
    job.done |= {slot}
    job.succeeded += 1
    if not job.gang.native:
        note_run(job, at)


def note_run(job: JobRecord, at: Moment) -> None:
    """A gang whose pods end before all were seen running has run all the same."""
    if job.state is JobState.STARTING:
        running = [pod for pod in job.members if pod.state is PodState.RUNNING]
        if makes_minimum(job, running) or _is_complete(job):
            _enter(job, at, JobState.RUNNING, "", "")


def pod_failed(job: JobRecord, pod: PodRecord, at: Moment, message: str) -> None:
    """Apply the role's `onFailure`. What follows a native pod's failure is up to its controller."""
    policy = OnFailure.REPLACE if job.gang.native else job.gang.role(pod.role).on_failure
    if policy is OnFailure.IGNORE:
        job.done |= {pod.slot}
    elif policy is OnFailure.REPLACE:
        member_lost(job, pod, at, Reason.POD_FAILED, message)
    elif job.retries_used < job.retries:
        job.retries_used += 1
        job.done, job.succeeded = frozenset(), 0
        requeue(
            job, at, Reason.RETRYING, f"{message}; retry {job.retries_used} of {job.retries}", backoff=True
        )
    else:
        finish(job, at, JobState.FAILED, Reason.POD_FAILED, message)


def member_lost(job: JobRecord, pod: PodRecord, at: Moment, reason: str, message: str) -> None:
    """One event stands for all losses until the next replacements may start.

    A native pod that was bound gets no rest from us: its controller paces the replacements.
    """
    job.reason, job.message = reason, message
    if job.not_before is None and not any(event.type == "podLost" for event in job.events):
        announce(job, at, "podLost")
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


def stop_pod(job: JobRecord, pod: PodRecord, reason: str, message: str, how: Stop = Stop.DELETE) -> None:
    """A pod that Kubernetes cannot have heard of is simply taken out of the plan."""
    if pod.state is PodState.HELD or (pod.state is PodState.PLACED and pod.doubt_until is None):
        unplace(pod)
    elif pod.is_present:
        pod.stop, pod.reason, pod.message = how, reason, message


def stop_all(job: JobRecord, reason: str, message: str) -> None:
    for pod in job.pods:
        stop_pod(job, pod, reason, message)


def unplace(pod: PodRecord) -> None:
    """A native pod waits again. The row of one that we never created is dropped when the job settles."""
    pod.state, pod.reason, pod.message, pod.lost = PodState.WAITING, "", "", False
    pod.node = pod.placed_at = pod.stop = pod.busy_until = pod.doubt_until = None


def makes_minimum(job: JobRecord, pods: Iterable[PodRecord]) -> bool:
    slots = job.done.union(pod.slot for pod in pods)
    by_role = Counter(role for role, _ in slots)
    return len(slots) >= job.gang.min_available and all(
        by_role[role.name] >= role.min_available for role in job.gang.roles
    )


def success_text(job: JobRecord) -> str:
    return f"{job.succeeded} of {job.gang.replicas} pods succeeded"


def settle(job: JobRecord, at: Moment) -> None:
    """Bring the job's state in line with its pods and the time. Runs at the end of every change."""
    if job.not_before is not None and job.not_before <= at.now:
        job.not_before, job.resting = None, frozenset()
    for pod in job.pods:
        if pod.protected_until is not None and pod.protected_until <= at.now:
            pod.protected_until = None
    if not job.finished:
        _advance(job, at)
    if job.draining_until is not None and (
        job.draining_until <= at.now or not any(pod.is_leaving for pod in job.pods)
    ):
        job.draining_until = None
    if not any(pod.state is PodState.HELD for pod in job.pods):
        job.hold_until, job.vetted = None, False
    _settle_blocked(job)
    if not job.gang.native:
        job.pods = [pod for pod in job.pods if pod.state is not PodState.WAITING]
    job.running = sum(pod.state is PodState.RUNNING for pod in job.pods)
    job.live = not job.finished or any(pod.state in ON_A_NODE for pod in job.pods)
    job.due_at = next_due(job, at)


def _advance(job: JobRecord, at: Moment) -> None:
    if _is_complete(job):
        finish(job, at, JobState.SUCCEEDED, Reason.COMPLETED, success_text(job))
        return
    limit = job.time_limit_seconds
    if limit is not None and job.started_at is not None and job.started_at + limit <= at.now:
        finish(job, at, JobState.FAILED, Reason.TIME_LIMIT, f"reached its time limit of {limit} s")
        return
    if job.state is JobState.PENDING and job.members:
        job.started_at = job.started_at or at.now
        _enter(job, at, JobState.STARTING, "", "")
    _fail_slow_starters(job, at)
    if job.state in (JobState.STARTING, JobState.RUNNING):
        _follow_members(job, at)


def _follow_members(job: JobRecord, at: Moment) -> None:
    present = [pod for pod in job.pods if pod.is_present]
    if not present:
        if _awaits_its_controller(job):
            job.broken_since = None
        elif job.reason:
            requeue(job, at, job.reason, job.message)
        else:
            _enter(job, at, JobState.PENDING, Reason.QUEUED, "its other pods wait for room", "requeued")
    elif not makes_minimum(job, present):
        # A gang that is being evicted whole passes through here, and is not to be repaired.
        if job.broken_since is None and not any(pod.may_stay for pod in present):
            job.broken_since = at.now
            cause = f"{job.message}; " if job.message else ""
            job.reason, job.message = Reason.REPAIRING, f"{cause}below its minimum, with {len(present)} pods"
            announce(job, at, "repairing")
    else:
        running = [pod for pod in present if pod.state is PodState.RUNNING]
        # A replacement that is only placed may be refused again and again, so it stops no clock.
        repaired = job.broken_since is not None and makes_minimum(job, running)
        job.broken_since = None if repaired else job.broken_since
        if not (job.resting or job.broken_since or any(pod.may_stay for pod in present)):
            job.reason = job.message = ""
        if repaired:
            announce(job, at, "repaired")
        if job.state is JobState.STARTING and running and makes_minimum(job, running):
            _enter(job, at, JobState.RUNNING, "", "")
        elif job.state is JobState.STARTING and (stuck := next((p for p in present if p.reason), None)):
            job.reason, job.message = stuck.reason, _waiting_text(stuck)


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
        if pod.state is not PodState.RUNNING and (pod.placed_at or at.now) + timeout <= at.now
    ]
    for pod in sorted(late, key=lambda pod: not pod.reason):
        if not pod.is_member:
            continue
        message = f"not running after {timeout} s: {_waiting_text(pod)}"
        if job.state is JobState.RUNNING and job.gang.role(pod.role).on_failure is not OnFailure.FAIL_JOB:
            stop_pod(job, pod, Reason.START_TIMEOUT, message)
            pod_failed(job, pod, at, message)
        else:
            finish(job, at, JobState.FAILED, Reason.START_TIMEOUT, message)


def _waiting_text(pod: PodRecord) -> str:
    return ": ".join(filter(None, (f"pod {pod.name} is waiting", pod.reason, pod.message)))


def _is_complete(job: JobRecord) -> bool:
    if job.gang.native or not job.done:
        return False
    done: Counter[str] = Counter(role for role, _ in job.done)
    return all(role.auxiliary or done[role.name] >= role.replicas for role in job.gang.roles)


def _blocker(job: JobRecord) -> tuple[str, str] | None:
    if job.held:
        return Reason.HELD, "is on hold until a release command"
    if job.waiting_for:
        names = ", ".join(job.waiting_for[:10])
        return Reason.DEPENDENCY, f"waits for {len(job.waiting_for)} of its dependencies to succeed: {names}"
    return job.obstacle


def _settle_blocked(job: JobRecord) -> None:
    was_blocked, blocker = job.blocked, _blocker(job)
    if job.state is not JobState.PENDING:
        job.blocked = job.finished
        return
    job.blocked = blocker is not None or job.not_before is not None or job.draining_until is not None
    if blocker is not None:
        job.reason, job.message = blocker
        for pod in [pod for pod in job.pods if pod.state is PodState.HELD]:
            unplace(pod)
        job.hold_until = None
    elif was_blocked and not job.blocked:
        job.reason, job.message = _QUEUED


def _enter(job: JobRecord, at: Moment, state: JobState, reason: str, message: str, kind: str = "") -> None:
    job.state, job.reason, job.message = state, reason, message
    announce(job, at, kind or state.value)
