"""A window takes some nodes, for a time, for some queues or for maintenance."""

from collections.abc import Collection
from dataclasses import dataclass

from phalanx.model.pods.selectors import Labels


@dataclass(frozen=True, slots=True)
class Window:
    name: str
    node_selector: Labels
    start: float
    end: float
    queues: tuple[str, ...] = ()
    """A parent stands for all below it. Empty for maintenance."""

    def is_for(self, path: Collection[str]) -> bool:
        """`path` has a job's queue and those above it."""
        return any(name in path for name in self.queues)
