"""Keeps a job's pods close together: in one domain of a label, or in as few as possible."""

from collections.abc import Callable, Iterator, Sequence

import numpy as np

from phalanx.engine.state.nodes import Nodes
from phalanx.engine.state.room import Ints, Mask
from phalanx.model.jobs.gangs import Topology

Placer = Callable[[Mask], list[int] | None]


class Gathering:
    """`room_for` and `counts` tell, for each shape of pod, how many fit on each node and how many must."""

    def __init__(
        self,
        nodes: Nodes,
        room_for: Sequence[Ints],
        counts: Sequence[int],
        taken: Sequence[int],
        place: Placer,
    ) -> None:
        self._nodes = nodes
        self._parts = list(zip(room_for, counts, strict=True))
        self._room_for, self._count = min(self._parts, key=lambda part: part[0].sum() / part[1])
        self._taken = list(taken)
        """The nodes that the job already has."""
        self._place = place

    def place(self, topology: Topology) -> list[int] | None:
        everywhere = np.ones(self._nodes.width, np.bool_)
        if not topology.required:
            return self._close(topology.preferred, everywhere)
        domains = list(self.fitting_domains(topology.required, everywhere))
        for label in topology.preferred:
            for within in domains:
                for domain in self.fitting_domains(label, within):
                    if self._place(domain):
                        return self._close(topology.preferred, domain)
        return next(filter(None, (self._close(topology.preferred, within) for within in domains)), None)

    def fitting_domains(self, label: str, within: Mask) -> Iterator[Mask]:
        """The domains that may hold all the pods, tightest first. A job with pods has only theirs."""
        numbers, size = self._nodes.domains(label)
        fits = np.ones(size, np.bool_)
        for room_for, count in self._parts:
            fits &= np.bincount(numbers, room_for * within, size) >= count
        fits[0] = False
        if own := [number for number in numbers[self._taken].tolist() if number]:
            fits &= np.arange(size) == own[0]
        found = fits.nonzero()[0]
        room = np.bincount(numbers, self._room_for * within, size)[found]
        for number in found[room.argsort(kind="stable")].tolist():
            yield within & (numbers == number)

    def _close(self, labels: Sequence[str], within: Mask) -> list[int] | None:
        """In one domain of the narrowest label that has one, and in few domains of the narrower labels."""
        anywhere = self._place(within)
        if anywhere is None or not labels:
            return anywhere
        for level, label in enumerate(labels):
            for domain in self.fitting_domains(label, within):
                if placed := self._place(domain):
                    return self._in_few(labels[:level], domain, placed)
        return self._in_few(labels, within, anywhere)

    def _in_few(self, labels: Sequence[str], within: Mask, placed: list[int]) -> list[int]:
        for label in reversed(labels):
            for fewer in self._covers(label, within):
                if closer := self._place(fewer):
                    within, placed = fewer, closer
                    break
        return placed

    def _covers(self, label: str, within: Mask) -> Iterator[Mask]:
        """Ever larger sets of domains: the job's own, then the roomiest, and the tightest for the rest."""
        numbers, size = self._nodes.domains(label)
        room = np.bincount(numbers, self._room_for * within, size)
        chosen = np.zeros(size, np.bool_)
        chosen[numbers[self._taken]] = True
        others = [
            number for number in (-room).argsort(kind="stable").tolist() if number and not chosen[number]
        ]
        lacking = self._count - room[chosen].sum()
        while others and lacking > 0:
            enough = [number for number in others if room[number] >= lacking]
            number = min(enough, key=room.item) if enough else others[0]
            others.remove(number)
            chosen[number] = True
            lacking -= room[number]
        yield within & chosen[numbers]
        more = 1
        while others:
            chosen[others[:more]] = True
            others, more = others[more:], 2 * more
            yield within & chosen[numbers]
