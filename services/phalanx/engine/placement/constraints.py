"""The hard constraints that depend on other pods, with kube-scheduler's meaning.

Each is a count of pods per domain. Pods that are being planned add to the counts like those that run.
"""

from collections.abc import Callable, Hashable, Iterable, Iterator, Sequence
from dataclasses import dataclass
from enum import Enum, auto
from functools import partial
from itertools import islice, product

import numpy as np

from phalanx.engine.placement.allocations import Allocations, Present, Seat
from phalanx.engine.placement.volumes import reaches_volumes
from phalanx.engine.state.demand import Ask
from phalanx.engine.state.indexes.neighbours import (
    Group,
    Traits,
    narrowed,
    selector_of,
    term_matches,
    traits_of,
)
from phalanx.engine.state.room import Ints, Mask, slots
from phalanx.engine.state.runs import Pod
from phalanx.engine.state.shapes import Shape
from phalanx.engine.state.state import State
from phalanx.model.jobs.gangs import Job, Presence, Role
from phalanx.model.pods.shapes import HostPort, PodTerm, Spread

_ANY_ADDRESS = ("", "0.0.0.0")


@dataclass(frozen=True, slots=True)
class Planned:
    """Another job's pods that would run, to be counted as if they did."""

    job: Job
    ask: Ask
    placed: list[int]
    seats: Sequence[Seat] = ()


class Sense(Enum):
    APART = auto()
    BESIDE = auto()
    EVEN = auto()


@dataclass(slots=True, eq=False)
class Tally:
    """One constraint on one role's pods. Domain 0 stands for the nodes that are in no domain."""

    name: str
    sense: Sense
    domains: Ints
    counts: Ints
    counted: Callable[[Traits], bool]
    counts_itself: bool
    max_skew: int = 0
    eligible: Ints | None = None
    """The domains among which a spread finds its emptiest. None if there are too few, which counts as 0."""
    _fine: Mask | None = None
    """The last answer of `allows`, which a pod that fills a domain of one node need not throw away."""
    _emptiest: int = 0
    _as_empty: int = 0
    """How many domains have that count."""
    _sizes: Ints | None = None

    def add(self, node: int, step: int) -> None:
        if domain := self.domains[node]:
            self._as_empty -= self.counts.item(domain) == self._emptiest
            self.counts[domain] += step
            if self._fine is None or step < 0 or not self._as_empty or self._size_of(domain) > 1:
                self._fine = None
            else:
                self._fine[node] = self.counts.item(domain) <= self._most

    def allows(self, first_of_its_kind: bool) -> Mask:
        """Callers must not write to it, or keep it past an `add`."""
        if self.sense is Sense.BESIDE:
            return self._by_node(self.counts >= (0 if first_of_its_kind else 1))
        if self._fine is None:
            self._emptiest, self._as_empty = 0, len(self.counts)
            if self.eligible is not None:
                self._emptiest = int((counts := self.counts[self.eligible]).min())
                self._as_empty = int(np.count_nonzero(counts == self._emptiest))
            self._fine = self._by_node(self.counts <= self._most)
        return self._fine

    def gist(self, members: "Sequence[Member]") -> Hashable:
        """Equal for tallies on the same domains that will allow the same, wherever these members go."""
        feeders = tuple(self in member.feeds for member in members)
        return self.name, self.max_skew, self.eligible is None, self.counts.tobytes(), feeders

    @property
    def _most(self) -> int:
        """The highest count of a domain that takes one more pod."""
        return 0 if self.sense is Sense.APART else self._emptiest + self.max_skew - self.counts_itself

    def _by_node(self, fine: Mask) -> Mask:
        fine[0] = self.sense is Sense.APART
        by_node: Mask = fine.take(self.domains)
        return by_node

    def _size_of(self, domain: int) -> int:
        if self._sizes is None:
            self._sizes = np.bincount(self.domains)
        return self._sizes.item(domain)


@dataclass(slots=True, eq=False)
class Member:
    """The pods of one role in the unit that is being placed."""

    shape: Shape
    count: int
    traits: Traits
    usable: Mask
    tallies: list[Tally]
    feeds: list[Tally]
    """The tallies, of any member, in which its pods count."""
    devices: Allocations | None = None
    """Set, and the same for all members, if any of them has claims."""

    def room_for(self, room: Ints, allowed: Mask) -> Ints:
        """Its slots on each node, by the room, by what bars it and by the devices."""
        room_for = slots(room, self.shape.needs) * (self.unbarred() & allowed)
        return self.devices.room_for(self.shape, room_for, self.count) if self.devices else room_for

    def allowed(self) -> Mask:
        affinities = [tally for tally in self.tallies if tally.sense is Sense.BESIDE and tally.name != VOLUME]
        first = all(tally.counts_itself and not tally.counts.any() for tally in affinities)
        allowed = self.usable
        for tally in self.tallies:
            allowed = allowed & tally.allows(not tally.counts.any() if tally.name == VOLUME else first)
        return allowed

    def unbarred(self) -> Mask:
        """The nodes from which no port, anti-affinity or claim keeps it."""
        apart = [tally.allows(False) for tally in self.tallies if tally.sense is Sense.APART]
        unbarred: Mask = np.logical_and.reduce([self.usable, *apart])
        return unbarred

    def put(self, node: int, step: int = 1) -> None:
        for tally in self.feeds:
            tally.add(node, step)
        if self.devices:
            self.devices.put(self.shape, node, step)


VOLUME = "volumes"


def is_constrained(state: State, job: Job, ask: Ask) -> bool:
    """Whether any constraint bears on these pods: their own, or another pod's anti-affinity."""
    if ask.constrained or not state.indexes.neighbours.any_repels:
        return ask.constrained
    return any(state.indexes.neighbours.wary_of(job.pod_labels(role)) for role, _ in ask.roles)


class Constraints:
    """No pod of another cluster counts."""

    def __init__(self, state: State, job: Job, cluster: str, present: Present) -> None:
        self._state = state
        self._job = job
        self._present = present
        self._cluster = cluster
        self._namespaces = state.around.of(cluster).namespace_labels
        self._within = state.nodes.of_cluster(cluster)
        self.obstacles: set[Pod] = set()
        """Our pods that count against the members built so far."""

    def members(self, ask: Ask, planned: Planned | None = None) -> list[Member]:
        members = [
            self._member(role, of, count) for (role, count), of in zip(ask.roles, ask.shapes, strict=True)
        ]
        if any(shape.claimed.claims for shape in ask.shapes):
            devices = Allocations(self._state, self._cluster, self._present, planned.seats if planned else ())
            for member in members:
                member.devices = devices
            self.obstacles.update(filter(self._present, self._state.tenants.everywhere()))
        others = (
            [(traits_of(planned.job, role), count) for role, count in planned.ask.roles] if planned else []
        )
        wary = [
            traits
            for traits in (*(member.traits for member in members), *(each for each, _ in others))
            if traits.anti_affinity
        ]
        for member in members:
            member.tallies += self._aversions_to(member.traits, wary)
        tallies = [tally for member in members for tally in member.tallies]
        for member in members:
            member.feeds = [tally for tally in tallies if tally.counted(member.traits)]
        nodes = iter(planned.placed if planned else ())
        for traits, count in others:
            for node, tally in product(
                islice(nodes, count), [tally for tally in tallies if tally.counted(traits)]
            ):
                tally.add(node, 1)
        return members

    def _member(self, role: Role, shape: Shape, count: int) -> Member:
        own, pod = traits_of(self._job, role), role.shape
        tallies = [
            *self._ports(own),
            *self._volumes(own),
            *self._affinities(own, pod.affinity),
            *(self._anti_affinity(own, term) for term in pod.anti_affinity),
            *(self._spread(own, shape, spread) for spread in pod.spread),
        ]
        return Member(
            shape,
            count,
            own,
            self._state.node_set(shape).usable & reaches_volumes(self._state, self._job, shape),
            tallies,
            [],
        )

    def _ports(self, own: Traits) -> Iterator[Tally]:
        for port in own.host_ports:
            users = self._state.indexes.neighbours.on_port(port)
            name = f"host port {port.port}"
            yield self._tally(name, Sense.APART, self._each_node(), own, users, partial(_clashes, port))

    def _volumes(self, own: Traits) -> Iterator[Tally]:
        for name in own.claims:
            if claim := self._state.around.claims.get((self._cluster, own.namespace, name)):
                users = self._state.indexes.neighbours.mounting(own.namespace, name)
                mounts = partial(_mounts, own.namespace, name)
                if claim.one_pod:
                    everywhere = np.ones(self._state.nodes.width, np.int64), 2
                    yield self._tally(
                        f'ReadWriteOncePod claim "{name}"', Sense.APART, everywhere, own, users, mounts
                    )
                if claim.one_node:
                    yield self._tally(VOLUME, Sense.BESIDE, self._each_node(), own, users, mounts)

    def _affinities(self, own: Traits, terms: Sequence[PodTerm]) -> Iterator[Tally]:
        """Only a pod that matches all the terms counts for any of them."""

        def counted(other: Traits) -> bool:
            return all(term_matches(term, own, other, self._namespaces) for term in terms)

        for term in terms:
            found = self._state.indexes.neighbours.selected_by(selector_of(term, own))
            domains = self._state.nodes.domains(term.topology_key)
            yield self._tally(
                f"pod affinity on {term.topology_key}", Sense.BESIDE, domains, own, found, counted
            )

    def _anti_affinity(self, own: Traits, term: PodTerm) -> Tally:
        found = self._state.indexes.neighbours.selected_by(selector_of(term, own))
        domains = self._state.nodes.domains(term.topology_key)
        counted = partial(term_matches, term, own, namespaces=self._namespaces)
        return self._tally(
            f"pod anti-affinity on {term.topology_key}", Sense.APART, domains, own, found, counted
        )

    def _aversions_to(self, own: Traits, planned: Sequence[Traits]) -> Iterator[Tally]:
        """Anti-affinity the other way round: that of other pods to this one."""

        def repels(key: str, other: Traits) -> bool:
            return any(
                term.topology_key == key and term_matches(term, other, own, self._namespaces)
                for term in other.anti_affinity
            )

        found = list(self._state.indexes.neighbours.wary_of(own.labels))
        wary = [*(group.traits for group in found), *planned]
        for key in sorted({term.topology_key for other in wary for term in other.anti_affinity}):
            name, domains = f"other pods' anti-affinity on {key}", self._state.nodes.domains(key)
            yield self._tally(name, Sense.APART, domains, own, found, partial(repels, key))

    def _spread(self, own: Traits, shape: Shape, spread: Spread) -> Tally:
        nodes, node_set = self._state.nodes, self._state.node_set(shape)
        included = node_set.selected.copy() if spread.honors_node_affinity else self._within.copy()
        if spread.honors_taints:
            included &= node_set.tolerated
        for each in shape.pod.spread:
            included &= nodes.domains(each.topology_key)[0] > 0
        numbers, size = nodes.domains(spread.topology_key)
        selector = spread.selector and narrowed(spread.selector, own.labels, spread.match_label_keys)

        def counted(other: Traits) -> bool:
            # kube-scheduler counts no pod for an empty selector.
            if selector is None or not selector.requirements:
                return False
            return other.namespace == own.namespace and selector.matches(other.labels)

        found = self._state.indexes.neighbours.selected_by(selector)
        name = f"topology spread on {spread.topology_key}"
        tally = self._tally(name, Sense.EVEN, (numbers * included, size), own, found, counted)
        eligible = np.flatnonzero(np.bincount(numbers[included]))
        tally.max_skew = spread.max_skew
        tally.eligible = eligible if len(eligible) >= max(1, spread.min_domains) else None
        return tally

    def _each_node(self) -> tuple[Ints, int]:
        width = self._state.nodes.width
        return np.arange(1, width + 1), width + 1

    def _tally(
        self,
        name: str,
        sense: Sense,
        domains: tuple[Ints, int],
        own: Traits,
        groups: Iterable[Group],
        counted: Callable[[Traits], bool],
    ) -> Tally:
        tally = Tally(
            name, sense, domains[0] * self._within, np.zeros(domains[1], np.int64), counted, counted(own)
        )
        skips_terminating = sense is Sense.EVEN
        for group in groups:
            if counted(group.traits):
                if group.foreign_node is not None and not (skips_terminating and group.terminating):
                    tally.add(group.foreign_node, 1)
                for pod in group.pods:
                    if self._present(pod) and not (skips_terminating and pod.presence is Presence.LEAVING):
                        tally.add(pod.node, 1)
                        if sense is not Sense.BESIDE:
                            self.obstacles.add(pod)
        return tally


def _clashes(port: HostPort, other: Traits) -> bool:
    return any(
        (used.port, used.protocol) == (port.port, port.protocol)
        and (used.ip == port.ip or used.ip in _ANY_ADDRESS or port.ip in _ANY_ADDRESS)
        for used in other.host_ports
    )


def _mounts(namespace: str, claim: str, other: Traits) -> bool:
    return other.namespace == namespace and claim in other.claims
