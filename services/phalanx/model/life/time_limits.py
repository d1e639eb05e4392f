"""The end of a job's time: the warning before it, and then a failure or a new place in the queue."""

from phalanx.model.life import lifecycle, restarts
from phalanx.model.life.records import JobRecord, JobState, Moment, Reason


def follow_time_limit(job: JobRecord, at: Moment) -> bool:
    """Returns whether its time is up. A warned job keeps its room until its pods end, or its limit does."""
    if job.warned_at > at.now and not job.is_warned:
        return False
    if job.deadline > at.now and not job.is_warned and job.present:
        text = f"its pods were told to stop {job.warn_seconds} s before its time limit"
        job.suspect_until, job.suspicion, job.is_warned = None, "", True
        restarts.stop_in_place(job, Reason.TIME_LIMIT, "stopped for its job's time limit")
        job.reason, job.message = Reason.TIME_LIMIT, text
        lifecycle.announce(job, at, "warned")
    if job.deadline <= at.now or not restarts.is_stopping(job):
        run_out(job, at)
    return True


def run_out(job: JobRecord, at: Moment) -> None:
    message = f"reached its time limit of {job.time_limit_seconds} s"
    if job.max_requeues is not None and job.requeues < job.max_requeues:
        job.requeues, job.queued_at = job.requeues + 1, at.now
        lifecycle.requeue(
            job, at, Reason.TIME_LIMIT, f"{message}; requeue {job.requeues} of {job.max_requeues}"
        )
    else:
        again = "" if job.max_requeues is None else f", after {job.requeues} requeues"
        lifecycle.finish(job, at, JobState.FAILED, Reason.TIME_LIMIT, message + again)
