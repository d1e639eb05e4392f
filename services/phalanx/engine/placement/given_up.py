"""A search that ran out of steps is not made again in less room, so it costs the pool once."""

from collections.abc import Callable, Hashable

import numpy as np

from phalanx.engine.state.room import Ints, Mask
from phalanx.engine.state.state import State

_MOST_QUESTIONS = 64
_MOST_ROOMS = 4


def unless_given_up(
    state: State, question: Hashable, room: Ints, allowed: Mask | None, search: Callable[[], list[int] | None]
) -> list[int] | None:
    """`question` has all that the search depends on, but the room and the nodes' outlines."""
    known, question = state.indexes.given_up.current() if state.shortcuts else {}, (question, room.shape)
    cut_short = state.searches_cut_short

    def offered() -> Ints:
        return room.copy() if allowed is None else np.where(allowed, room, np.iinfo(np.int64).min)

    if any((offered() <= tried).all() for tried in known.get(question, ())):
        state.searches_cut_short += 1
        return None
    if (placed := search()) is None and state.searches_cut_short > cut_short:
        rooms = sorted([*known.pop(question, ()), offered()], key=lambda each: each.sum(dtype=np.float64))
        known[question] = rooms[-_MOST_ROOMS:]
        if len(known) > _MOST_QUESTIONS:
            del known[next(iter(known))]
    return placed
