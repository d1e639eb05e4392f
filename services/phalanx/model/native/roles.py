"""Makes a gang of native pods, which come one by one and need not be alike.

The pods of a task that are alike share a role. The first such role has the task's name, and further ones
are "task/2" and on.
"""

from collections import Counter, defaultdict
from collections.abc import Iterable, Mapping
from dataclasses import replace
from itertools import count

from phalanx.model.jobs.gangs import Role
from phalanx.model.jobs.slots import Slot
from phalanx.model.life.records import JobRecord, PodRecord


def task_of(role_name: str) -> str:
    return role_name.partition("/")[0]


def has_slot(pod: PodRecord) -> bool:
    return pod.is_present or pod.is_unplaced


class Roles:
    """The roles of one job, during one change."""

    def __init__(self, job: JobRecord) -> None:
        self._job = job
        self._kinds = {
            role.name: replace(role, name=task_of(role.name), replicas=1, min_available=0)
            for role in job.gang.roles
        }
        self._names = {kind: name for name, kind in self._kinds.items()}
        self._names_by_identity: dict[int, str] = {}
        self._replicas = Counter({role.name: role.replicas for role in job.gang.roles})
        self._taken = {*job.done, *(pod.slot for pod in job.pods if has_slot(pod))}
        self._next_index: Counter[str] = Counter()

    def name_of(self, kind: Role) -> str:
        # Hashing a role walks all its fields, and most pods of a job share one object.
        if (name := self._names_by_identity.get(id(kind))) is None:
            if (name := self._names.get(kind)) is None:
                names = (kind.name if number == 1 else f"{kind.name}/{number}" for number in count(1))
                name = self._names[kind] = next(each for each in names if each not in self._kinds)
                self._kinds[name] = kind
            self._names_by_identity[id(kind)] = name
        return name

    def claim(self, kind: Role) -> Slot:
        """The lowest free index, so that a replacement takes the place of the pod that was lost."""
        name = self.name_of(kind)
        index = next(each for each in count(self._next_index[name]) if (name, each) not in self._taken)
        self._next_index[name] = index + 1
        self._replicas[name] = max(self._replicas[name], index + 1)
        return name, index

    def recast(self, kinds: Iterable[tuple[PodRecord, Role]]) -> None:
        """Move the pods whose labels or shape have changed. The roles that they leave close ranks."""
        moving = [(pod, kind) for pod, kind in kinds if self.name_of(kind) != pod.role]
        if not moving:
            return
        self._taken -= {pod.slot for pod, _ in moving}
        self._replicas.subtract(pod.role for pod, _ in moving)
        for name, index in self._job.done:
            self._replicas[name] = max(self._replicas[name], index + 1)
        moving += [
            (pod, self._kinds[pod.role])
            for pod in self._job.pods
            if has_slot(pod) and pod.slot in self._taken and pod.index >= self._replicas[pod.role]
        ]
        self._taken -= {pod.slot for pod, _ in moving}
        for pod, kind in moving:
            (pod.role, pod.index), pod.requests = self.claim(kind), kind.shape.requests

    def listed(self, task_minimums: Mapping[str, int]) -> tuple[Role, ...]:
        """A role stays while it has a pod or a success, and a task always keeps one.

        All stay while a gang that runs lacks pods, so that the engine knows what room to keep.
        """
        job = self._job
        rows = [pod for pod in job.pods if pod.finished_at is None]
        used = {pod.role for pod in rows} | job.done.counts().keys()
        by_task: defaultdict[str, list[str]] = defaultdict(list)
        for name, kind in self._kinds.items():
            by_task[kind.name].append(name)
        placed = Counter(job.done.union(pod.slot for pod in rows if pod.is_present).counts())
        waiting = Counter(pod.role for pod in rows if pod.is_unplaced and not pod.reason)
        have = Counter(task_of(name) for name, _ in job.done.union(pod.slot for pod in rows if has_slot(pod)))
        is_short = have.total() < job.gang.min_available or Counter(task_minimums) - have
        if is_short and job.present:
            used |= self._kinds.keys()
        spare = self._replicas - placed - waiting
        roles: list[Role] = []
        for task, names in by_task.items():
            kept = [name for name in names if name in used] or names[-1:]
            least = _shared_out(task_minimums.get(task, 0), kept, (placed, waiting, spare))
            roles += [
                replace(
                    self._kinds[name], name=name, replicas=self._replicas[name], min_available=least[name]
                )
                for name in kept
            ]
        return tuple(roles)


def _shared_out(wanted: int, names: list[str], supplies: Iterable[Counter[str]]) -> Counter[str]:
    """A task's minimum falls on the roles that can meet it, first on those that do so already."""
    shares: Counter[str] = Counter()
    for supply in supplies:
        for name in names:
            share = min(wanted, supply[name])
            shares[name] += share
            wanted -= share
    shares[names[0]] += wanted
    return shares
