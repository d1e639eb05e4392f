"""A resource that nobody lacks voids no guarantee."""

import numpy as np

from phalanx.engine.placement.fit import fits, needs_only_room, nobody, staying
from phalanx.engine.placement.units import Unit
from phalanx.engine.state.accounts import Account
from phalanx.engine.state.demand import Ask
from phalanx.engine.state.room import slots
from phalanx.engine.state.state import State
from phalanx.model.pods.resources import GPU, MAX_AMOUNT, is_device, untyped

_NONE: frozenset[str] = frozenset()


def short_resources(state: State, unit: Unit, ask: Ask) -> frozenset[str]:
    """Those for which it would not fit in free room even if that resource were all that it asked for."""
    if not (matter := state.accounts.promised_jointly):
        return _NONE
    is_uniform = needs_only_room(state, unit, ask) and unit.open is None
    known = state.indexes.short_resources.current() if state.shortcuts and is_uniform else {}
    found = []
    for resource in matter.intersection(dict(ask.requests)):
        if (ask, resource) not in known:
            known[ask, resource] = _is_short(state, unit, ask, untyped(resource), is_uniform)
        found += [resource] * known[ask, resource]
    return frozenset(found)


def is_guaranteed(state: State, unit: Unit, ask: Ask, queue: Account) -> bool:
    """For a waiting unit. One that cools down is judged on all, or two queues would take turns for ever."""
    if queue.guarantees(ask.requests):
        return True
    if len(queue.min) < 2 or unit.job.id in state.memory.cooling_since:
        return False
    return queue.guarantees(ask.requests, short=short_resources(state, unit, ask))


def _is_short(state: State, unit: Unit, ask: Ask, resource: str, is_uniform: bool) -> bool:
    nodes, later = state.nodes, state.nodes.later()
    if is_uniform:
        shape = ask.parts[0].shape
        fitting = slots(later, nodes.needs(((resource, dict(shape.takes)[resource]),), may_share=True))
        return int(fitting.dot(state.node_set(shape).usable)) < ask.size
    room = np.full_like(later, MAX_AMOUNT)
    room[nodes.sharing.rows] = later[nodes.sharing.rows] if resource == GPU else 0
    if resource in nodes.resources:
        room[nodes.resources[resource]] = later[nodes.resources[resource]]
    return not fits(
        state, unit, ask, room, nobody if unit.spec.has_claims and not is_device(resource) else staying
    )
