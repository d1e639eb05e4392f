"""A search that failed is not made again in less room, so a gang that cannot fit costs the pool once."""

from collections.abc import Callable, Hashable

import numpy as np

from phalanx.engine.state.room import Ints, Mask
from phalanx.engine.state.state import State

Search = Callable[[], list[int] | None]

_MOST_QUESTIONS = 64
_MOST_ROOMS = 4


def unless_given_up(
    state: State,
    question: Hashable,
    room: Ints,
    allowed: Mask | None,
    search: Search,
    quick: Search | None = None,
) -> list[int] | None:
    """`question` has all that the search depends on, but the room and the nodes' outlines.

    To run out of steps proves nothing, so in another room the `quick` part of such a search is still tried.
    """
    known, cut_short = state.indexes.given_up.current() if state.shortcuts else {}, state.searches_cut_short
    question = question, room.shape, None if allowed is None else allowed.tobytes()
    for tried, was_cut_short in known.get(question, ()):
        if (room <= tried).all():
            placed = quick() if quick and was_cut_short and (room < tried).any() else None
            state.searches_cut_short += was_cut_short and placed is None
            return placed
    placed, was_cut_short = search(), state.searches_cut_short > cut_short
    if placed is None and (was_cut_short or allowed is None):
        failures = [*known.pop(question, ()), (room.copy(), was_cut_short)]
        known[question] = sorted(failures, key=lambda each: each[0].sum(dtype=np.float64))[-_MOST_ROOMS:]
        if len(known) > _MOST_QUESTIONS:
            del known[next(iter(known))]
    return placed
