"""Whether a unit fits, and where."""

from collections.abc import Sequence
from math import inf

import numpy as np

from phalanx.engine.placement.allocations import Present, Seat
from phalanx.engine.placement.arranging import arrange
from phalanx.engine.placement.constraints import Constraints, Member, Planned, is_constrained
from phalanx.engine.placement.packing import capacity, pack, pack_alike
from phalanx.engine.placement.subgroups import Subgroups
from phalanx.engine.placement.topology import Gathering, Placer
from phalanx.engine.placement.units import Unit
from phalanx.engine.state.demand import Ask
from phalanx.engine.state.room import Ints, Mask, charge
from phalanx.engine.state.runs import Pod
from phalanx.engine.state.state import State
from phalanx.model.jobs.gangs import Presence


def everyone(_: Pod) -> bool:
    return True


def nobody(_: Pod) -> bool:
    return False


def staying(pod: Pod) -> bool:
    return pod.presence is not Presence.LEAVING or pod.overdue


def fit(
    state: State,
    unit: Unit,
    ask: Ask,
    room: Ints,
    present: Present = everyone,
    allowed: Mask | None = None,
    planned: Planned | None = None,
) -> list[int] | None:
    """A node for each of the ask's pods, in this room and among the pods that are present."""
    if ask.unsupported:
        return None
    if unit.open is not None:
        allowed = unit.within(allowed)
    constrained = is_constrained(state, unit.job, ask) or (planned and planned.ask.constrained)
    if not (constrained or unit.spec.topology or unit.spec.has_subgroups):
        return pack(state, ask.parts, room, allowed)
    members = (
        Constraints(state, unit.job, ask.cluster, present).members(ask, planned) if constrained else None
    )
    return _fit_by_rules(state, unit, ask, room, allowed, members)


def _fit_by_rules(
    state: State, unit: Unit, ask: Ask, room: Ints, allowed: Mask | None, members: list[Member] | None
) -> list[int] | None:
    subgroups = Subgroups(state, unit, ask, room, members) if unit.spec.has_subgroups else None

    def place(within: Mask | None) -> list[int] | None:
        if subgroups:
            return subgroups.place(within)
        if members:
            return arrange(state, unit.job.id, members, room, within)
        return pack(state, ask.parts, room, within)

    if unit.spec.topology is None:
        return place(allowed)
    narrowed = place if allowed is None else lambda within: place(within & allowed)
    return _gathering(state, unit, ask, room, allowed, narrowed).place(unit.spec.topology)


def needs_only_room(state: State, unit: Unit, ask: Ask) -> bool:
    """Whether it fits wherever the nodes' slots for its one shape add up."""
    return unit.spec.is_uniform(ask) and not is_constrained(state, unit.job, ask)


def fits(
    state: State,
    unit: Unit,
    ask: Ask,
    room: Ints,
    present: Present,
    allowed: Mask | None = None,
    planned: Planned | None = None,
) -> bool:
    if needs_only_room(state, unit, ask) and not (planned and planned.ask.constrained):
        return int(capacity(state, ask.parts[0].shape, room, unit.within(allowed)).sum()) >= ask.size
    return fit(state, unit, ask, room, present, allowed, planned) is not None


def fit_now(state: State, unit: Unit, ask: Ask) -> list[int] | None:
    free_slots = state.indexes.free_slots
    for part in ask.parts if state.shortcuts else ():
        if (most := free_slots.known(part.shape)) is not None and most < part.pods:
            return None
    if state.shortcuts and unit.uniform and not (unit.spec.topology or unit.avoided) and ask is unit.asks[0]:
        return pack_alike(state, *unit.uniform, state.nodes.free(), None)
    return fit_avoiding(state, unit, ask, state.nodes.free())


def fit_avoiding(
    state: State, unit: Unit, ask: Ask, room: Ints, present: Present = everyone, allowed: Mask | None = None
) -> list[int] | None:
    """Away from the nodes where its job failed, or else from the last of them, or else anywhere."""
    if unit.avoided:
        for names in dict.fromkeys((unit.avoided, unit.avoided[-1:])):
            others = state.nodes.all_but(names)
            if placed := fit(
                state, unit, ask, room, present, others if allowed is None else others & allowed
            ):
                return placed
    return fit(state, unit, ask, room, present, allowed)


def room_when_alone(state: State, unit: Unit) -> Ints:
    """The room with all our pods gone but its job's own."""
    if unit.run is None:
        return state.nodes.empty
    room = state.nodes.empty.copy()
    for pod in unit.run.active.values():
        charge(room, pod.shape.needs, (pod.node,))
    return room


def fits_empty_pool(state: State, unit: Unit, ask: Ask) -> bool:
    """Whether the nodes could take it with all our other pods gone, and every window over."""
    unit = unit.starting_at(state, inf)
    if unit.run or is_constrained(state, unit.job, ask):
        room = room_when_alone(state, unit)
        return fits(state, unit, ask, room, lambda pod: pod.run is unit.run and staying(pod))
    known = state.indexes.fits_empty_pool.current() if state.shortcuts else {}
    if ask not in known:
        known[ask] = fits(state, unit, ask, state.nodes.empty, nobody)
    return known[ask]


def domains_for(state: State, unit: Unit, ask: Ask, room: Ints, allowed: Mask | None = None) -> list[Mask]:
    """For a job with a required topology: the domains that may hold it in this room."""
    assert unit.spec.topology
    gathering = _gathering(state, unit, ask, room, allowed, lambda _: None)
    return list(gathering.fitting_domains(unit.spec.topology.required, np.ones(state.nodes.width, np.bool_)))


def nodes_of_use(state: State, unit: Unit, ask: Ask) -> Mask:
    """The nodes on which one of its pods could run with all our other pods gone."""
    usable = np.zeros(state.nodes.width, np.bool_)
    for shape, _ in ask.parts:
        usable |= capacity(state, shape, state.nodes.empty, None) > 0
    if ask.constrained:
        members, empty = Constraints(state, unit.job, ask.cluster, nobody).members(ask), state.nodes.empty
        usable &= np.any(
            [each.room_for(empty, usable) > 0 if each.devices else each.usable for each in members], axis=0
        )
    if unit.spec.confined:
        usable &= np.any(domains_for(state, unit, ask, state.nodes.empty), axis=0)
    return usable


def occupy(room: Ints, ask: Ask, placed: list[int], seats: Sequence[Seat] = ()) -> None:
    start = 0
    for seat in seats:
        charge(room, seat.shape.needs, (seat.node,))
    for shape, count in () if seats else ask.parts:
        charge(room, shape.needs, placed[start : start + count])
        start += count


def _gathering(
    state: State, unit: Unit, ask: Ask, room: Ints, allowed: Mask | None, place: Placer
) -> Gathering:
    room_for = [capacity(state, shape, room, allowed) for shape, _ in ask.parts]
    taken = [pod.node for pod in unit.run.active.values()] if unit.run else []
    return Gathering(state.nodes, room_for, [count for _, count in ask.parts], taken, place)
