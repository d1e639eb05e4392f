"""A search that failed is not made again in less room, so a gang that cannot fit costs the pool once."""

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
        return room.copy() if allowed is None else np.where(allowed, room, -1)

    for tried, was_cut_short in known.get(question, ()):
        if (offered() <= tried).all():
            state.searches_cut_short += was_cut_short
            return None
    if (placed := search()) is None:
        failures = [*known.pop(question, ()), (offered(), state.searches_cut_short > cut_short)]
        known[question] = sorted(failures, key=lambda each: each[0].sum(dtype=np.float64))[-_MOST_ROOMS:]
        if len(known) > _MOST_QUESTIONS:
            del known[next(iter(known))]
    return placed
