"""What a unit asks for: the mixes of pods that would make up a job's minimum, or one surplus pod."""

from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple
from weakref import WeakValueDictionary

from phalanx.engine.state.mixes import Mixes
from phalanx.engine.state.node_sets import node_set_key
from phalanx.engine.state.nodes import Nodes
from phalanx.engine.state.room import Needs
from phalanx.model.jobs.gangs import Gang, Role, Topology
from phalanx.model.pods.quantities import format_quantity
from phalanx.model.pods.resources import MAX_AMOUNT, Amounts, amounts
from phalanx.model.pods.shapes import PodShape

_AMOUNT_BITS = MAX_AMOUNT.bit_length() + 1
"""The highest of them is clear in every amount."""
_MOST_MIXES = 64
_MOST_REMEMBERED = 5000


class Shape:
    """All that decides where a pod may run, prepared for the node matrices. Equal ones are shared."""

    __slots__ = (
        "__weakref__",
        "bottleneck",
        "constrained",
        "guards",
        "needs",
        "node_set_key",
        "packed",
        "pod",
        "requests",
    )

    def __init__(self, pod: PodShape, nodes: Nodes) -> None:
        self.pod = pod
        self.requests = pod.requests
        self.node_set_key = node_set_key(pod)
        self.constrained = any(
            (pod.affinity, pod.anti_affinity, pod.spread, pod.host_ports, pod.claims, pod.storage_classes)
        )
        """Whether other pods or volumes decide where it may run, beyond the room that they take."""
        self.find_rows(nodes)
        self.packed = self.guards = 0
        """The amounts side by side in one number, and the highest bit of each one's place."""
        for _, amount in self.needs:
            self.packed = self.packed << _AMOUNT_BITS | amount
            self.guards = self.guards << _AMOUNT_BITS | 1 << _AMOUNT_BITS - 1

    def find_rows(self, nodes: Nodes) -> None:
        self.needs: Needs = nodes.needs(self.requests)
        parts = [amount / (nodes.totals.get(name) or 1) for name, amount in self.requests]
        self.bottleneck: Needs = (self.needs[parts.index(max(parts))],) if parts else ()
        """The need that will probably run out first. Only speed depends on this guess."""


class Part(NamedTuple):
    shape: Shape
    pods: int


@dataclass(frozen=True, slots=True, eq=False)
class Ask:
    """An exact set of pods. A placement lists their nodes in the order of `parts`, and so of `roles`."""

    parts: tuple[Part, ...]
    roles: tuple[tuple[Role, int], ...]
    requests: Amounts
    size: int
    constrained: bool
    unsupported: bool

    def needs(self, resource: str) -> str:
        """For people."""
        return f"needs {format_quantity(resource, dict(self.requests)[resource])} {resource}"


@dataclass(frozen=True, slots=True, eq=False)
class Demand:
    """A unit is satisfied by any one of its asks. It has none while too few of its pods exist."""

    spec: "Spec"
    asks: tuple[Ask, ...]
    surplus: bool
    uniform: Part | None
    """Set if it has one ask, of pods that are all alike and need nothing but room."""
    mixes: Mixes | None = None
    """Set if its asks are only a sample of the mixes that would do."""


class Spec:
    """A gang, prepared for the engine. Equal gangs share one."""

    def __init__(self, gang: Gang, shapes: Mapping[str, Shape]) -> None:
        self.gang = gang
        self.shapes = shapes
        self.roles = {role.name: role for role in gang.roles}
        self.role_minimums = [(role.name, role.min_available) for role in gang.roles if role.min_available]
        self.sizes = {role.name: role.replicas for role in gang.roles}
        self.replicas = sum(self.sizes.values())
        self.fewest_pods = max(1, gang.min_available, sum([least for _, least in self.role_minimums]))
        self.topology = gang.topology if gang.topology and gang.topology != Topology() else None
        self.confined = bool(self.topology and self.topology.required)
        """Whether its pods must share a domain."""
        self.has_subgroups = any(role.subgroup for role in gang.roles)
        self.grows_by_subgroups = self.has_subgroups and any(role.subgroup_size for role in gang.roles)
        self.repels = any(shape.pod.anti_affinity for shape in shapes.values())
        self.requests = self.requests_of([(role, role.replicas) for role in gang.roles])
        self._demands: dict[object, Demand] = {}
        self._mixed: dict[tuple[Mixes, tuple[int, ...]], Ask] = {}
        self.fresh = self.minimum({}, self.sizes, running=False)

    @cached_property
    def least_requests(self) -> Amounts:
        """What every one of its pods requests at least."""
        return _least_of([role.shape.requests for role in self.gang.roles])

    def is_whole(self, have: Mapping[str, int]) -> bool:
        """Whether so many pods of each role make up the minimum."""
        if sum(have.values()) < self.gang.min_available:
            return False
        return not self.role_minimums or all(have.get(name, 0) >= least for name, least in self.role_minimums)

    def is_uniform(self, ask: Ask) -> bool:
        """Whether the ask has one shape, and no constraint of its own."""
        return len(ask.parts) == 1 and not (
            self.confined or self.has_subgroups or ask.unsupported or ask.constrained
        )

    def minimum(self, have: Mapping[str, int], startable: Mapping[str, int], *, running: bool) -> Demand:
        """What a job lacks to be whole. With nothing running that is at least one pod."""
        least = {name: max(0, wanted - have.get(name, 0)) for name, wanted in self.role_minimums}
        size = max(self.gang.min_available - sum(have.values()), sum(least.values()), 0 if running else 1)
        if self.grows_by_subgroups:
            uncut = {
                name: min(count, least.get(name, 0)) if self.roles[name].subgroup_size else count
                for name, count in startable.items()
            }
            if (demand := self._demand(least, uncut, size, surplus=False)).asks:
                return demand
        return self._demand(least, startable, size, surplus=False)

    def surplus(self, have: Mapping[str, int], startable: Mapping[str, int]) -> Demand:
        if self.grows_by_subgroups:
            return self._next_subgroups(have, startable)
        open_roles = tuple([name for name, count in startable.items() if count])
        if open_roles not in self._demands:
            self._demands[open_roles] = self._demand({}, startable, 1, surplus=True)
        return self._demands[open_roles]

    def requests_of(self, roles: Sequence[tuple[Role, int]]) -> Amounts:
        if len(roles) == 1:
            ((role, count),) = roles
            return tuple([(resource, amount * count) for resource, amount in role.shape.requests if count])
        total: dict[str, int] = {}
        for role, count in roles:
            for resource, amount in role.shape.requests:
                total[resource] = total.get(resource, 0) + amount * count
        return amounts(total)

    def ask(self, roles: Sequence[tuple[Role, int]]) -> Ask:
        """`roles` must list those of one shape next to each other."""
        parts: dict[Shape, int] = {}
        for role, count in roles:
            shape = self.shapes[role.name]
            parts[shape] = parts.get(shape, 0) + count
        constrained = unsupported = False
        for shape in parts:
            constrained |= shape.constrained
            unsupported |= bool(shape.pod.unsupported)
        requests, size = self.requests_of(roles), sum(parts.values())
        return Ask(
            tuple(map(Part._make, parts.items())), tuple(roles), requests, size, constrained, unsupported
        )

    def ask_for(self, mixes: Mixes, split: tuple[int, ...]) -> Ask:
        """The same object for the same mix, since answers are remembered by ask."""
        if len(self._mixed) > _MOST_REMEMBERED:
            self._mixed.clear()
        if (mixes, split) not in self._mixed:
            self._mixed[mixes, split] = self.ask(mixes.roles(split))
        return self._mixed[mixes, split]

    def _demand(
        self, least: Mapping[str, int], most: Mapping[str, int], size: int, *, surplus: bool
    ) -> Demand:
        bounds = tuple([(least.get(name, 0), min(most.get(name, 0), size)) for name in self.roles])
        key = (bounds, size, surplus)
        if (demand := self._demands.get(key)) is None:
            mixes: Mixes | None = None
            asks: tuple[Ask, ...] = ()
            if len(bounds) == 1 and bounds[0][0] <= size == bounds[0][1] > 0:
                asks = (self.ask([(self.gang.roles[0], size)]),)
            elif all(low <= high for low, high in bounds):
                mixes = Mixes(self.gang.roles, self.shapes, bounds, size)
                asks = tuple(self.ask(mixes.roles(split)) for split in mixes.splits(_MOST_MIXES))
            uniform = asks[0].parts[0] if len(asks) == 1 and self.is_uniform(asks[0]) else None
            more = mixes if len(asks) == _MOST_MIXES else None
            demand = self._demands[key] = Demand(self, asks, surplus, uniform, more)
        return demand

    def _next_subgroups(self, have: Mapping[str, int], startable: Mapping[str, int]) -> Demand:
        """One pod of a role that grows by pods, or else all that the next subgroup of another lacks."""
        wanted: dict[object, list[tuple[Role, int]]] = {}
        for role in self.gang.roles:
            if (count := startable.get(role.name, 0)) and role.subgroup and role.subgroup.size:
                size, name = role.subgroup.size, role.subgroup.name
                lacking = count if name else -have.get(role.name, 0) % size or size
                if lacking <= count:
                    wanted.setdefault(name or role, []).append((role, lacking))
            elif count:
                wanted[role] = [(role, 1)]
        first = list(wanted.values())[:_MOST_MIXES]
        key = tuple((role.name, count) for roles in first for role, count in roles)
        if key not in self._demands:
            asks = [self.ask(sorted(roles, key=self._by_shape)) for roles in first]
            self._demands[key] = Demand(self, tuple(asks), True, None)
        return self._demands[key]

    def _by_shape(self, role: tuple[Role, int]) -> int:
        return list(self.shapes.values()).index(self.shapes[role[0].name])


def _least_of(requests: Sequence[Amounts]) -> Amounts:
    least = requests[0] if requests else ()
    for other in map(dict, requests[1:]):
        least = tuple([(name, min(amount, other[name])) for name, amount in least if name in other])
    return least


class Catalog:
    """Prepares each distinct gang and shape once, and forgets those that no job uses."""

    def __init__(self, nodes: Nodes) -> None:
        self._nodes = nodes
        self._shapes: WeakValueDictionary[PodShape, Shape] = WeakValueDictionary()
        self._specs: WeakValueDictionary[Gang, Spec] = WeakValueDictionary()
        # Hashing a gang walks all its fields. The entry keeps the gang alive, so its id stays its own.
        self._by_identity: dict[int, tuple[Gang, Spec]] = {}

    def spec(self, gang: Gang) -> Spec:
        if known := self._by_identity.get(id(gang)):
            return known[1]
        spec = self._specs.get(gang)
        if spec is None:
            spec = self._specs[gang] = Spec(gang, {role.name: self._shape(role.shape) for role in gang.roles})
        if len(self._by_identity) > _MOST_REMEMBERED:
            self._by_identity.clear()
        self._by_identity[id(gang)] = gang, spec
        return spec

    def keep_only(self, specs: Collection[Spec]) -> None:
        """After the resources' rows have moved."""
        self._by_identity.clear()
        self._specs = WeakValueDictionary({spec.gang: spec for spec in specs})
        self._shapes = WeakValueDictionary(
            {each.pod: each for spec in specs for each in spec.shapes.values()}
        )
        for shape in self._shapes.values():
            shape.find_rows(self._nodes)

    def _shape(self, pod: PodShape) -> Shape:
        shape = self._shapes.get(pod)
        if shape is None:
            shape = self._shapes[pod] = Shape(pod, self._nodes)
        return shape
