"""What `cancel`, `hold`, `release` and `reprioritize` do to one job."""

from phalanx.config.settings import Settings
from phalanx.contract.guards import check_priority
from phalanx.contract.rejections import Refusal
from phalanx.model.errors import InvalidInput
from phalanx.model.jobs.commands import Cancel, Change, Hold, Reprioritize, Unhold
from phalanx.model.life import lifecycle, settling
from phalanx.model.life.records import JobRecord, JobState, Moment, Reason


def conflict(job: JobRecord, cause: str) -> InvalidInput:
    return InvalidInput("name", f"{job.key} {cause}", Refusal.CONFLICT)


def why_a_repeat(job: JobRecord, action: Change, settings: Settings) -> str | None:
    """Why the command changes nothing, if so. Raises for one that the job's state rules out."""
    match action:
        case Cancel():
            return f"the job has already ended as {job.state}" if job.finished else None
        case _ if job.finished:
            raise conflict(job, f"has already ended as {job.state}")
        case Reprioritize():
            check_priority(action.priority, job.queue, settings)
            return f"its priority is {job.priority} already" if action.priority == job.priority else None
        case Hold() if job.state is not JobState.PENDING and job.tasks is None:
            raise conflict(job, f"is {job.state}; only a pending job can be held")
        case Hold():
            return "the job is on hold already" if job.held else None
        case Unhold():
            return None if job.held else "the job is not on hold"
    return None


def change(job: JobRecord, action: Change, at: Moment, request_id: str | None) -> None:
    """With a request id, even an empty one, the job's events have the answer."""

    def answer(message: str) -> None:
        if request_id is not None:
            lifecycle.announce(job, at, "accepted", request_id, message)

    match action:
        case Cancel():
            answer("cancelling")
            lifecycle.finish(job, at, JobState.CANCELLED, Reason.CANCELLED, "cancelled by a command")
        case Reprioritize():
            answer(f"priority {job.priority} is now {action.priority}")
            job.priority = action.priority
            job.priority_override = action.priority if job.origin else None
        case Hold() | Unhold():
            # A job from this same batch has not settled, and would keep the reason that it came with.
            settling.settle(job, at)
            job.held = isinstance(action, Hold)
            settling.settle(job, at)
            answer("put on hold" if job.held else "released")
