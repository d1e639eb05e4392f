"""Places pods that constrain each other: one pod at a time, with a bounded amount of backtracking."""

from collections.abc import Iterator, Sequence

import numpy as np

from phalanx.engine.placement.constraints import Member, Sense
from phalanx.engine.placement.packing import costs, pack
from phalanx.engine.state.demand import Part
from phalanx.engine.state.room import Ints, Mask, charge, slots
from phalanx.engine.state.state import State

_SPARE_STEPS = 400
Move = tuple[int, int]
"""A member's number and a node."""


def arrange(state: State, members: Sequence[Member], room: Ints, allowed: Mask | None) -> list[int] | None:
    """A node for each pod, in the order of `members`. The members' tallies are left as they were."""
    if pack(state, [Part(member.shape, member.count) for member in members], room, allowed) is None:
        return None
    return _Arrangement(state, members, room, allowed).search()


class _Arrangement:
    def __init__(self, state: State, members: Sequence[Member], room: Ints, allowed: Mask | None) -> None:
        self._state = state
        self._members = members
        self._room = room.copy()
        self._allowed = np.ones(room.shape[1], np.bool_) if allowed is None else allowed
        self._left = [member.count for member in members]
        self._moves: list[Move] = []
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
        for move in self._moves:
            self._apply(move, -1)
        if len(self._moves) < size:
            return None
        return [node for _, node in sorted(self._moves, key=lambda move: move[0])]

    def _apply(self, move: Move, step: int) -> None:
        number, node = move
        self._left[number] -= step
        self._members[number].put(node, step)
        charge(self._room, self._members[number].shape.needs, (node,), step)

    def _next_moves(self) -> Iterator[Move]:
        """The most confined member first, on its best node first. Nodes that look alike are tried once."""
        options = []
        for number, member in enumerate(self._members):
            if self._left[number]:
                room_for = slots(self._room, member.shape.needs) * (member.unbarred() & self._allowed)
                if self._most_that_fit(member, room_for) < self._left[number]:
                    return
                options.append((number, (member.allowed() & (room_for > 0)).nonzero()[0]))
        for number, columns in sorted(options, key=lambda option: len(option[1])):
            if not len(columns):
                continue
            cost = costs(self._state, self._state.node_set(self._members[number].shape), self._room, columns)
            best = int(columns[cost.argmin()])
            yield number, best
            tried = {self._looks(best)}
            for node in columns[cost.argsort(kind="stable")][:_SPARE_STEPS].tolist():
                if (looks := self._looks(node)) not in tried:
                    tried.add(looks)
                    yield number, node

    def _looks(self, node: int) -> tuple[object, ...]:
        """Equal for nodes that could swap places. Domains of a single node differ only by their counts."""
        domains = [(tally.domains[node], tally) for tally in self._tallies]
        return (
            self._room[:, node].tobytes(),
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
