"""Queues, and the tree that they form."""

from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field
from itertools import pairwise

from phalanx.model.errors import InvalidInput
from phalanx.model.pods.resources import Amount
from phalanx.model.scheduling.budgets import QueueBudget

DEFAULT_QUEUE = "default"
DEFAULT_POOL = "default"


@dataclass(frozen=True, slots=True)
class PerUser:
    max: Mapping[str, Amount] = field(default_factory=dict)
    max_running_jobs: int | None = None


@dataclass(frozen=True, slots=True)
class Queue:
    name: str
    parent: str | None = None
    weight: float = 1
    min: Mapping[str, Amount] | None = None
    """None when not given: a parent then has the sum of its children's. A zero still names its resource."""
    max: Mapping[str, Amount] = field(default_factory=dict)
    pool: str | None = None
    """Set on a top-level queue. None is the first pool."""
    reclaimable: bool = True
    """False keeps other queues from evicting its jobs on `guarantee` or `fairShare`."""
    per_user: PerUser | None = None
    budget: QueueBudget | None = None


class QueueTree:
    """A checked tree of queues, in which `default` always exists."""

    def __init__(self, queues: Iterable[Queue] = (), faults: Mapping[str, str] | None = None) -> None:
        self.faults = dict(faults or {})
        """By name: what is wrong with each queue that is defined, and had to be left out."""
        self.queues: dict[str, Queue] = {}
        for queue in queues:
            if queue.name in self.queues:
                raise _refusal(queue, "is defined twice")
            self.queues[queue.name] = queue
        self.queues.setdefault(DEFAULT_QUEUE, Queue(DEFAULT_QUEUE))
        self._paths = {name: self._climb(queue) for name, queue in self.queues.items()}
        self._children: dict[str | None, list[str]] = {}
        for queue in self.queues.values():
            self._children.setdefault(queue.parent, []).append(queue.name)
        self._mins: dict[str, Mapping[str, Amount]] = {}
        self._below: dict[str, Mapping[str, Amount]] = {}
        """The mins of its children together."""
        for name in sorted(self.queues, key=lambda name: len(self._paths[name])):
            self._count_in(self.queues[name], self._paths[name])

    def add(self, queue: Queue) -> None:
        """While the tree is being built, for a new name. If it raises `InvalidInput`, nothing has changed."""
        self._count_in(queue, path := self._climb(queue))
        self.queues[queue.name], self._paths[queue.name] = queue, path
        self._children.setdefault(queue.parent, []).append(queue.name)

    def __eq__(self, other: object) -> bool:
        return isinstance(other, QueueTree) and (self.queues, self.faults) == (other.queues, other.faults)

    def __contains__(self, name: str) -> bool:
        return name in self.queues

    def children(self, name: str | None) -> list[str]:
        """The queues right below this one, or the top-level queues for None."""
        return self._children.get(name, [])

    def is_leaf(self, name: str) -> bool:
        return name in self.queues and name not in self._children

    def why_no_leaf(self, name: str) -> str:
        if name in self.faults and name not in self.queues:
            return f'the queue "{name}" is not valid: {self.faults[name]}'
        return f'the queue "{name}" ' + ("has queues below it" if name in self.queues else "does not exist")

    def is_capped(self, name: str) -> bool:
        return name in self.queues and any(self.queues[each].max for each in self._paths[name])

    def path(self, name: str) -> tuple[str, ...]:
        """The queue, then its ancestors."""
        return self._paths[name]

    def min(self, name: str) -> Mapping[str, Amount]:
        return self._mins[name]

    def pool(self, name: str, first_pool: str) -> str:
        return self.queues[self._paths[name][-1]].pool or first_pool

    def _climb(self, queue: Queue) -> tuple[str, ...]:
        path = {queue.name: None}
        while (parent := queue.parent) is not None:
            if parent in path:
                raise _refusal(queue, f"is its own ancestor: {' > '.join([*path, parent])}")
            if parent not in self.queues:
                raise _refusal(queue, f'has the parent "{parent}", which is not a queue')
            path[parent] = None
            queue = self.queues[parent]
        return tuple(path)

    def _count_in(self, queue: Queue, path: tuple[str, ...]) -> None:
        """Adds its min to those of its ancestors."""
        mins, sums = {queue.name: self._checked_min(queue, {})}, {}
        for child, name in pairwise(path):
            if mins[child] == (was := self._mins.get(child, {})):
                break
            below = sums[name] = dict(self._below.get(name, {}))
            for resource, amount in mins[child].items():
                below[resource] = round(below.get(resource, 0) + amount - was.get(resource, 0), 3)
            mins[name] = self._checked_min(self.queues[name], below)
        self._mins |= mins
        self._below |= sums

    def _checked_min(self, queue: Queue, below: dict[str, Amount]) -> Mapping[str, Amount]:
        if not 0 < queue.weight < float("inf"):
            raise _refusal(queue, f"has the weight {queue.weight}; it must be above 0")
        if queue.parent is not None and queue.pool is not None:
            raise _refusal(queue, "has a parent, so it is in its parent's pool; remove `pool`")
        own = below if queue.min is None else queue.min
        for resource, amount in below.items():
            if amount > own.get(resource, amount):
                raise _refusal(queue, f"has a smaller min of {resource} than its children together")
        for resource, amount in (below | dict(own)).items():
            if amount > queue.max.get(resource, amount):
                whose = "its min" if resource in (queue.min or {}) else "its children's min"
                raise _refusal(queue, f"has a max of {resource} below {whose}")
        return own


def _refusal(queue: Queue, cause: str) -> InvalidInput:
    return InvalidInput("queues", f'queue "{queue.name}" {cause}')
