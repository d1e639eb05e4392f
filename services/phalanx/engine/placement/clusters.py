"""A cluster is the widest domain. A unit that may go to several has the asks of each."""

from collections.abc import Iterable, Mapping
from math import inf
from typing import Any

from phalanx.engine.placement.packing import capacity
from phalanx.engine.placement.units import Unit
from phalanx.engine.state.demand import Ask
from phalanx.engine.state.state import State
from phalanx.model.scheduling.policy import Packing


def best_suited_first(state: State, unit: Unit) -> list[Ask]:
    """Of the clusters with room, that with the node it likes best, and then the tightest or the roomiest."""
    firsts = {ask.cluster: ask for ask in reversed(unit.asks)}
    return in_order_of(unit, unit.asks, {name: _suitability(state, ask) for name, ask in firsts.items()})


def in_order_of(unit: Unit, asks: Iterable[Ask], ranks: Mapping[str, Any]) -> list[Ask]:
    """Those in the clusters that have a rank. A job's order of device types comes before it."""
    types = {name: place for place, name in enumerate(unit.bucket.demand.device_types)}

    def key(ask: Ask) -> tuple[int, Any]:
        return max(types.get(shape.device_type or "", 0) for shape in ask.shapes), ranks[ask.cluster]

    return sorted((ask for ask in asks if ask.cluster in ranks), key=key)


def _suitability(state: State, ask: Ask) -> tuple[float, float]:
    """Of those without room, the one that comes closest is first."""
    times, cost = inf, 0.0
    for shape, count in ask.parts:
        room_for = capacity(state, shape, state.nodes.free(), None)
        times = min(times, room_for.sum() / count)
        cost += state.node_set(shape).cost[room_for > 0].min(initial=inf)
    if times < 1:
        return inf, -times
    return cost, times if state.policy.placement is Packing.PACK else -times
