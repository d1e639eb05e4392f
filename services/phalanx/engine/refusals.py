"""The units that were refused in a pass. A larger one with no more rights fares no better."""

from math import inf

from phalanx.engine.demand import AMOUNT_BITS
from phalanx.engine.fit import Unit
from phalanx.engine.state import State

_Refusal = tuple[int, int, int, float]
"""A priority, a number of pods, one pod's amounts, and the length up to which a unit keeps its chance."""


class Refusals:
    def __init__(self, state: State) -> None:
        self._whole_gangs = state.policy.preemption.whole_gangs
        self._peers: dict[object, tuple[int, list[_Refusal]]] = {}
        """For each group of peers: the highest bit of each of their amounts, and their refusals."""

    def add(self, unit: Unit, longest: float = -inf) -> None:
        if unit.plain:
            kind, count = unit.asks[0].parts[0]
            if (group := self._group(unit)) not in self._peers:
                guards = sum(1 << (AMOUNT_BITS * (place + 1) - 1) for place in range(len(kind.request)))
                self._peers[group] = guards, []
            self._peers[group][1].append((unit.job.priority, count, kind.packed, longest))

    def foretell(self, unit: Unit) -> float | None:
        """If the unit's refusal is certain: the length up to which a like unit keeps its chance."""
        if not (self._peers and unit.plain and (peers := self._peers.get(self._group(unit)))):
            return None
        (guards, refusals), (kind, size) = peers, unit.asks[0].parts[0]
        own, rank, seconds = kind.packed | guards, unit.job.priority, unit.seconds
        for priority, count, packed, longest in refusals:
            # One subtraction compares all amounts: a smaller one of its own borrows the guard above it.
            if size >= count and rank <= priority and seconds > longest and (own - packed) & guards == guards:
                return longest
        return None

    def _group(self, unit: Unit) -> object:
        """Peers have the same usable nodes, the same resources and the same kinds of rights."""
        gang, standing = unit.job.gang, unit.bucket.key[2]
        lendable = self._whole_gangs or unit.surplus or unit.spec.fewest_pods == 1
        family = unit.asks[0].parts[0][0].family
        return unit.account, family, standing, gang.preemptible, gang.may_preempt, lendable
