"""The asks of a unit's turn: those of its demand, and those that depend on the room."""

from phalanx.engine.placement.clusters import best_suited_first
from phalanx.engine.placement.device_types import minds_types, typed_asks
from phalanx.engine.placement.fit import everyone
from phalanx.engine.placement.mixes import mix_for, mix_when_alone
from phalanx.engine.placement.units import Unit
from phalanx.engine.state.backlog import Row
from phalanx.engine.state.state import State


def unit_of(state: State, row: Row, now: float) -> Unit:
    unit = Unit(state, row, now)
    if row.bucket.demand.mixes:
        at_once = mix_for(state, unit, state.nodes.free(), everyone, unit.caps_hit)
        unit.asks = (*unit.asks, *filter(None, [at_once or mix_when_alone(state, unit)]))
    if row.bucket.demand.choices:
        unit.asks = tuple(best_suited_first(state, unit))
    if minds_types(state, unit) and any(ask.is_untyped for ask in unit.asks):
        unit.asks = tuple(dict.fromkeys(each for ask in unit.asks for each in typed_asks(state, unit, ask)))
        unit.uniform = None
    return unit
