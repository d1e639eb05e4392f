"""The units that were refused in a pass. A larger one with no more rights fares no better."""

from math import inf
from sys import intern

from phalanx.engine.fit import Unit
from phalanx.engine.state import State

_Refusal = tuple[int, int, int, float]
"""A priority, a number of pods, one pod's amounts, and the length up to which a unit keeps its chance."""


class Refusals:
    def __init__(self, state: State) -> None:
        self._whole_gangs = state.policy.preemption.whole_gangs
        self._refused: dict[str, list[_Refusal]] = {}

    def add(self, unit: Unit, longest: float = -inf) -> None:
        if unit.plain:
            kind, count = unit.plain
            refusal = unit.job.priority, count, kind.packed, longest
            self._refused.setdefault(self._peers(unit), []).append(refusal)

    def foretell(self, unit: Unit) -> float | None:
        """If the unit's refusal is certain: the length up to which a like unit keeps its chance."""
        if not (self._refused and unit.plain and (refusals := self._refused.get(self._peers(unit)))):
            return None
        kind, size = unit.plain
        guards = kind.guards
        own, rank, seconds = kind.packed | guards, unit.job.priority, unit.seconds
        for priority, count, packed, longest in refusals:
            # One subtraction compares all amounts: a smaller one of its own borrows the guard above it.
            if size >= count and (own - packed) & guards == guards and rank <= priority and seconds > longest:
                return longest
        return None

    def _peers(self, unit: Unit) -> str:
        """Equal for units with the same usable nodes, the same resources and the same kinds of rights."""
        bucket = unit.bucket
        if not bucket.peers:
            kind, gang = unit.asks[0].parts[0][0], unit.job.gang
            rights = bucket.standing.value, gang.preemptible, gang.may_preempt
            bucket.peers = intern(
                f"{bucket.queue} {kind.site_key} {[row for row, _ in kind.request]} {rights}"
            )
        lendable = self._whole_gangs or unit.surplus or unit.spec.fewest_pods == 1
        return bucket.peers if lendable else f"{bucket.peers} never a loan"
