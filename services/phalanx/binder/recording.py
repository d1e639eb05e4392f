"""Applies what came of an order to its job, which may have changed since the lease."""

from dataclasses import replace

from phalanx.binder.orders import Answer, Call, Order, Result
from phalanx.model.life import failures, lifecycle, members
from phalanx.model.life.records import JobRecord, JobState, Moment, PodRecord, PodState, Reason, Stop
from phalanx.model.life.timers import Work
from phalanx.model.pods.shapes import PodShape

_BIND_SECONDS = 600
"""How long a native pod keeps its room unbound. It is what kube-scheduler gives a provisioner."""


def record(job: JobRecord, order: Order, at: Moment) -> None:
    pods = {pod.id: pod for pod in job.pods}
    calls = [(pods[call.pod.id], call) for call in order.calls if call.pod.id in pods]
    # Every lease is closed before any refusal stops the gang, so that unsent pods are known to be so.
    current = [(pod, call) for pod, call in calls if _close_lease(job, pod, call, at)]
    for pod, call in current:
        if call.work is Work.START and pod.is_member:
            _follow_start(job, pod, call.answer, at)
    if order.vetting and job.hold_until is not None:
        _follow_vetting(job, order, at)


def _close_lease(job: JobRecord, pod: PodRecord, call: Call, at: Moment) -> bool:
    """Returns whether this is the answer to the pod's latest lease."""
    answer = call.answer
    if answer.result is Result.DONE and call.work in (Work.START, Work.LOOK):
        members.arrived(pod, answer.uid)
    elif answer.result is Result.DONE and call.pod.stop is pod.stop:
        members.stop_accepted(job, pod, at)
    elif answer.result is Result.REFUSED and pod.stop is call.pod.stop is Stop.HALT:
        pod.stop = Stop.DELETE
    if pod.leases != call.pod.leases:
        return False
    pod.busy_until = at.now + answer.retry_seconds if answer.retry_seconds else None
    if pod.state is PodState.PLACED:
        if call.work is Work.START and answer.result is not Result.UNKNOWN:
            pod.doubt_until = call.earlier_doubt
            if pod.stop is not None and pod.doubt_until is None:
                lifecycle.unplace(pod)
        elif call.work is Work.LOOK and answer.result is Result.ABSENT:
            members.not_found(job, pod, at)
    return True


def _follow_start(job: JobRecord, pod: PodRecord, answer: Answer, at: Moment) -> None:
    if answer.admitted is not None:
        _replan(job, pod, answer.admitted, at)
    elif pod.state is not PodState.PLACED:
        return
    elif answer.result is Result.ABSENT:
        members.lose(job, pod, at, answer.message)
    elif answer.result in (Result.REFUSED, Result.OVER_QUOTA):
        _refuse(job, pod, answer, at)
    elif answer.message and answer.result is Result.NOT_SENT and _is_overdue(job, pod, at):
        message = f"pod {pod.name} was not bound within {_BIND_SECONDS} s: {answer.message}"
        _give_up_room(job, pod, at, answer.reason, message)
    elif answer.message:
        pod.reason, pod.message = answer.reason, answer.message


def _is_overdue(job: JobRecord, pod: PodRecord, at: Moment) -> bool:
    """A job from Kafka has its start timeout instead."""
    return job.gang.native and (pod.placed_at or at.now) + _BIND_SECONDS <= at.now


def _follow_vetting(job: JobRecord, order: Order, at: Moment) -> None:
    for tried, answer in order.verdicts:
        pod = next((pod for pod in job.pods if pod.id == tried.id and pod.state is PodState.HELD), None)
        if pod is not None and answer.admitted is not None:
            _replan(job, pod, answer.admitted, at)
        elif pod is not None and answer.result in (Result.REFUSED, Result.OVER_QUOTA):
            _refuse(job, pod, answer, at)
            # The rest of the hold is of no use alone, and would only ask for the same victims again.
            for other in [other for other in job.pods if other.state is PodState.HELD]:
                _take_back(job, other, at, job.reason, job.message)
    job.vetted = len(order.verdicts) == len(order.vetting) and all(
        answer.result is Result.DONE for _, answer in order.verdicts
    )


def _refuse(job: JobRecord, pod: PodRecord, answer: Answer, at: Moment) -> None:
    over_quota = answer.result is Result.OVER_QUOTA
    reason = Reason.RESOURCE_QUOTA if over_quota else Reason.POD_REFUSED
    message = f"Kubernetes refused pod {pod.name}: {answer.message}"
    if job.gang.native:
        _take_back(job, pod, at, reason, message)
    elif over_quota:
        _give_up_room(job, pod, at, reason, message)
    else:
        members.refused(pod, at, answer.message)
        lifecycle.finish(job, at, JobState.FAILED, reason, message)


def _give_up_room(job: JobRecord, pod: PodRecord, at: Moment, reason: str, message: str) -> None:
    """The pod cannot start for now. A gang that cannot begin without it returns to its queue."""
    others = [other for other in job.members if other is not pod]
    if job.state is JobState.RUNNING or (others and lifecycle.makes_minimum(job, others)):
        _take_back(job, pod, at, reason, message)
    else:
        lifecycle.requeue(job, at, reason, message, backoff=True)


def _take_back(job: JobRecord, pod: PodRecord, at: Moment, reason: str, message: str) -> None:
    failures.member_lost(job, pod, at, reason, message)
    lifecycle.stop_pod(job, pod, reason, message)


def _replan(job: JobRecord, pod: PodRecord, admitted: PodShape, at: Moment) -> None:
    """Admission made the pod larger or pickier than we planned for, so its node may be the wrong one."""
    roles = tuple(replace(role, shape=admitted) if role.name == pod.role else role for role in job.gang.roles)
    job.gang = replace(job.gang, roles=roles)
    pod.requests = admitted.requests
    message = f"admission changed what pod {pod.name} asks for, so it is placed anew"
    if job.state is JobState.RUNNING:
        _take_back(job, pod, at, Reason.REPLANNED, message)
    else:
        lifecycle.requeue(job, at, Reason.REPLANNED, message)
