"""Prepares each distinct gang and shape once, and forgets those that no job uses."""

from collections.abc import Collection, Iterable
from weakref import WeakValueDictionary

from phalanx.engine.state.claims import NO_CLAIMS, Claimed, Resolver
from phalanx.engine.state.demand import Spec
from phalanx.engine.state.nodes import Nodes
from phalanx.engine.state.shapes import Shape
from phalanx.model.jobs.gangs import Gang
from phalanx.model.pods.shapes import PodShape

_MOST_REMEMBERED = 5000


class Catalog:
    def __init__(self, nodes: Nodes) -> None:
        self.resolver = Resolver(nodes.devices)
        self.has_claims = False
        self._nodes = nodes
        self._shapes: WeakValueDictionary[object, Shape] = WeakValueDictionary()
        self._specs: WeakValueDictionary[object, Spec] = WeakValueDictionary()
        # Hashing a gang walks all its fields. The entry keeps the gang alive, so its id stays its own.
        self._by_identity: dict[object, tuple[Gang, Spec]] = {}

    def spec(self, gang: Gang, namespace: str) -> Spec:
        """A gang with device claims has one for each namespace, and a new one when what they name changes."""
        if known := self._by_identity.get(id(gang)) or self._by_identity.get((id(gang), namespace)):
            return known[1]
        claimed = [
            self.resolver.resolve(namespace, role.shape.device_claims)
            if role.shape.device_claims
            else NO_CLAIMS
            for role in gang.roles
        ]
        has_claims = any(each is not NO_CLAIMS for each in claimed)
        if (spec := self._specs.get(key := (gang, namespace, *claimed) if has_claims else gang)) is None:
            shapes = {
                role.name: self._shape(role.shape, each, gang.native)
                for role, each in zip(gang.roles, claimed, strict=True)
            }
            spec = self._specs[key] = Spec(gang, shapes)
        if len(self._by_identity) > _MOST_REMEMBERED:
            self._by_identity.clear()
        self._by_identity[(id(gang), namespace) if has_claims else id(gang)] = gang, spec
        self.has_claims |= has_claims
        return spec

    def forget_claims(self) -> None:
        self._by_identity = {key: known for key, known in self._by_identity.items() if isinstance(key, int)}

    def keep_only(self, specs: Collection[Spec], shapes: Iterable[Shape]) -> None:
        """After the resources' rows have moved. `shapes` are all those of the specs and of the pods."""
        roots = {shape.root for shape in shapes}
        self._by_identity.clear()
        self._specs = WeakValueDictionary({key: spec for key, spec in self._specs.items() if spec in specs})
        self._shapes = WeakValueDictionary({key: each for key, each in self._shapes.items() if each in roots})
        for root in roots:
            for shape in root.family():
                shape.find_rows()

    def _shape(self, pod: PodShape, claimed: Claimed, native: bool) -> Shape:
        if (shape := self._shapes.get(key := (pod, claimed, native))) is None:
            shape = self._shapes[key] = Shape(pod, self._nodes, claimed, native)
        return shape
