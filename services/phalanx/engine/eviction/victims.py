"""Chooses victims: the most expendable with which the whole unit fits, and none that it can spare."""

from collections.abc import Callable, Iterable, Sequence

import numpy as np

from phalanx.engine.eviction.clearing import Clearing, Option, Take
from phalanx.engine.eviction.preference import Preference
from phalanx.engine.eviction.protection import exposure
from phalanx.engine.placement.constraints import Constraints, is_constrained
from phalanx.engine.placement.fit import domains_for, fit, staying
from phalanx.engine.state.room import Ints, Mask, charge_on
from phalanx.engine.state.runs import Pod
from phalanx.engine.state.shapes import Shape

_CHECKED_ONE_BY_ONE = 16


def choose_victims(
    clearing: Clearing, preference: Preference, cleared: Ints, at_best: dict[Shape, Ints]
) -> bool:
    """Takes them on the clearing. With every candidate gone, the room is `cleared` and holds `at_best`."""
    state, unit, ask, allowed = clearing.state, clearing.unit, clearing.ask, clearing.allowed
    search = _Search(clearing, preference, at_best)
    if not unit.spec.confined:
        found = search.run()
    elif found := search.in_cheapest_domain(domains_for(state, unit, ask, cleared, allowed)):
        clearing.confine(allowed)
    if found:
        search.prune()
    return found


class _Search:
    """Takes victims only where they open a slot, so that a queue's allowance is not spent on useless ones."""

    def __init__(self, clearing: Clearing, preference: Preference, at_best: dict[Shape, Ints]) -> None:
        self._clearing = clearing
        self._preference = preference
        self._at_best = at_best
        self._all = np.arange(len(preference.entries))
        self._obstacles: set[Pod] = set()
        if is_constrained(clearing.state, clearing.unit.job, clearing.ask):
            self._mind_constraints()

    def run(self) -> bool:
        clearing = self._clearing
        parts = sorted(clearing.ask.parts, key=lambda part: self._at_best[part[0]].sum() / part[1])
        for shape, count in parts:
            if not self._open_slots(shape, count, lambda: False):
                return False
        while caps := clearing.caps_hit():
            account, resource = caps[0]
            under = (
                option
                for option in self._preference.options(self._all)
                if account in option.pod.run.charged and resource in dict(option.pod.shape.requests)
            )
            if not any(clearing.take(option) and caps[0] not in clearing.caps_hit() for option in under):
                return False
        return (
            clearing.fits()
            or self._take_until_it_fits(self._options_among(self._obstacles))
            or (
                len(parts) > 1
                and self._open_slots(parts[0][0], 2 * clearing.ask.size, clearing.fits)
                and clearing.fits()
            )
            or self._take_until_it_fits(self._options_on(np.any(list(self._at_best.values()), axis=0)))
        )

    def in_cheapest_domain(self, domains: Sequence[Mask]) -> bool:
        """The cheapest is the one whose least expendable victim is most expendable."""
        clearing, allowed = self._clearing, self._clearing.allowed
        first_rank = np.full(clearing.room.shape[1], len(self._all))
        first_rank[self._preference.nodes[::-1]] = self._all[::-1]
        starts = [int(first_rank[domain].min()) for domain in domains]
        best: list[Take] = []
        for start, domain in sorted(zip(starts, domains, strict=True), key=lambda pair: pair[0]):
            if best and start > cost_of(best)[0] and not clearing.unit.caps:
                break
            clearing.confine(domain if allowed is None else domain & allowed)
            if self.run():
                self.prune()
                if not best or cost_of(clearing.takes) < cost_of(best):
                    best = list(clearing.takes)
            for take in list(clearing.takes):
                clearing.put_back(take)
        for take in best:
            clearing.retake(take)
        return bool(best)

    def prune(self) -> None:
        """Put back every victim that the unit can do without, the least expendable first."""
        clearing = self._clearing
        takes = _dearest_first(clearing.takes)
        for some in [[take] for take in takes] if clearing.needs_only_room else [takes]:
            self._put_back(some, clearing.fits)
        for take in list(clearing.takes):
            if take.option.whole and len(take.run.minimum_pods()) < len(take.run.active):
                self._settle_for_surplus(take)

    def _mind_constraints(self) -> None:
        """Nodes that stay barred with every candidate gone are not worth clearing."""
        state, unit, ask = self._clearing.state, self._clearing.unit, self._clearing.ask
        now = Constraints(state, unit.job, ask.cluster, staying)
        now.members(ask)
        self._obstacles = {option.pod for option in self._options_among(now.obstacles)}
        members = Constraints(
            state, unit.job, ask.cluster, lambda pod: staying(pod) and pod not in self._obstacles
        ).members(ask)
        for shape in self._at_best:
            open_to = [member.unbarred() for member in members if member.shape is shape]
            self._at_best[shape] = self._at_best[shape] * np.any(open_to, axis=0)

    def _options_among(self, pods: set[Pod]) -> Iterable[Option]:
        entries = self._clearing.state.indexes.pod_table.entries
        listed = [entry for run in {pod.run for pod in pods} for entry in entries[run]]
        ranks = np.isin(self._preference.entries, listed).nonzero()[0] if listed else self._all[:0]
        return (option for option in self._preference.options(ranks) if option.pod in pods)

    def _options_on(self, nodes: Mask) -> Iterable[Option]:
        if self._clearing.allowed is not None:
            nodes = nodes & self._clearing.allowed
        return self._preference.options(nodes[self._preference.nodes].nonzero()[0])

    def _open_slots(self, shape: Shape, count: int, enough: Callable[[], bool]) -> bool:
        """Go through the options in order, and take a node's once they add up to one more slot there."""
        clearing = self._clearing
        if clearing.total[shape] >= count:
            return True
        slots = clearing.slots[shape]
        gathered: dict[int, tuple[list[Option], list[int]]] = {}
        counted = set(clearing.gone)
        for option in self._options_on(self._at_best[shape] > slots):
            pod, node = option.pod, option.pod.node
            if node not in gathered:
                gathered[node] = [], clearing.room[:, node].tolist()
            options, potential = gathered[node]
            options.append(option)
            if pod not in counted and pod not in clearing.gone:
                counted.add(pod)
                charge_on(potential, pod.shape.needs, -1)
            while clearing.holds(shape, potential) > slots.item(node):
                if not (self._open_slot(shape, node, options) or self._open_slot(shape, node, options[::-1])):
                    break
                if clearing.total[shape] >= count or enough():
                    return True
        return False

    def _open_slot(self, shape: Shape, node: int, options: Sequence[Option]) -> bool:
        clearing = self._clearing
        slots, takes = clearing.slots[shape], []
        before = slots.item(node)
        for option in options:
            if take := clearing.take(option):
                takes.append(take)
                if slots.item(node) > before:
                    for spare in _dearest_first(takes[:-1]):
                        if not clearing.could_do_without(spare, shape, node, before + 1):
                            continue
                        self._put_back([spare], lambda: slots.item(node) > before)
                    return True
        for take in takes:
            clearing.put_back(take)
        return False

    def _take_until_it_fits(self, options: Iterable[Option]) -> bool:
        taken, check_at = 0, 1
        for option in options:
            if self._clearing.take(option) and (taken := taken + 1) == check_at:
                if self._clearing.fits():
                    return True
                check_at += 1 if taken < _CHECKED_ONE_BY_ONE else taken
        return taken > 0 and self._clearing.fits()

    def _put_back(self, takes: Sequence[Take], suffices: Callable[[], bool]) -> None:
        """All of them if possible, else half by half. A job that goes whole keeps no surplus."""
        clearing, chosen = self._clearing, {None, *takes}
        takes = [take for take in takes if clearing.goes_whole(take.run) in chosen]
        for take in takes:
            clearing.put_back(take)
        if takes and not suffices():
            for take in takes:
                clearing.retake(take)
            if half := len(takes) // 2:
                self._put_back(takes[:half], suffices)
                self._put_back(takes[half:], suffices)

    def _settle_for_surplus(self, whole: Take) -> None:
        """With the other victims gone, some of the job's surplus may do in place of all its pods."""
        clearing = self._clearing
        clearing.by_slots_alone = False
        placed = fit(
            clearing.state, clearing.unit, clearing.ask, clearing.room, clearing.present, clearing.allowed
        )
        if whole not in clearing.takes or not placed:
            return
        old = [take for take in clearing.takes if take.run is whole.run]
        for take in old:
            clearing.put_back(take)
        used, order = set(placed), {pod: place for place, pod in enumerate(whole.run.active.values())}
        pods = sorted(
            exposure(whole.run, clearing.state.policy).surplus,
            key=lambda pod: (pod.node not in used, -pod.since, -pod.index, order[pod]),
        )
        new = [spare for pod in pods if (spare := clearing.take(Option(whole.option.rank, pod, whole=False)))]
        if clearing.fits():
            self._put_back(new[::-1], clearing.fits)
            return
        for take in new:
            clearing.put_back(take)
        for take in old:
            clearing.retake(take)


def _dearest_first(takes: Iterable[Take]) -> list[Take]:
    return sorted(takes, key=lambda take: -take.option.rank)


def cost_of(takes: Iterable[Take]) -> list[int]:
    return sorted((take.option.rank for take in takes), reverse=True)
