"""What a unit asks for: the mixes of pods that would make up a job's minimum, or one surplus pod."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from weakref import WeakValueDictionary

from phalanx.engine.nodes import Nodes, Request
from phalanx.engine.sites import site_key
from phalanx.model.jobs import Gang, Role, Topology
from phalanx.model.resources import MAX_AMOUNT, Amounts, amounts
from phalanx.model.shapes import PodShape

AMOUNT_BITS = MAX_AMOUNT.bit_length() + 1
"""The highest of them is clear in every amount."""
_MOST_MIXES = 64
_MOST_REMEMBERED = 50_000


class Kind:
    """A pod shape, prepared for the node matrices. Equal shapes share one."""

    __slots__ = ("__weakref__", "family", "packed", "request", "shape", "site_key", "social")

    def __init__(self, shape: PodShape, request: Request) -> None:
        self.shape = shape
        self.request = request
        self.site_key = site_key(shape)
        self.family = f"{self.site_key}{[row for row, _ in request]}"
        """Equal for kinds that differ only in their amounts."""
        self.packed = sum(amount << (AMOUNT_BITS * place) for place, (_, amount) in enumerate(request))
        """The amounts side by side in one number."""
        self.social = bool(
            shape.affinity or shape.anti_affinity or shape.spread or shape.host_ports or shape.claims
        ) or bool(shape.storage_classes)
        """Whether other pods decide where it may run, beyond the room that they take."""


@dataclass(frozen=True, slots=True, eq=False)
class Ask:
    """An exact set of pods. A placement lists their nodes in the order of `parts`, and so of `roles`."""

    parts: tuple[tuple[Kind, int], ...]
    roles: tuple[tuple[Role, int], ...]
    requests: Amounts
    size: int
    social: bool
    unsupported: bool


@dataclass(frozen=True, slots=True, eq=False)
class Demand:
    """A unit is satisfied by any one of its asks. It has none while too few of its pods exist."""

    spec: "Spec"
    asks: tuple[Ask, ...]
    surplus: bool


class Spec:
    """A gang, prepared for the engine. Equal gangs share one."""

    def __init__(self, gang: Gang, kinds: Mapping[str, Kind]) -> None:
        self.gang = gang
        self.kinds = kinds
        self.roles = {role.name: role for role in gang.roles}
        self.role_minimums = [(role.name, role.min_available) for role in gang.roles if role.min_available]
        self.replicas = gang.replicas
        self.fewest_pods = max(1, gang.min_available, sum(least for _, least in self.role_minimums))
        self.topology = gang.topology if gang.topology and gang.topology != Topology() else None
        self.confined = bool(self.topology and self.topology.required)
        """Whether its pods must share a domain."""
        self.repels = any(kind.shape.anti_affinity for kind in kinds.values())
        self.requests = self.requests_of([(role, role.replicas) for role in gang.roles])
        shapes = [dict(kind.shape.requests) for kind in dict.fromkeys(kinds.values())] or [{}]
        self.least_requests = amounts({name: min(each.get(name, 0) for each in shapes) for name in shapes[0]})
        """What every one of its pods requests at least."""
        self._demands: dict[object, Demand] = {}
        self.fresh = self.minimum({}, {role.name: role.replicas for role in gang.roles}, running=False)

    def is_whole(self, have: Mapping[str, int]) -> bool:
        """Whether so many pods of each role make up the minimum."""
        if sum(have.values()) < self.gang.min_available:
            return False
        return not self.role_minimums or all(have.get(name, 0) >= least for name, least in self.role_minimums)

    def minimum(self, have: Mapping[str, int], startable: Mapping[str, int], *, running: bool) -> Demand:
        """What a job lacks to be whole. With nothing running that is at least one pod."""
        least = {name: max(0, wanted - have.get(name, 0)) for name, wanted in self.role_minimums}
        size = max(self.gang.min_available - sum(have.values()), sum(least.values()), 0 if running else 1)
        return self._demand(least, startable, size, surplus=False)

    def surplus(self, startable: Mapping[str, int]) -> Demand:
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
        """`roles` must list those of one kind next to each other."""
        parts: dict[Kind, int] = {}
        for role, count in roles:
            kind = self.kinds[role.name]
            parts[kind] = parts.get(kind, 0) + count
        social = unsupported = False
        for kind in parts:
            social |= kind.social
            unsupported |= bool(kind.shape.unsupported)
        requests, size = self.requests_of(roles), sum(parts.values())
        return Ask(tuple(parts.items()), tuple(roles), requests, size, social, unsupported)

    def _demand(
        self, least: Mapping[str, int], most: Mapping[str, int], size: int, *, surplus: bool
    ) -> Demand:
        bounds = tuple((least.get(name, 0), min(most.get(name, 0), size)) for name in self.roles)
        key = (bounds, size, surplus)
        if key not in self._demands:
            self._demands[key] = Demand(self, tuple(self._asks(bounds, size)), surplus)
        return self._demands[key]

    def _asks(self, bounds: Sequence[tuple[int, int]], size: int) -> Iterator[Ask]:
        """Pods of one kind stand in for each other, so only the count of each kind varies."""
        extra = size - sum(least for least, _ in bounds)
        if any(least > most for least, most in bounds):
            return
        groups: dict[Kind, list[tuple[Role, int, int]]] = {}
        for role, (least, most) in zip(self.gang.roles, bounds, strict=True):
            if most:
                groups.setdefault(self.kinds[role.name], []).append((role, least, most - least))
        leeway = [sum(spare for _, _, spare in group) for group in groups.values()]
        for split in _splits(extra, leeway, _MOST_MIXES):
            roles = []
            for group, left in zip(groups.values(), split, strict=True):
                for role, least, spare in group:
                    more = min(left, spare)
                    left -= more
                    if least + more:
                        roles.append((role, least + more))
            yield self.ask(roles)


def _splits(total: int, leeway: Sequence[int], most: int) -> list[tuple[int, ...]]:
    """Ways to split `total` within `leeway`, earlier groups first: all, or `most` evenly spaced ones."""
    if total > sum(leeway):
        return []
    if len(leeway) == 1:
        return [(total,)]
    partial: list[tuple[tuple[int, ...], int]] = [((), total)]
    rest = sum(leeway)
    for room in leeway:
        rest -= room
        partial = [
            ((*taken, count), left - count)
            for taken, left in partial
            for count in _spaced(range(min(room, left), max(0, left - rest) - 1, -1), most)
        ]
        partial = [partial[index] for index in _spaced(range(len(partial)), most)]
    return [taken for taken, _ in partial]


def _spaced(values: range, most: int) -> Sequence[int]:
    if len(values) <= most:
        return values
    return [values[step * (len(values) - 1) // (most - 1)] for step in range(most)]


class Catalog:
    """Prepares each distinct gang and shape once, and forgets those that no job uses."""

    def __init__(self, nodes: Nodes) -> None:
        self._nodes = nodes
        self._kinds: WeakValueDictionary[PodShape, Kind] = WeakValueDictionary()
        self._specs: WeakValueDictionary[Gang, Spec] = WeakValueDictionary()
        # Hashing a gang walks all its fields. The entry keeps the gang alive, so its id stays its own.
        self._by_identity: dict[int, tuple[Gang, Spec]] = {}

    def spec(self, gang: Gang) -> Spec:
        if known := self._by_identity.get(id(gang)):
            return known[1]
        spec = self._specs.get(gang)
        if spec is None:
            spec = self._specs[gang] = Spec(gang, {role.name: self._kind(role.shape) for role in gang.roles})
        if len(self._by_identity) > _MOST_REMEMBERED:
            self._by_identity.clear()
        self._by_identity[id(gang)] = gang, spec
        return spec

    def _kind(self, shape: PodShape) -> Kind:
        kind = self._kinds.get(shape)
        if kind is None:
            kind = self._kinds[shape] = Kind(shape, self._nodes.request(shape.requests))
        return kind
