"""Prepares each distinct gang and shape once, and forgets those that no job uses."""

from collections.abc import Collection, Iterable, Sequence
from weakref import WeakValueDictionary

from phalanx.engine.state.claims import NO_CLAIMS, Claimed, Resolver
from phalanx.engine.state.demand import Spec
from phalanx.engine.state.nodes import Nodes
from phalanx.engine.state.shapes import Shape
from phalanx.engine.state.surroundings import Around
from phalanx.model.clusters import DEFAULT_CLUSTER
from phalanx.model.jobs.gangs import Gang
from phalanx.model.pods.shapes import PodShape

NOWHERE = ""
"""The cluster of a job to which none is open."""
_MOST_REMEMBERED = 5000


class Catalog:
    def __init__(self, nodes: Nodes) -> None:
        self.resolver = Resolver(nodes.devices)
        self.has_claims = False
        self.around = Around({})
        self.clusters: Sequence[str] = (DEFAULT_CLUSTER,)
        self.expects_several = False
        """Whether there are several clusters, although only one of them may be known so far."""
        self._nodes = nodes
        self._with_namespace: dict[str, Sequence[str]] = {}
        self._shapes: WeakValueDictionary[object, Shape] = WeakValueDictionary()
        self._specs: WeakValueDictionary[object, Spec] = WeakValueDictionary()
        # Hashing a gang walks all its fields. The entry keeps the gang alive, so its id stays its own.
        self._by_identity: dict[object, tuple[Gang, Spec]] = {}

    def spec(self, gang: Gang, namespace: str, cluster: str | None = None) -> Spec:
        """For that cluster, or for all that are open to the job.

        Its namespace decides which those are, and what its device claims name.
        """
        known = None if cluster else self._by_identity.get(id(gang))
        if known := known or self._by_identity.get((id(gang), namespace, cluster)):
            return known[1]
        names = [cluster] if cluster else self._open_to(gang, namespace)
        spec, *others = choices = tuple([self._spec_in(name, gang, namespace) for name in names])
        if others:
            spec = self._specs.get(choices) or Spec(gang, spec.shapes, NOWHERE, choices)
            self._specs[choices] = spec
        if len(self._by_identity) > _MOST_REMEMBERED:
            self._by_identity.clear()
        is_personal = cluster or spec.has_claims or self._has_several
        self._by_identity[(id(gang), namespace, cluster) if is_personal else id(gang)] = gang, spec
        self.has_claims |= spec.has_claims
        return spec

    def forget_claims(self) -> None:
        self._by_identity = {
            key: known for key, known in self._by_identity.items() if not known[1].has_claims
        }

    def follow_clusters(self) -> bool:
        """Returns whether the clusters that are open to some job may have changed."""
        before, asked = self.clusters, self._with_namespace
        self.clusters = tuple(sorted({*self.around.given, *self._nodes.in_cluster})) or before
        self._with_namespace = {}
        if changed := self.clusters != before or any(
            self._having(name) != was for name, was in asked.items()
        ):
            self._by_identity.clear()
        return changed

    def expect(self, *, several: bool) -> None:
        self.expects_several = several
        self._by_identity.clear()

    def keep_only(self, specs: Collection[Spec], shapes: Iterable[Shape]) -> None:
        """After the resources' rows have moved. `shapes` are all those of the specs and of the pods."""
        roots = {shape.root for shape in shapes}
        self._by_identity.clear()
        self._specs = WeakValueDictionary({key: spec for key, spec in self._specs.items() if spec in specs})
        self._shapes = WeakValueDictionary({key: each for key, each in self._shapes.items() if each in roots})
        for root in roots:
            for shape in root.family():
                shape.find_rows()

    @property
    def _has_several(self) -> bool:
        return self.expects_several or len(self.clusters) > 1

    def _open_to(self, gang: Gang, namespace: str) -> Sequence[str]:
        """A native job of another cluster than the default one says so in its progress."""
        if gang.native:
            return [DEFAULT_CLUSTER]
        found = self._having(namespace) if self._has_several else self.clusters
        return [name for name in found if not gang.clusters or name in gang.clusters] or [NOWHERE]

    def _having(self, namespace: str) -> Sequence[str]:
        if namespace not in self._with_namespace:
            found = [name for name in self.clusters if self.around.has_namespace(name, namespace)]
            self._with_namespace[namespace] = found
        return self._with_namespace[namespace]

    def _spec_in(self, cluster: str, gang: Gang, namespace: str) -> Spec:
        objects = self.around.of(cluster).devices
        claimed = [
            self.resolver.resolve(objects, namespace, role.shape.device_claims)
            if role.shape.device_claims
            else NO_CLAIMS
            for role in gang.roles
        ]
        has_claims = any(each is not NO_CLAIMS for each in claimed)
        key = (gang, cluster, namespace, *claimed) if has_claims else (gang, cluster)
        if (spec := self._specs.get(key)) is None:
            shapes = {
                role.name: self._shape(role.shape, each, gang.native, cluster)
                for role, each in zip(gang.roles, claimed, strict=True)
            }
            spec = self._specs[key] = Spec(gang, shapes, cluster)
        return spec

    def _shape(self, pod: PodShape, claimed: Claimed, native: bool, cluster: str) -> Shape:
        if (shape := self._shapes.get(key := (pod, claimed, native, cluster))) is None:
            shape = self._shapes[key] = Shape(pod, self._nodes, cluster, claimed, native)
        return shape
