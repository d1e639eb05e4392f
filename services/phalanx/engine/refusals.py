"""The units that were refused in a pass. A larger one with no more rights fares no better."""

from math import inf

from phalanx.engine.fit import Unit, is_plain
from phalanx.engine.state import State

_Refusal = tuple[int, int, tuple[int, ...], float]
"""A priority, a number of pods, one pod's amounts, and the length up to which a unit keeps its chance."""


class Refusals:
    def __init__(self, state: State) -> None:
        self._state = state
        self._refused: dict[object, list[_Refusal]] = {}

    def add(self, unit: Unit, longest: float = -inf) -> None:
        if (peers := self._peers(unit)) is not None:
            kind, count = unit.asks[0].parts[0]
            peers.append((unit.job.priority, count, tuple(amount for _, amount in kind.request), longest))

    def foretell(self, unit: Unit) -> float | None:
        """If the unit's refusal is certain: the length up to which a like unit keeps its chance."""
        for priority, count, amounts, longest in (self._refused and self._peers(unit)) or ():
            if unit.asks[0].size >= count and unit.job.priority <= priority and unit.seconds > longest:
                request = unit.asks[0].parts[0][0].request
                if all(own >= amount for (_, own), amount in zip(request, amounts, strict=True)):
                    return longest
        return None

    def _peers(self, unit: Unit) -> list[_Refusal] | None:
        """Of units with the same usable nodes, the same resources and the same kinds of rights."""
        if len(unit.asks) != 1 or not is_plain(self._state, unit, unit.asks[0]):
            return None
        kind, gang = unit.asks[0].parts[0][0], unit.job.gang
        lendable = self._state.policy.preemption.whole_gangs or unit.surplus or unit.spec.fewest_pods == 1
        rights = (unit.bucket.standing, gang.preemptible, gang.may_preempt, lendable)
        return self._refused.setdefault((unit.account, kind.site_key, kind.rows, rights), [])
