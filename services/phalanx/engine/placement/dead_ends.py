"""Upper bounds on how many pods still fit under their constraints. They spare a search most dead ends."""

from collections.abc import Sequence

import numpy as np

from phalanx.engine.placement.constraints import Member, Sense, Tally
from phalanx.engine.state.room import Ints, Needs, slots


class DeadEnds:
    def __init__(self, members: Sequence[Member]) -> None:
        self._own: dict[Member, list[Tally]] = {member: [] for member in members}
        """The tallies in which no other member's pods count."""
        self._shared: list[tuple[Tally, list[Member], Needs]] = []
        """Those that several members all have and all count in, with the least that their pods need."""
        for member in members:
            for tally in member.tallies:
                feeders = [other for other in members if tally in other.feeds]
                if feeders in ([], [member]):
                    self._own[member].append(tally)
                elif feeders[0] is member and all(_has_the_like(each, tally, members) for each in feeders):
                    self._shared.append((tally, feeders, _least_needs(feeders)))

    def is_one(self, room: Ints, left: dict[Member, int], room_for: dict[Member, Ints]) -> bool:
        """`room_for` has the slots of each member that has pods left."""
        for member, fitting in room_for.items():
            if min([fitting.sum(), *(_most(tally, fitting) for tally in self._own[member])]) < left[member]:
                return True
        for tally, feeders, least in self._shared:
            if each := [room_for[member] for member in feeders if left[member]]:
                together = np.minimum(np.sum(each, axis=0), slots(room, least))
                if _most(tally, together) < sum(left[member] for member in feeders):
                    return True
        return False


def _most(tally: Tally, room_for: Ints) -> int:
    """Of pods that have this tally, while no others count in it."""
    by_domain = np.bincount(tally.domains, room_for, len(tally.counts)).astype(np.int64)
    if tally.sense is Sense.BESIDE:
        return int(by_domain[tally.counts > 0].sum() if tally.counts.any() else by_domain[1:].max(initial=0))
    if not tally.counts_itself:
        return int(by_domain.sum())
    if tally.sense is Sense.APART:
        return int(by_domain[0] + np.count_nonzero(by_domain[1:]))
    floor = 0 if tally.eligible is None else (tally.counts + by_domain)[tally.eligible].min()
    return int(np.clip(floor + tally.max_skew - tally.counts, 0, by_domain)[1:].sum())


def _has_the_like(member: Member, tally: Tally, members: Sequence[Member]) -> bool:
    return tally.sense is not Sense.BESIDE and any(
        own.gist(members) == tally.gist(members) and np.array_equal(own.domains, tally.domains)
        for own in member.tallies
    )


def _least_needs(members: Sequence[Member]) -> Needs:
    first, *others = (dict(member.shape.needs) for member in members)
    least = {row: min(amount, *(each.get(row, 0) for each in others)) for row, amount in first.items()}
    return tuple((row, amount) for row, amount in least.items() if amount)
