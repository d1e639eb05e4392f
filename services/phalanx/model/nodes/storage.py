"""Claims, volumes and storage classes, and where they let pods run, with kube-scheduler's meaning."""

from collections import defaultdict
from collections.abc import Container, Iterable, Mapping
from dataclasses import dataclass, replace

from phalanx.model.nodes.cluster import Claim, Surroundings
from phalanx.model.pods.selectors import Labels, NodeTerm, Operator, Requirement, Selector

Reach = tuple[NodeTerm, ...] | None
"""The nodes that match one of the terms. None is every node."""


@dataclass(frozen=True, slots=True)
class VolumeRequest:
    """A PersistentVolumeClaim."""

    namespace: str
    name: str
    uid: str
    version: str
    storage_class: str | None
    size: int
    modes: frozenset[str]
    kind: tuple[str, str]
    """Its volume mode and its attributes class, which a volume must share."""
    selector: Selector
    volume: str
    bound: bool
    selected_node: str
    was_given_up: bool
    """We selected a node, and its provisioner has taken that choice back."""
    lost: bool
    deleting: bool

    @property
    def is_shared(self) -> bool:
        return not self.modes.isdisjoint(("ReadWriteMany", "ReadOnlyMany"))


@dataclass(frozen=True, slots=True)
class Volume:
    name: str
    version: str
    storage_class: str
    size: int
    modes: frozenset[str]
    kind: tuple[str, str]
    labels: Labels
    reach: Reach
    zones: tuple[tuple[NodeTerm, ...], ...]
    """From its zone and region labels, which count only once it is bound."""
    owner: tuple[str, str, str] | None
    """The namespace, name and UID of the claim that it is kept for. The UID may be empty."""
    available: bool
    deleting: bool


@dataclass(frozen=True, slots=True)
class StorageClass:
    name: str
    waits_for_pod: bool
    provisions: bool
    reach: Reach
    is_default: bool
    created: str


def reaches(reach: Reach, node: str, labels: Mapping[str, str]) -> bool:
    return reach is None or any(term.matches(node, labels) for term in reach)


def pick_volumes(
    claims: Iterable[Claim],
    reach_of: Mapping[str, Reach],
    node: str,
    labels: Mapping[str, str],
    optional: Container[str] = (),
) -> dict[str, str] | None:
    """A volume of its own on this node for each claim, by name. None if one that must have one finds none."""
    picked: dict[str, str] = {}
    for claim in sorted(claims, key=lambda claim: claim.size):
        unused = (name for name in claim.volumes if name not in picked.values())
        if volume := next((name for name in unused if reaches(reach_of[name], node, labels)), None):
            picked[claim.name] = volume
        elif claim.name not in optional:
            return None
    return picked


class Storage:
    def __init__(self, volumes: Iterable[Volume], classes: Iterable[StorageClass]) -> None:
        self.classes = {each.name: each for each in classes}
        self._volumes = {volume.name: volume for volume in volumes}
        self._free: defaultdict[str, list[Volume]] = defaultdict(list)
        self._kept: defaultdict[tuple[str, str], list[Volume]] = defaultdict(list)
        for volume in sorted(self._volumes.values(), key=lambda volume: (volume.size, volume.name)):
            if volume.owner is not None:
                self._kept[volume.owner[:2]].append(volume)
            elif volume.available:
                self._free[volume.storage_class].append(volume)

    @property
    def default_class(self) -> StorageClass | None:
        """The newest of those that say so."""
        defaults = [self.classes[name] for name in sorted(self.classes) if self.classes[name].is_default]
        return max(defaults, key=lambda each: each.created, default=None)

    def added_to(
        self,
        surroundings: Surroundings,
        requests: Iterable[VolumeRequest],
        to_be_made: Iterable[VolumeRequest] = (),
    ) -> Surroundings:
        claims = (*map(self.claim, requests), *map(self._foreseen, to_be_made))
        wanted = sorted({name for claim in claims for name in claim.volumes})
        classes = self.classes | ({"": default} if (default := self.default_class) else {})
        return replace(
            surroundings,
            claims=claims,
            free_volumes={name: self._volumes[name].reach for name in wanted},
            storage_classes={name: _ephemeral_claim(each) for name, each in classes.items()},
        )

    def claim(self, request: VolumeRequest) -> Claim:
        claim = Claim(request.namespace, request.name, one_pod="ReadWriteOncePod" in request.modes)
        if request.deleting:
            return replace(claim, problem="is being deleted")
        if request.bound or request.lost:
            if request.lost or (volume := self._volumes.get(request.volume)) is None:
                return replace(claim, problem=f'is bound to "{request.volume}", which does not exist')
            return replace(claim, node_terms=(*_groups(volume.reach), *volume.zones))
        storage_class = self.classes.get(request.storage_class or "")
        if request.volume or storage_class is None or not storage_class.waits_for_pod:
            return replace(claim, problem="is not bound")
        claim = replace(claim, one_node=not request.is_shared, size=min(request.size, 2**63 - 1))
        return self._waiting(claim, request, storage_class)

    def is_decided(self, request: VolumeRequest) -> bool:
        """Whether it has its volume, or a provisioner is at work on one."""
        storage_class = self.classes.get(request.storage_class or "")
        return bool(request.volume or (request.selected_node and storage_class and storage_class.provisions))

    def candidates(self, request: VolumeRequest) -> list[Volume]:
        """The volume kept for an unbound claim, or else the free ones that suit it, smallest first."""

        def suits(volume: Volume) -> bool:
            return volume.size >= request.size and volume.kind == request.kind and not volume.deleting

        for volume in self._kept.get((request.namespace, request.name), ()):
            if suits(volume) and volume.owner and volume.owner[2] in ("", request.uid):
                return [volume]
        return [
            volume
            for volume in self._free.get(request.storage_class or "", ())
            if suits(volume) and request.modes <= volume.modes
            if request.selector.matches(dict(volume.labels))
        ]

    def _foreseen(self, request: VolumeRequest) -> Claim:
        """Where a claim that is yet to be created could be bound."""
        if request.storage_class is None and (default := self.default_class):
            request = replace(request, storage_class=default.name)
        name = request.storage_class or ""
        storage_class = self.classes.get(name) or StorageClass(name, False, False, None, False, "")
        claim = self.claim(replace(request, bound=bool(request.volume)))
        if request.volume or storage_class.waits_for_pod:
            return claim
        return self._waiting(replace(claim, problem=""), request, storage_class)

    def _waiting(self, claim: Claim, request: VolumeRequest, storage_class: StorageClass) -> Claim:
        """A claim that is bound only once a pod has a node."""
        if self.is_decided(request):
            chosen = NodeTerm(fields=(Requirement("metadata.name", Operator.IN, (request.selected_node,)),))
            return replace(claim, node_terms=((chosen,), *_groups(storage_class.reach)))
        volumes = self.candidates(request)
        places = [volume.reach for volume in volumes]
        if storage_class.provisions and not any(volume.owner for volume in volumes):
            return replace(claim, node_terms=_groups(_union([*places, storage_class.reach])))
        if not volumes:
            return replace(claim, problem=f'finds no free volume of the class "{storage_class.name}"')
        names = tuple(volume.name for volume in volumes)
        return replace(claim, node_terms=_groups(_union(places)), volumes=names)


def _ephemeral_claim(storage_class: StorageClass) -> Claim:
    if storage_class.waits_for_pod and not storage_class.provisions:
        return Claim("", storage_class.name, problem="has no provisioner")
    return Claim("", storage_class.name, _groups(storage_class.reach))


def _groups(reach: Reach) -> tuple[tuple[NodeTerm, ...], ...]:
    return () if reach is None else (reach,)


def _union(places: Iterable[Reach]) -> Reach:
    """Local volumes have one term each, on the host's name. Those become one, which is quick to match."""
    values: defaultdict[str, set[str]] = defaultdict(set)
    others: dict[NodeTerm, None] = {}
    for reach in places:
        if reach is None:
            return None
        for term in reach:
            if len(term.expressions) == 1 and term.expressions[0].operator is Operator.IN:
                values[term.expressions[0].key].update(term.expressions[0].values)
            else:
                others[term] = None
    merged = (Requirement(key, Operator.IN, tuple(sorted(found))) for key, found in values.items())
    return (*(NodeTerm((requirement,)) for requirement in merged), *others)
