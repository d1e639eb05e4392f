"""The pool's windows, and the nodes that they leave open to a unit."""

from collections.abc import Iterable
from math import inf

import numpy as np

from phalanx.engine.state.accounts import Account
from phalanx.engine.state.journal import Memo
from phalanx.engine.state.nodes import Nodes
from phalanx.engine.state.room import Mask
from phalanx.model.scheduling.windows import Window

_TOLERANCE_SECONDS = 1e-6


def closes_at(window: Window, seconds: float, preemptible: bool, lead_seconds: float) -> float:
    """From then until its end, another queue's unit that may run so long does not start on its nodes."""
    if seconds < inf:
        return window.start - seconds + _TOLERANCE_SECONDS
    return window.start - lead_seconds if preemptible else -inf


class Windows:
    def __init__(self, nodes: Nodes) -> None:
        self.all: tuple[Window, ...] = ()
        self._nodes = nodes
        self._masks = Memo[Window, Mask](nodes.outline_changes)

    def nodes_of(self, windows: Iterable[Window]) -> Mask:
        known, labels = self._masks.current(), self._nodes.labels
        found = np.zeros(self._nodes.width, np.bool_)
        for window in windows:
            if window not in known:
                known[window], wanted = np.zeros_like(found), dict(window.node_selector).items()
                known[window][: len(labels)] = [wanted <= of_node.items() for of_node in labels]
            found |= known[window]
        return found

    def against(self, leaf: Account, now: float) -> list[Window]:
        """Those that have not ended, and are not for this queue."""
        path = [queue.name for queue in leaf.path]
        return [window for window in self.all if now < window.end and not window.is_for(path)]

    def held_by(self, leaf: Account, now: float) -> list[Window]:
        """Those that have begun for this queue."""
        path = [queue.name for queue in leaf.path]
        return [window for window in self.all if window.start <= now < window.end and window.is_for(path)]
