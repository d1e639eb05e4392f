"""What becomes of a job whose cluster is silent. Its timers stand still, and it keeps its state."""

from phalanx.model.life import lifecycle
from phalanx.model.life.records import JobRecord, Moment, PodState, Reason


def go_unknown(job: JobRecord, at: Moment) -> None:
    """A job of which the cluster cannot have a pod loses nothing, so it returns to its queue."""
    cause = f'the cluster "{job.cluster}" is silent'
    if not (job.finished or job.gang.native or any(pod.uid or pod.doubt_until for pod in job.pods)):
        lifecycle.requeue(job, at, Reason.CLUSTER_SILENT, f"{cause}, and had none of its pods yet")
    elif job.unknown_since is None:
        job.unknown_since = at.now
        if not job.finished:
            lifecycle.announce(job, at, "unknown", message=f"{cause}; what its pods do is unknown")


def find_again(job: JobRecord, at: Moment) -> None:
    """The silence counts toward no start timeout and no repair. It does toward the time limit."""
    job.unknown_since = None
    if job.finished:
        return
    job.broken_since = job.broken_since and at.now
    for pod in job.members:
        if pod.state is not PodState.RUNNING:
            pod.placed_at = at.now
    lifecycle.announce(job, at, "found", message=f'the cluster "{job.cluster}" reports again')


def fail_over(job: JobRecord, at: Moment) -> None:
    """It spends no retry."""
    silent = f'the cluster "{job.cluster}" has been silent for {job.gang.failover_seconds} s'
    lifecycle.requeue(job, at, Reason.CLUSTER_SILENT, f"{silent}, so it starts again in another")
    write_off(job, at)


def write_off(job: JobRecord, at: Moment) -> None:
    """The pods that it has stopped count no more. If their cluster returns, they are orphans there."""
    for pod in job.pods:
        if pod.stop is not None:
            pod.state, pod.finished_at = PodState.CANCELLED, at.now
