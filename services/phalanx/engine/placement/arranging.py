"""Places pods that constrain each other: one pod at a time, with a bounded amount of backtracking."""

from collections.abc import Collection, Iterable, Iterator, Sequence
from dataclasses import replace
from functools import partial
from hashlib import blake2b
from itertools import islice
from typing import NamedTuple

import numpy as np

from phalanx.engine.placement.constraints import Member, Sense
from phalanx.engine.placement.dead_ends import DeadEnds
from phalanx.engine.placement.given_up import unless_given_up
from phalanx.engine.placement.offers import Offers
from phalanx.engine.placement.packing import pack
from phalanx.engine.state.demand import Part
from phalanx.engine.state.room import Ints, Mask, charge
from phalanx.engine.state.state import State

_SPARE_STEPS = 400
_MOST_HOMES = 8
Move = tuple[int, int]
"""A member's number and a node."""


def arrange(
    state: State, job_id: int, members: Sequence[Member], room: Ints, allowed: Mask | None
) -> list[int] | None:
    """A node for each pod, in the order of `members`. The members' tallies are left as they were."""
    search = partial(_search_home_by_home, state, job_id, members, room, allowed)
    if members[0].devices:
        return search()
    question = tuple(
        (each.shape, each.count, each.usable.tobytes(), *(tally.gist(members) for tally in each.tallies))
        for each in members
    )
    return unless_given_up(state, question, room, allowed, search, partial(search, backtracks=False), job_id)


def _search_home_by_home(
    state: State,
    job_id: int,
    members: Sequence[Member],
    room: Ints,
    allowed: Mask | None,
    *,
    backtracks: bool = True,
) -> list[int] | None:
    if not _has_room(state, members, room, allowed):
        return None
    allowed = np.ones(room.shape[1], np.bool_) if allowed is None else allowed
    cut_short = state.searches_cut_short
    placed = _Arrangement(state, members, room, allowed).search(job_id, backtracks=backtracks)
    if placed or state.searches_cut_short == cut_short:
        return placed
    tries = (
        _Arrangement(state, members, room, allowed, home) for home in _homes(state, members, room, allowed)
    )
    return next(filter(None, (each.search(job_id) for each in islice(tries, _MOST_HOMES))), None)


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
        self._allowed = {each: home.nodes if home and each in home.followers else allowed for each in members}
        self._offers = {each: Offers(state, each.shape, self._room, self._allowed[each]) for each in members}
        self._home = home
        self._left = {member: member.count for member in members}
        self._size = sum(self._left.values())
        self._moves: list[Move] = []
        self._rooms_before: list[list[int]] = []
        self._tallies = [tally for member in members for tally in member.tallies]
        self._dead_ends = DeadEnds(members)

    def search(self, job_id: int, *, backtracks: bool = True) -> list[int] | None:
        if self._is_a_dead_end():
            return None
        # Most gangs need no step back, and looking for dead ends would cost them more than all else.
        while move := next(self._next_moves(), None):
            self._make(move)
        if backtracks and len(self._moves) < self._size:
            self._take_all_back()
            self._backtrack(job_id)
        placed = [node for _, node in sorted(self._moves, key=lambda move: move[0])]
        self._take_all_back()
        return placed if len(placed) == self._size else None

    def _backtrack(self, job_id: int) -> None:
        """The same moves in another order lead to the same place, which the sum of their hashes tells."""
        steps, choices, sums, seen = _SPARE_STEPS + 3 * self._size, [self._next_moves()], [0], set[int]()
        while choices and steps and len(self._moves) < self._size:
            if not self._state.patience.allows_step(job_id, len(seen)):
                steps = 0
            elif (move := next(choices[-1], None)) is None:
                del choices[-1], sums[-1]
                if self._moves:
                    self._take_back()
            elif (reached := sums[-1] + _hashed(move)) not in seen:
                seen.add(reached)
                steps -= 1
                self._make(move)
                sums.append(reached)
                choices.append(iter(()) if self._is_a_dead_end() else self._next_moves())
        if len(self._moves) == self._size:
            self._state.patience.note_success(job_id, len(seen))
        elif not steps:
            self._state.searches_cut_short += 1

    def _make(self, move: Move) -> None:
        number, node = move
        self._moves.append(move)
        self._rooms_before.append(self._room[:, node].tolist())
        charge(self._room, self._members[number].shape.needs, (node,))
        self._count(move, 1)

    def _take_back(self) -> None:
        move = self._moves.pop()
        self._room[:, move[1]] = self._rooms_before.pop()
        self._count(move, -1)

    def _take_all_back(self) -> None:
        while self._moves:
            self._take_back()

    def _count(self, move: Move, step: int) -> None:
        member, node = self._members[move[0]], move[1]
        self._left[member] -= step
        member.put(node, step)
        for offers in self._offers.values():
            offers.outdate(node)

    def _is_a_dead_end(self) -> bool:
        waiting = (member for member, left in self._left.items() if left)
        room_for = {member: member.room_for(self._room, self._allowed[member]) for member in waiting}
        return self._dead_ends.is_one(self._room, self._left, room_for)

    def _next_moves(self) -> Iterator[Move]:
        """The most confined member first, on its best node first. Nodes that look alike are tried once.

        One of these waits at each step of a search, so it keeps no array while it does.
        """
        numbers = [number for number, member in enumerate(self._members) if self._left[member]]
        if len(numbers) > 1:
            numbers.sort(key=lambda number: np.count_nonzero(self._open_to(self._members[number])))
        for number in numbers:
            member = self._members[number]
            if (best := self._offers[member].best(self._open_to(member))) is None:
                continue
            yield number, best
            tried = {self._looks(best)}
            for node in self._offers[member].cheapest(self._open_to(member), _SPARE_STEPS):
                if (looks := self._looks(node)) not in tried:
                    tried.add(looks)
                    yield number, node

    def _open_to(self, member: Member) -> Mask:
        open_to = member.allowed() & self._offers[member].with_a_slot()
        if member.devices:
            open_to &= member.room_for(self._room, self._allowed[member]) > 0
        if self._home and member in self._home.followed and self._left[member] == member.count:
            open_to &= self._home.nodes
        return open_to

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


def _hashed(move: Move) -> int:
    return int.from_bytes(blake2b(b"%d %d" % move, digest_size=12).digest())
