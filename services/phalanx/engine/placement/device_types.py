"""A job that lists no device types may mix them, and is judged by the types of the placement in question.

So where types matter, its ask gives way to asks that each say how many pods get which type.
"""

from collections import Counter
from collections.abc import Callable, Iterator, Sequence
from math import inf

from phalanx.engine.placement.fit import everyone, fit, nobody, room_when_alone
from phalanx.engine.placement.packing import capacity, pack_alike
from phalanx.engine.placement.units import Unit
from phalanx.engine.state.accounts import Account
from phalanx.engine.state.demand import Ask, Demand
from phalanx.engine.state.room import Ints, charge
from phalanx.engine.state.state import State
from phalanx.model.pods.resources import untyped

Allowance = Callable[[Account, str], float]
"""How much of a device of one type a queue may still take."""


def minds_types(state: State, unit: Unit) -> bool:
    """Whether a min or a max could judge its pods by their types."""
    minds = unit.account.names_types or (state.accounts.promises_types and not unit.job.gang.preemptible)
    return minds and state.nodes.devices.has_types


def typed_asks(state: State, unit: Unit, ask: Ask) -> list[Ask]:
    """The types where it fits best; each type alone, a guaranteed one first; and mixes within its limits."""
    if not ask.is_untyped:
        return [ask]
    if len(pure := list(of_each_type(state, ask))) == 1:
        return pure
    free, alone = state.nodes.free(), room_when_alone(state, unit)
    if not (
        placed := fit(state, unit, ask, free, everyone)
        or fit(state, unit.starting_at(state, inf), ask, alone, nobody)
    ):
        return [ask]

    def headroom(queue: Account, name: str) -> float:
        return unit.headroom(ask, queue, name) if name in queue.max else inf

    def guaranteed(queue: Account, name: str) -> float:
        left = (
            queue.min[name] - queue.used[name] if name in queue.min else 0 if queue is unit.account else inf
        )
        return min(left, headroom(queue, name))

    limits = (
        (free, guaranteed),
        (free, headroom),
        (alone, guaranteed),
        (alone, lambda of, name: of.max.get(name, inf)),
    )
    mixed = (split_by_room(state, unit, ask, room, allowance) for room, allowance in limits)
    asks = dict.fromkeys([as_placed(state, ask, placed), *pure, *filter(None, mixed)])
    return sorted(
        asks, key=lambda each: not any(queue.guarantees(each.requests) for queue in unit.account.path)
    )


def of_each_type(state: State, ask: Ask) -> Iterator[Ask]:
    return map(ask.of_type, state.nodes.devices.all_types())


def as_placed(state: State, ask: Ask, placed: Sequence[int]) -> Ask:
    if not (ask.is_untyped and state.nodes.devices.has_types):
        return ask
    types, counts, start = state.nodes.devices.types, [], 0
    for _, count in ask.roles:
        counts.append(Counter(types.get(column, "") for column in placed[start : start + count]))
        start += count
    return ask.split(counts)


def split_by_room(state: State, unit: Unit, ask: Ask, room: Ints, allowance: Allowance) -> Ask | None:
    """Role by role, each type takes as many pods as its room and every queue's allowance hold."""
    room, taken, counts = room.copy(), Counter[str](), []
    for (_, count), shape in zip(ask.roles, ask.shapes, strict=True):
        by_type = {} if shape.uses_devices else {"": count}
        for name in state.nodes.devices.all_types() if shape.uses_devices else ():
            typed = shape.of_type(name)
            charges = [(resource, each) for resource, each in typed.requests if resource != untyped(resource)]
            left = [
                (allowance(queue, of) - taken[of]) / each for queue in unit.charged for of, each in charges
            ]
            most = int(min(count - sum(by_type.values()), capacity(state, typed, room, None).sum(), *left))
            if most > 0:
                by_type[name] = most
                charge(room, typed.needs, pack_alike(state, typed, most, room, None) or ())
                taken.update({resource: each * most for resource, each in charges})
        if sum(by_type.values()) < count:
            return None
        counts.append(by_type)
    return ask.split(counts)


def is_next_guaranteed(state: State, queue: Account, demand: Demand) -> bool:
    """For the order: on a type on which it could start now or, with no room on any, on some type."""
    first = demand.asks[0]
    if types := demand.device_types:
        by_type = (each.asks[:: -(-len(each.asks) // len(types))] for each in demand.by_cluster)
        asks = [ask for of_type in zip(*by_type, strict=False) for ask in of_type]
    elif queue.names_types and first.is_untyped and state.nodes.devices.has_types:
        asks = [ask for each in demand.by_cluster for ask in of_each_type(state, each.asks[0])]
    else:
        return queue.guarantees(first.requests)
    free = state.nodes.free()
    roomy = [
        ask for ask in asks if all(capacity(state, of, free, None).sum() >= pods for of, pods in ask.parts)
    ]
    return any(
        queue.guarantees(ask.requests) for ask in (roomy[:1] if demand.device_types else roomy) or asks
    )
