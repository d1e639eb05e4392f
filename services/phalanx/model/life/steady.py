"""A steady pod is a member that runs, with nothing to tell or wait for. A large job is read without them."""

from collections import defaultdict
from collections.abc import Collection

from phalanx.model.jobs.slots import Slots
from phalanx.model.life.records import JobRecord, PodRecord, PodState, Steady

_MANY_RUNNING = 200
_SAMPLES = 3


def is_steady(pod: PodRecord) -> bool:
    has_news = pod.stop is not None or pod.reason or pod.kept or pod.protected_until is not None
    return pod.state is PodState.RUNNING and not has_news


def list_steady(job: JobRecord) -> Steady | None:
    """For a job that has settled, and whose pods have their ids. Samples stay while they are steady."""
    if job.running < _MANY_RUNNING or job.gang.native:
        return None
    before = {pod_id for ids in job.steady.samples for pod_id in ids} if job.steady else ()
    by_role, others = defaultdict(list), []
    for pod in sorted(job.pods, key=lambda pod: (pod.id not in before, -pod.id)):
        if is_steady(pod):
            by_role[pod.role].append(pod)
        elif pod.finished_at is None:
            others.append(pod.id)
    if job.unread.counts().keys() - by_role.keys():
        return None
    slots = job.unread.union(
        *(Slots.of_role(role, [pod.index for pod in pods]) for role, pods in by_role.items())
    )
    samples = sorted(tuple(sorted(pod.id for pod in pods[:_SAMPLES])) for pods in by_role.values())
    return Steady(job.version, job.running, slots, tuple(samples), tuple(others))


def skim(job: JobRecord, named: Collection[int]) -> list[int] | None:
    """Leaves its steady pods unread, and returns the ids to read besides the named. None to read it whole.

    A change is about the named pods, so none of them may be all that is seen of a role's steady ones.
    """
    listed = job.steady
    if listed is None or (listed.version, listed.running) != (job.version, job.running):
        return None
    if any(all(each in named for each in ids) for ids in listed.samples):
        return None
    job.unread = listed.slots
    return [*listed.others, *(each for ids in listed.samples for each in ids)]
