"""Tells one run of a native gang from the next, since only the successes of this run count."""

from collections import Counter
from collections.abc import Iterator

from phalanx.model.life.records import JobRecord, Moment, Reason
from phalanx.model.life.sightings import Phase
from phalanx.model.native.groups import Members, NativePod, Obstacle
from phalanx.model.native.roles import Roles, task_of

SETTLING_SECONDS = 5
"""A controller that starts its gang over has made all its pods by then."""


def controllers_of(pods: Members) -> tuple[str, ...]:
    return tuple(sorted({pod.controller for pod in _staying(pods)} - {""}))


def note_controllers(job: JobRecord, pods: Members) -> None:
    if _staying(pods):
        job.controllers = controllers_of(pods)


def has_new_owner(job: JobRecord, pods: Members) -> bool:
    """The stages of an owner that stands for a group are one run, although each has its own controller."""
    staying = _staying(pods)
    is_next_stage = any(pod.implied and pod.implied.later for pod in staying)
    is_other = set(controllers_of(pods)).isdisjoint(job.controllers or ())
    return bool(job.controllers and staying) and is_other and not is_next_stage


def credit_successes(job: JobRecord, pods: Members, roles: Roles) -> None:
    """Pods that succeeded before we knew them count toward the minimum too."""
    credited = Counter(task_of(role) for role, _ in job.done)
    done = job.done
    for pod in _successes(pods):
        credited[pod.role.name] -= 1
        if credited[pod.role.name] < 0:
            done = done.union([roles.claim(pod.role)])
    job.succeeded += len(done) - len(job.done)
    job.done = done


def forfeit_successes(job: JobRecord, pods: Members, at: Moment) -> Obstacle | None:
    """For a gang that is about to start from nothing, with successes that its pods no longer vouch for.

    Such a pod was deleted to be run again, or only tidied away. It counts if nothing comes in its place.
    """
    if not job.done or job.present or not (staying := _staying(pods)):
        return None
    vouched, doubtful = Counter(pod.role.name for pod in _successes(pods)), []
    for slot in sorted(job.done):
        vouched[task_of(slot[0])] -= 1
        doubtful += [slot] * (vouched[task_of(slot[0])] < 0)
    lacking = job.gang.min_available - len(staying) - (len(job.done) - len(doubtful))
    tasks = Counter(pod.role.name for pod in staying)
    short = Counter[str]()
    for role in job.gang.roles:
        short[task_of(role.name)] += role.min_available
    short -= tasks + Counter(task_of(name) for name, _ in job.done.difference(doubtful))
    owed = set()
    for slot in doubtful:
        short[task_of(slot[0])] -= 1
        owed |= {slot} if short[task_of(slot[0])] >= 0 else set()
    needed = 0 if has_new_owner(job, pods) else max(len(owed), lacking)
    doubtful.sort(key=lambda slot: (slot not in owed, task_of(slot[0]) in tasks))
    job.done = job.done.difference(doubtful[needed:])
    job.succeeded = min(job.succeeded, len(job.done))
    if doubtful[:needed] and at.now < max(pod.created_at or 0 for pod in staying) + SETTLING_SECONDS:
        return Reason.RESTARTING, "waits a moment, in case its pods that had succeeded are made again too"
    return None


def too_early(job: JobRecord, pods: Members) -> dict[str, Obstacle]:
    """By UID: the pods of an owner that was made again, while those of its namesake are still members."""
    present = [member.pod for row in job.present if (member := pods.get(row.uid or ""))]
    earlier = {pod.controller_name: pod.controller for pod in present if pod.controller}
    return {
        uid: (Reason.RESTARTING, f"waits for the pods of the earlier {' '.join(pod.controller_name)} to stop")
        for uid, (pod, _) in pods.items()
        if earlier.get(pod.controller_name, pod.controller) != pod.controller
    }


def _staying(pods: Members) -> list[NativePod]:
    return [member.pod for member in pods.values() if member.is_live and not member.seen.deleting]


def _successes(pods: Members) -> Iterator[NativePod]:
    """Those that still exist, are of the same run as the pods that stay, and are not being run again."""
    ended = [member for member in pods.values() if member.seen.phase is Phase.SUCCEEDED]
    if not ended or not (staying := _staying(pods)):
        return
    controllers, again = controllers_of(pods), {_identity(pod) for pod in staying if pod.numbering}
    since = min(pod.created_at or float("inf") for pod in staying)
    names = {pod.controller_name for pod in staying if pod.controller}
    for pod, seen in ended:
        is_a_sibling = pod.implied and pod.controller_name not in names
        is_of_this_run = pod.controller in controllers or is_a_sibling or (seen.finished_at or 0) > since
        if is_of_this_run and not (seen.deleting or seen.gone or _identity(pod) in again):
            yield pod


def _identity(pod: NativePod) -> object:
    return pod.controller_name, pod.role.name, pod.numbering
