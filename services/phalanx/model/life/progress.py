"""A stored job as the engine sees it."""

from phalanx.model.clusters import node_key
from phalanx.model.jobs.gangs import NOT_STARTED, Job, PlacedPod, Presence, Progress
from phalanx.model.jobs.slots import Slot, Slots
from phalanx.model.life.records import ON_A_NODE, JobRecord, PodRecord, PodState

EngineView = tuple[Job, Progress]


def engine_view(job: JobRecord) -> EngineView:
    """It stays the same while pods go from placed to running, so those steps conflict with no plan."""
    spec = Job(
        job.id,
        job.namespace,
        job.name,
        job.queue,
        job.priority,
        job.queued_at or job.submitted_at,
        job.gang,
        job.time_limit_seconds,
        job.owner,
    )
    if not (job.pods or job.done or job.blocked or job.started_at or job.avoided or job.gang.native):
        return spec, NOT_STARTED
    pods = tuple(
        PlacedPod(
            pod.role,
            pod.index,
            node_key(job.cluster, pod.node),
            pod.placed_at or 0,
            _presence(pod),
            pod.protected_until is not None,
            pod.devices,
        )
        for pod in job.pods
        if pod.node is not None and (pod.state in ON_A_NODE or pod.state is PodState.HELD)
    )
    # While all its pods are being evicted, a gang must not start anew beside them.
    being_evicted = any(pod.may_stay for pod in job.pods) and not job.members
    unknown = job.unknown_since is not None
    blocked = job.blocked or unknown or being_evicted or job.suspect_until is not None or job.is_warned
    return spec, Progress(
        pods,
        job.done,
        _absent(job),
        job.started_at,
        job.broken_since,
        job.hold_until,
        blocked,
        job.avoided,
        job.cluster,
        unknown,
        job.unread,
    )


def _presence(pod: PodRecord) -> Presence:
    if pod.state is PodState.HELD:
        return Presence.HELD
    return Presence.ACTIVE if pod.stop is None or pod.kept else Presence.LEAVING


def _absent(job: JobRecord) -> frozenset[Slot]:
    if not job.gang.native:
        return job.resting.union(pod.slot for pod in job.pods if pod.may_stay)
    existing = {
        pod.slot
        for pod in job.pods
        if pod.finished_at is None and pod.stop is None and not (pod.state is PodState.WAITING and pod.reason)
    }
    slots = Slots.of_spans((role.name, 0, role.replicas - 1) for role in job.gang.roles if role.replicas)
    return job.resting.union(slots.difference(job.done.union(existing)))
