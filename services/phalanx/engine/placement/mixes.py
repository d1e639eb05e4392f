"""Chooses a mix of roles by the room that there is, where a minimum has too many mixes to try them all."""

from bisect import bisect_left
from collections.abc import Callable
from itertools import islice, permutations, product
from math import inf

import numpy as np

from phalanx.engine.placement.allocations import Present
from phalanx.engine.placement.fit import fits, room_when_alone
from phalanx.engine.placement.packing import capacity
from phalanx.engine.placement.units import Unit
from phalanx.engine.state.demand import Ask, Demand, Spec
from phalanx.engine.state.mixes import Mixes
from phalanx.engine.state.room import Ints, slots
from phalanx.engine.state.state import State

_ORDERS = 6


def mix_for(
    state: State, unit: Unit, room: Ints, present: Present, is_barred: Callable[[Ask], object]
) -> Ask | None:
    """On the first of its job's device types that has one, in the first cluster that has."""
    choices = product(unit.bucket.demand.device_types or (None,), unit.bucket.demand.by_cluster)
    return next(
        filter(None, (_mix_of(*each, state, unit, room, present, is_barred) for each in choices)), None
    )


def _mix_of(
    device_type: str | None,
    demand: Demand,
    state: State,
    unit: Unit,
    room: Ints,
    present: Present,
    is_barred: Callable[[Ask], object],
) -> Ask | None:
    """Each shape in turn gives as many pods as still fit, the one with the most room first."""
    mixes, spec = demand.mixes, demand.spec
    if mixes is None or not could_hold_a_mix(state, demand, room):
        return None
    most = _most_by_shape(state, spec, mixes, room)

    def holds(split: list[int]) -> bool:
        ask = spec.ask(mixes.roles(split)).of_type(device_type)
        return not is_barred(ask) and fits(state, unit, ask, room, present)

    def grow(split: list[int], at: int) -> int:
        wanted = min(most[at], mixes.extra - sum(split))
        return most_that_fit(wanted, lambda count: holds([*split[:at], count, *split[at + 1 :]]))

    roomiest_first = sorted(range(len(most)), key=lambda at: -_room_for(state, spec, mixes, at, room))
    rotations = [(*roomiest_first[at:], *roomiest_first[:at]) for at in range(len(most))]
    for order in islice(dict.fromkeys([*rotations, *islice(permutations(roomiest_first), _ORDERS)]), _ORDERS):
        split = [0] * len(most)
        for at in order:
            split[at] = grow(split, at)
        if sum(split) == mixes.extra:
            return spec.ask_for(mixes, tuple(split)).of_type(device_type)
    return None


def could_hold_a_mix(state: State, demand: Demand, room: Ints) -> bool:
    """False only if none fits: by each shape alone, or with every pod as small as the least of them."""
    if demand.choices:
        return any(could_hold_a_mix(state, each, room) for each in demand.choices)
    mixes, spec = demand.mixes, demand.spec
    if mixes is None or sum(_most_by_shape(state, spec, mixes, room)) < mixes.extra:
        return False
    usable = np.any([state.node_set(shape).usable for shape in spec.shapes.values()], axis=0)
    return int(slots(room, state.nodes.needs(spec.least_requests)).dot(usable)) >= demand.asks[0].size


def most_that_fit(most: int, fit: Callable[[int], bool]) -> int:
    """The largest count up to `most` that fits, or 0."""
    if most <= 0 or fit(most):
        return max(0, most)
    return bisect_left(range(1, most), True, key=lambda count: not fit(count))


def mix_when_alone(state: State, unit: Unit) -> Ask | None:
    is_shared = state.shortcuts and not (unit.run or unit.caps or unit.asks[0].constrained)
    known, demand = state.indexes.mix_for_empty_pool.current() if is_shared else {}, unit.bucket.demand
    if demand not in known:
        known[demand] = mix_for(
            state,
            unit.starting_at(state, inf),
            room_when_alone(state, unit),
            lambda pod: pod.run is unit.run,
            unit.caps_exceeded,
        )
    return known[demand]


def _room_for(state: State, spec: Spec, mixes: Mixes, at: int, room: Ints) -> int:
    role, _, _ = mixes.groups[at][0]
    return int(capacity(state, spec.shapes[role.name], room, None).sum())


def _most_by_shape(state: State, spec: Spec, mixes: Mixes, room: Ints) -> list[int]:
    return [
        min(
            latitude, _room_for(state, spec, mixes, at, room) - sum(least for _, least, _ in mixes.groups[at])
        )
        for at, latitude in enumerate(mixes.latitude)
    ]
