"""What a unit asks for: the mixes of pods that would make up a job's minimum, or one surplus pod."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from operator import methodcaller
from typing import NamedTuple

from phalanx.engine.state.amounts import Counts, amount_text, summed, with_type
from phalanx.engine.state.mixes import Mixes
from phalanx.engine.state.shapes import Shape
from phalanx.model.jobs.gangs import Gang, Role, Topology

_MOST_MIXES = 64
_MOST_REMEMBERED = 5000


class Part(NamedTuple):
    shape: Shape
    pods: int


@dataclass(frozen=True, slots=True, eq=False)
class Ask:
    """An exact set of pods. A placement lists their nodes in the order of `parts`, and so of `roles`."""

    parts: tuple[Part, ...]
    roles: tuple[tuple[Role, int], ...]
    shapes: tuple[Shape, ...]
    """For each of `roles`. A role whose pods get several device types is there once for each."""
    requests: Counts
    size: int
    constrained: bool
    unsupported: bool
    uses_devices: bool
    variants: "dict[object, Ask]" = field(default_factory=dict)
    """Each is made once, since answers are remembered by ask."""

    @property
    def cluster(self) -> str:
        return self.shapes[0].cluster

    @property
    def is_untyped(self) -> bool:
        """Its devices may be of any types."""
        return self.uses_devices and all(shape.device_type is None for shape in self.shapes)

    def of_type(self, device_type: str | None) -> "Ask":
        if device_type is None or not self.is_untyped:
            return self
        return self._with_shapes(device_type, methodcaller("of_type", device_type))

    def narrowed(self) -> "list[Ask]":
        most = max(len(shape.claimed.narrowed) for shape in self.shapes)
        return [self._with_shapes(number, methodcaller("narrowed", number)) for number in range(most)]

    def split(self, counts: Sequence[Mapping[str, int]]) -> "Ask":
        """With so many pods of each role on each device type."""
        if (key := tuple(tuple(sorted(each.items())) for each in counts)) not in self.variants:
            if len(self.variants) > _MOST_REMEMBERED:
                self.variants.clear()
            by_shape: dict[Shape, dict[Role, int]] = {}
            for (role, _), shape, by_type in zip(self.roles, self.shapes, key, strict=True):
                for device_type, count in by_type:
                    of_shape = by_shape.setdefault(shape.of_type(device_type), {})
                    of_shape[role] = of_shape.get(role, 0) + count
            roles = [each for of_shape in by_shape.values() for each in of_shape.items()]
            types = {shape.device_type for shape in by_shape} - {None}
            shapes = [shape for shape, of_shape in by_shape.items() for _ in of_shape]
            self.variants[key] = self.of_type(types.pop()) if len(types) == 1 else ask_of(roles, shapes)
        return self.variants[key]

    def pods(self) -> list[tuple[Role, Shape]]:
        """In the order of a placement."""
        pairs = zip(self.roles, self.shapes, strict=True)
        return [(role, shape) for (role, count), shape in pairs for _ in range(count)]

    def _with_shapes(self, key: object, change: Callable[[Shape], Shape]) -> "Ask":
        if key not in self.variants:
            self.variants[key] = ask_of(self.roles, list(map(change, self.shapes)))
        return self.variants[key]

    def needs(self, resource: str) -> str:
        """For people."""
        return f"needs {amount_text(resource, dict(self.requests)[resource])} {resource}"


def ask_of(roles: Sequence[tuple[Role, int]], shapes: Sequence[Shape]) -> Ask:
    """`roles` must list those of one shape next to each other."""
    parts: dict[Shape, int] = {}
    for (_, count), shape in zip(roles, shapes, strict=True):
        parts[shape] = parts.get(shape, 0) + count
    constrained = unsupported = uses_devices = False
    for shape in parts:
        constrained |= shape.constrained
        unsupported |= bool(shape.pod.unsupported or shape.claimed.problem)
        uses_devices |= shape.uses_devices
    pods, terms = tuple(map(Part._make, parts.items())), (constrained, unsupported, uses_devices)
    return Ask(pods, tuple(roles), tuple(shapes), _requests_of(pods), sum(parts.values()), *terms)


def _requests_of(parts: Sequence[tuple[Shape, int]]) -> Counts:
    """A claim that pods share counts once."""
    if len(parts) == 1 and not parts[0][0].claimed.claims:
        ((shape, count),) = parts
        return tuple([(resource, amount * count) for resource, amount in shape.requests if count])
    total, seen = [(name, amount * count) for shape, count in parts for name, amount in shape.requests], {""}
    for shape, count in parts:
        for claim, charges in zip(shape.claimed.claims, shape.claimed.charges, strict=True):
            if claim.shared_as and count:
                repeats = count - (claim.shared_as not in seen)
                total += [(name, -amount * repeats) for name, amount in with_type(charges, shape.device_type)]
                seen.add(claim.shared_as)
    return summed(total)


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
    device_types: tuple[str, ...] = ()
    """Those of which its asks are, if its job lists any."""
    choices: "tuple[Demand, ...]" = ()
    """If it may go to several clusters, its demand in each. It has all their asks."""

    @property
    def by_cluster(self) -> "tuple[Demand, ...]":
        return self.choices or (self,)


class Spec:
    """A gang, prepared for the engine. Equal gangs share one."""

    def __init__(
        self, gang: Gang, shapes: Mapping[str, Shape], cluster: str, choices: "Sequence[Spec]" = ()
    ) -> None:
        """With `choices`, one for each of several clusters, its own shapes only say what its pods request."""
        self.gang = gang
        self.cluster = cluster
        self.choices = choices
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
        self.has_claims = any(shape.pod.device_claims for shape in shapes.values())
        self._demands: dict[object, Demand] = {}
        self._mixed: dict[tuple[Mixes, tuple[int, ...]], Ask] = {}
        self.fresh = self.minimum({}, self.sizes, running=False)

    @cached_property
    def least_requests(self) -> Counts:
        """What every one of its pods requests at least."""
        return _least_of([shape.plain for shape in self.shapes.values()])

    def in_cluster(self, cluster: str) -> "Spec | None":
        return next((each for each in self.choices or (self,) if each.cluster == cluster), None)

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

    def minimum(
        self,
        have: Mapping[str, int],
        startable: Mapping[str, int],
        *,
        running: bool,
        device_type: str | None = None,
    ) -> Demand:
        """What a job lacks to be whole. With nothing running that is at least one pod."""
        if self.choices:
            return self._anywhere(
                tuple([each.minimum(have, startable, running=running) for each in self.choices])
            )
        return self._of_its_types(self._minimum(have, startable, running), device_type)

    def surplus(
        self, have: Mapping[str, int], startable: Mapping[str, int], device_type: str | None
    ) -> Demand:
        return self._of_its_types(self._surplus(have, startable), device_type)

    def _anywhere(self, choices: tuple[Demand, ...]) -> Demand:
        if choices not in self._demands:
            asks = tuple([ask for each in choices for ask in each.asks])
            mixes = next(filter(None, (each.mixes for each in choices)), None)
            self._demands[choices] = Demand(self, asks, False, None, mixes, choices[0].device_types, choices)
        return self._demands[choices]

    def _of_its_types(self, demand: Demand, device_type: str | None) -> Demand:
        """A job that lists types gets one for all its pods: the one that it has, or the first that does."""
        if not (self.gang.device_types or self.has_claims):
            return demand
        if (demand, device_type) not in self._demands:
            types = (device_type,) if device_type else self.gang.device_types
            asks = [each for ask in demand.asks for each in (ask, *ask.narrowed())]
            asks = list(dict.fromkeys(ask.of_type(name) for name in types for ask in asks)) or asks
            uniform = asks[0].parts[0] if demand.uniform and len(asks) == 1 else None
            self._demands[demand, device_type] = Demand(
                self, tuple(asks), demand.surplus, uniform, demand.mixes, types
            )
        return self._demands[demand, device_type]

    def _minimum(self, have: Mapping[str, int], startable: Mapping[str, int], running: bool) -> Demand:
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

    def _surplus(self, have: Mapping[str, int], startable: Mapping[str, int]) -> Demand:
        if self.grows_by_subgroups:
            return self._next_subgroups(have, startable)
        open_roles = tuple([name for name, count in startable.items() if count])
        if open_roles not in self._demands:
            self._demands[open_roles] = self._demand({}, startable, 1, surplus=True)
        return self._demands[open_roles]

    def requests_of(self, roles: Sequence[tuple[Role, int]]) -> Counts:
        return _requests_of([(self.shapes[role.name], count) for role, count in roles])

    def ask(self, roles: Sequence[tuple[Role, int]]) -> Ask:
        """`roles` must list those of one shape next to each other."""
        return ask_of(roles, [self.shapes[role.name] for role, _ in roles])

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


def _least_of(requests: Sequence[Counts]) -> Counts:
    least = requests[0] if requests else ()
    for other in map(dict, requests[1:]):
        least = tuple([(name, min(amount, other[name])) for name, amount in least if name in other])
    return least
