"""Places pods that constrain each other: one pod at a time, with a bounded amount of backtracking."""

from collections.abc import Collection, Iterable, Iterator, Sequence
from dataclasses import replace
from itertools import islice
from typing import NamedTuple

import numpy as np

from phalanx.engine.placement.constraints import Member, Sense
from phalanx.engine.placement.packing import costs, pack
from phalanx.engine.state.demand import Part
from phalanx.engine.state.room import Ints, Mask, charge
from phalanx.engine.state.state import State

_SPARE_STEPS = 400
_MOST_HOMES = 8
Move = tuple[int, int]
"""A member's number and a node."""


def arrange(state: State, members: Sequence[Member], room: Ints, allowed: Mask | None) -> list[int] | None:
    """A node for each pod, in the order of `members`. The members' tallies are left as they were."""
    if not _has_room(state, members, room, allowed):
        return None
    allowed, cut_short = (
        np.ones(room.shape[1], np.bool_) if allowed is None else allowed,
        state.searches_cut_short,
    )
    placed = _Arrangement(state, members, room, allowed).search()
    if placed or state.searches_cut_short == cut_short:
        return placed
    tries = (
        _Arrangement(state, members, room, allowed, home) for home in _homes(state, members, room, allowed)
    )
    return next(filter(None, (each.search() for each in islice(tries, _MOST_HOMES))), None)


class _Home(NamedTuple):
    """One domain for the pods that an affinity keeps together."""

    nodes: Mask
    followers: Collection[Member]
    """All their pods must run there."""
    followed: Collection[Member]
    """Those whose pods meet the affinity. The first pod of each must."""


def _has_room(state: State, members: Iterable[Member], room: Ints, allowed: Mask | None) -> bool:
    return pack(state, [Part(member.shape, member.count) for member in members], room, allowed) is not None


def _homes(state: State, members: Sequence[Member], room: Ints, allowed: Mask) -> Iterator[_Home]:
    """For an affinity that no pod meets yet: the domains with room for all who have it, roomiest first."""
    unmet = [
        (tally, member)
        for member in members
        for tally in member.tallies
        if tally.sense is Sense.BESIDE and not tally.counts.any()
    ]
    if not unmet:
        return
    widest = min((tally for tally, _ in unmet), key=lambda tally: len(tally.counts))
    followers = dict.fromkeys(member for tally, member in unmet if tally.name == widest.name)
    followed = [member for member in members if any(tally.name == widest.name for tally in member.feeds)]
    enough = np.min(
        [np.bincount(widest.domains, each.room_for(room, allowed)) / each.count for each in followers],
        axis=0,
    )
    enough[0] = 0
    for domain in (-enough).argsort(kind="stable")[: min(np.count_nonzero(enough >= 1), _SPARE_STEPS)]:
        nodes = allowed & (widest.domains == domain)
        first_pods = [replace(each, count=1) for each in followed if each not in followers][:1]
        if _has_room(state, [*followers, *first_pods], room, nodes):
            yield _Home(nodes, followers, followed)


class _Arrangement:
    def __init__(
        self, state: State, members: Sequence[Member], room: Ints, allowed: Mask, home: _Home | None = None
    ) -> None:
        self._state = state
        self._members = members
        self._room = room.copy()
        self._allowed = [home.nodes if home and each in home.followers else allowed for each in members]
        self._home = home
        self._left = [member.count for member in members]
        self._moves: list[Move] = []
        self._rooms_before: list[Ints] = []
        self._tallies = [tally for member in members for tally in member.tallies]

    def search(self) -> list[int] | None:
        size = sum(self._left)
        steps = _SPARE_STEPS + 3 * size
        choices = [self._next_moves()]
        seen: set[tuple[Move, ...]] = set()
        while choices and steps and len(self._moves) < size:
            if (move := next(choices[-1], None)) is None:
                choices.pop()
                if self._moves:
                    self._apply(self._moves.pop(), -1)
            elif (reached := tuple(sorted([*self._moves, move]))) not in seen:
                seen.add(reached)
                steps -= 1
                self._moves.append(move)
                self._apply(move, 1)
                choices.append(self._next_moves())
        for move in reversed(self._moves):
            self._apply(move, -1)
        if len(self._moves) < size:
            self._state.searches_cut_short += not steps
            return None
        return [node for _, node in sorted(self._moves, key=lambda move: move[0])]

    def _apply(self, move: Move, step: int) -> None:
        number, node = move
        self._left[number] -= step
        self._members[number].put(node, step)
        if step > 0:
            self._rooms_before.append(self._room[:, node].copy())
            charge(self._room, self._members[number].shape.needs, (node,))
        else:
            self._room[:, node] = self._rooms_before.pop()

    def _next_moves(self) -> Iterator[Move]:
        """The most confined member first, on its best node first. Nodes that look alike are tried once."""
        options = []
        for number, member in enumerate(self._members):
            if self._left[number]:
                room_for = member.room_for(self._room, self._allowed[number])
                if self._most_that_fit(member, room_for) < self._left[number]:
                    return
                open_to = member.allowed() & (room_for > 0)
                if self._home and member in self._home.followed and self._left[number] == member.count:
                    open_to &= self._home.nodes
                options.append((number, open_to.nonzero()[0]))
        for number, columns in sorted(options, key=lambda option: len(option[1])):
            if not len(columns):
                continue
            cost = costs(self._state, self._members[number].shape, self._room, columns)
            best = int(columns[cost.argmin()])
            yield number, best
            tried = {self._looks(best)}
            for node in columns[cost.argsort(kind="stable")][:_SPARE_STEPS].tolist():
                if (looks := self._looks(node)) not in tried:
                    tried.add(looks)
                    yield number, node

    def _looks(self, node: int) -> tuple[object, ...]:
        """Equal for nodes that could swap places. Domains of a single node differ only by their counts."""
        devices = self._members[0].devices
        domains = [(tally.domains[node], tally) for tally in self._tallies]
        return (
            self._room[:, node].tobytes(),
            devices and devices.looks(node),
            *(member.usable[node] for member in self._members),
            *(
                (tally.counts[domain], domain > 0) if self._is_per_node(tally.counts) else domain
                for domain, tally in domains
            ),
        )

    def _is_per_node(self, counts: Ints) -> bool:
        return len(counts) > len(self._state.nodes.columns)

    def _most_that_fit(self, member: Member, room_for: Ints) -> int:
        """An upper bound, which spares the search most of its dead ends."""
        most = int(room_for.sum())
        for tally in member.tallies:
            if any(other is not member and tally in other.feeds for other in self._members):
                continue
            by_domain = np.bincount(tally.domains, room_for, len(tally.counts)).astype(np.int64)
            if tally.sense is Sense.BESIDE:
                beside = (
                    by_domain[tally.counts > 0].sum() if tally.counts.any() else by_domain[1:].max(initial=0)
                )
                most = min(most, int(beside))
            elif tally.counts_itself and tally.sense is Sense.APART:
                most = min(most, int(by_domain[0] + np.count_nonzero(by_domain[1:])))
            elif tally.counts_itself:
                floor = 0 if tally.eligible is None else (tally.counts + by_domain)[tally.eligible].min()
                most = min(most, int(np.clip(floor + tally.max_skew - tally.counts, 0, by_domain)[1:].sum()))
        return most
