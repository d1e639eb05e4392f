"""The units that were refused in a pass. A larger one with no more rights fares no better."""

from sys import intern
from typing import NamedTuple

from phalanx.engine.backfill.loans import may_borrow
from phalanx.engine.cycle.outcomes import Obstacle
from phalanx.engine.placement.shortness import short_resources
from phalanx.engine.placement.units import Unit
from phalanx.engine.state.state import State


class _Refusal(NamedTuple):
    priority: int
    pods: int
    packed: int
    """One pod's amounts."""
    obstacle: Obstacle
    longest: float
    """A unit that runs no longer than this keeps its chance."""


class Refusals:
    def __init__(self, state: State) -> None:
        self._state = state
        self._refused: dict[object, list[_Refusal]] = {}

    def add(self, unit: Unit, obstacle: Obstacle, longest: float) -> None:
        if uniform := unit.uniform:
            refusal = _Refusal(unit.job.priority, uniform.pods, uniform.shape.packed, obstacle, longest)
            self._refused.setdefault(self._peers(unit), []).append(refusal)

    def clear(self) -> None:
        self._refused.clear()

    def foretell(self, unit: Unit) -> Obstacle | None:
        """What the unit would meet, if that is certain."""
        if not (self._refused and unit.uniform and (refusals := self._refused.get(self._peers(unit)))):
            return None
        shape, size = unit.uniform
        guards = shape.guards
        own, rank, seconds = shape.packed | guards, unit.job.priority, unit.seconds
        for priority, pods, packed, obstacle, longest in refusals:
            # One subtraction compares all amounts: a smaller one of its own borrows the guard above it.
            if size >= pods and (own - packed) & guards == guards and rank <= priority and seconds > longest:
                return obstacle
        return None

    def _peers(self, unit: Unit) -> object:
        """Equal for units with the same usable nodes, the same resources and the same rights."""
        bucket = unit.bucket
        if not bucket.peers:
            shape, gang = unit.asks[0].parts[0].shape, unit.job.gang
            rights = bucket.standing.value, gang.preemptible, gang.may_preempt, bucket.terms
            bucket.peers = intern(
                f"{bucket.queue} {shape.node_set_key} {list(dict(shape.requests))} {rights}"
            )
        state = self._state
        return bucket.peers, may_borrow(unit, state.policy), short_resources(state, unit, unit.asks[0])
