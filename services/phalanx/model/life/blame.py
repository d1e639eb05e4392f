"""Whose fault it is that a pod ended. Only `Blame.JOB` spends a retry or fails a job."""

from phalanx.model.life.records import Blame, JobRecord, Moment, PodRecord, Reason
from phalanx.model.life.sightings import Phase, Sighting

_PEER_SECONDS = 600
"""How long a pod may take to notice that a peer is gone. It is NCCL's default time-out."""
_REJECTED = "Pod was rejected"
_PAST_A_LIMIT = " exceed"
"""A kubelet that evicts a pod for its own use of disk may forget when the pod started, but says this."""
_OVERTAKEN = ("OutOf", "NodeAffinity", "NodePorts", "NodeName", "TaintToleration")
_SHUT_DOWN = ("NodeShutdown", "Terminated", "Preempting")
_NODE_WENT_SILENT = ("DeletionByTaintManager", "DeletionByPodGC")
_CONTAINER_VANISHED = ("Unknown", "ContainerStatusUnknown", "NodeLost")


def blame_for(job: JobRecord, pod: PodRecord, seen: Sighting, at: Moment) -> Blame:
    """For a pod that ended, or is being deleted, although we did not stop it."""
    if (blame := _by_its_status(seen, pod)) is Blame.JOB and _follows_a_peer(job, pod, at):
        return Blame.PEER
    return blame


def _by_its_status(seen: Sighting, pod: PodRecord) -> Blame:
    if seen.reason.startswith(_OVERTAKEN):
        return Blame.OVERTAKEN
    if _was_refused(seen, pod):
        return Blame.REFUSED
    if _crashed(seen):
        return Blame.CRASHED
    if seen.disruption or seen.reason in _SHUT_DOWN or was_deleted(seen):
        return Blame.TAKEN
    return Blame.NOBODY if seen.phase is Phase.SUCCEEDED else Blame.JOB


def was_deleted(seen: Sighting) -> bool:
    return seen.deleting or (seen.gone and seen.phase in (Phase.PENDING, Phase.RUNNING))


def _was_refused(seen: Sighting, pod: PodRecord) -> bool:
    """The reasons are many, but they share the message. Older kubelets word these two otherwise."""
    has_run = seen.started_at or pod.started_at or _PAST_A_LIMIT in seen.message
    under_pressure = seen.reason == "Evicted" and not has_run
    return seen.message.startswith(_REJECTED) or seen.reason == "UnexpectedAdmissionError" or under_pressure


def _crashed(seen: Sighting) -> bool:
    """A pod that is evicted for passing a limit of its own is not marked as disrupted."""
    ran_out = seen.reason == "Evicted" and bool(seen.disruption)
    rebooted = seen.reason in _CONTAINER_VANISHED and not (seen.deleting or seen.disruption)
    return ran_out or rebooted or seen.disruption in _NODE_WENT_SILENT


def _follows_a_peer(job: JobRecord, pod: PodRecord, at: Moment) -> bool:
    """It ran beside a pod that was lately lost, or that is being evicted."""
    if pod.may_stay and job.reason == Reason.EVICTED:
        return True
    return job.lost_at is not None and (pod.placed_at or 0) < job.lost_at >= at.now - _PEER_SECONDS
