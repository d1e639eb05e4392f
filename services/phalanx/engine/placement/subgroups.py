"""Places a job's subgroups one after another, each by its own topology, and then its other pods."""

from collections import Counter, defaultdict
from collections.abc import Sequence
from dataclasses import dataclass, field, replace

from phalanx.engine.placement.arranging import arrange
from phalanx.engine.placement.constraints import Member
from phalanx.engine.placement.packing import capacity, pack
from phalanx.engine.placement.topology import Gathering
from phalanx.engine.placement.units import Unit
from phalanx.engine.state.demand import Ask, Part
from phalanx.engine.state.room import Ints, Mask, charge
from phalanx.engine.state.state import State
from phalanx.model.jobs.gangs import Topology
from phalanx.model.jobs.slots import Slot


@dataclass(slots=True)
class _Batch:
    """The pods of one subgroup that the ask has, or all those that are in none."""

    topology: Topology | None
    taken: list[int]
    """The nodes of the subgroup's other pods."""
    places: defaultdict[int, list[int]] = field(default_factory=lambda: defaultdict(list))
    """By the number of a role in the ask: where its pods stand in a placement."""


class Subgroups:
    def __init__(
        self, state: State, unit: Unit, ask: Ask, room: Ints, members: Sequence[Member] | None
    ) -> None:
        self._state = state
        self._job_id = unit.job.id
        self._size = ask.size
        self._room = room
        self._members = members
        self._shapes = ask.shapes
        self._batches = _batches(state, unit, ask)

    def place(self, allowed: Mask | None) -> list[int] | None:
        """The most confined first. Where they differ, that may leave too little, so other orders follow."""
        order = sorted(
            self._batches, key=lambda each: (not each.taken, not each.topology, -self._weight(each))
        )
        is_varied = len({(each.topology, *self._parts(each)) for each in order}) > 1
        orders = [order, order[::-1], [*order[1:], order[0]]] if is_varied else [order]
        return next(filter(None, (self._in_order(each, allowed) for each in orders)), None)

    def _in_order(self, batches: Sequence[_Batch], allowed: Mask | None) -> list[int] | None:
        room, placed = self._room.copy(), [0] * self._size
        moves: list[tuple[int, int]] = []
        for batch in batches:
            places = [(role, place) for role, places in batch.places.items() for place in places]
            if not (nodes := self._place(batch, room, allowed)):
                break
            for (role, place), node in zip(places, nodes, strict=True):
                placed[place] = node
                charge(room, self._shapes[role].needs, (node,))
                self._count(role, node, 1)
                moves.append((role, node))
        for role, node in moves:
            self._count(role, node, -1)
        return placed if len(moves) == self._size else None

    def _place(self, batch: _Batch, room: Ints, allowed: Mask | None) -> list[int] | None:
        state, parts = self._state, self._parts(batch)
        members = self._members and [
            replace(self._members[role], count=len(places)) for role, places in batch.places.items()
        ]

        def place(within: Mask | None) -> list[int] | None:
            within = within if allowed is None else allowed if within is None else within & allowed
            if members:
                return arrange(state, self._job_id, members, room, within)
            return pack(state, parts, room, within)

        if batch.topology is None:
            return place(None)
        room_for = [capacity(state, shape, room, allowed) for shape, _ in parts]
        counts = [count for _, count in parts]
        return Gathering(state.nodes, room_for, counts, batch.taken, place).place(batch.topology)

    def _parts(self, batch: _Batch) -> list[Part]:
        return [Part(self._shapes[role], len(places)) for role, places in batch.places.items()]

    def _weight(self, batch: _Batch) -> float:
        """The part of all the room for its scarcest shape that it takes."""
        return max(
            count / max(1, int(capacity(self._state, shape, self._room, None).sum()))
            for shape, count in self._parts(batch)
        )

    def _count(self, role: int, node: int, step: int) -> None:
        if self._members:
            self._members[role].put(node, step)


def _batches(state: State, unit: Unit, ask: Ask) -> list[_Batch]:
    run, taken = state.runs.get(unit.job.id), defaultdict[Slot | None, list[int]](list)
    for pod in (*run.active.values(), *run.held.values()) if run else ():
        taken[pod.role.subgroup_of(pod.index)].append(pod.node)
    batches: dict[Slot | None, _Batch] = {}
    places = iter(range(ask.size))
    before: Counter[str] = Counter()
    for number, (role, count) in enumerate(ask.roles):
        before[role.name] += count
        for index in (run.next_indexes(role, before[role.name]) if run else range(before[role.name]))[
            -count:
        ]:
            if (key := role.subgroup_of(index)) not in batches:
                batches[key] = _Batch(
                    role.subgroup.topology if role.subgroup else None, taken[key] if key else []
                )
            batches[key].places[number].append(next(places))
    return list(batches.values())
