"""A search that failed is not made again in less room, so a gang that cannot fit costs the pool once."""

from collections.abc import Callable, Hashable

import numpy as np

from phalanx.engine.state.indexes.indexes import Failure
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
    job_id: int | None = None,
) -> list[int] | None:
    """`question` has all that the search depends on, but the room and the nodes' outlines.

    To run out of steps proves nothing, so in another room the `quick` part of such a search is still tried.
    `job_id` is for a search that may be postponed. That counts only until the job may search long.
    """
    known, cut_short = state.indexes.given_up.current() if state.shortcuts else {}, state.searches_cut_short
    question = question, room.shape, None if allowed is None else allowed.tobytes()
    patience, failures = state.patience, known.get(question, [])
    if job_id is not None and patience.may_search_long(job_id):
        failures = [each for each in failures if not each.was_postponed]
    for tried, was_cut_short, was_postponed in sorted(failures, key=lambda each: each.was_postponed):
        if (room <= tried).all():
            placed = quick() if quick and was_cut_short and (room < tried).any() else None
            state.searches_cut_short += was_cut_short and placed is None
            if was_postponed and placed is None and job_id is not None:
                patience.postpone(job_id)
            return placed
    postponements, placed = patience.postponements, search()
    was_cut_short = state.searches_cut_short > cut_short
    if placed is None and (was_cut_short or allowed is None):
        failures = [*failures, Failure(room.copy(), was_cut_short, patience.postponements > postponements)]
        known.pop(question, None)
        known[question] = sorted(failures, key=lambda each: each.room.sum(dtype=np.float64))[-_MOST_ROOMS:]
        if len(known) > _MOST_QUESTIONS:
            del known[next(iter(known))]
    return placed
