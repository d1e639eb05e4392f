"""A pod's shape: all that decides where it may run, and nothing else from its template."""

from collections.abc import Mapping
from dataclasses import dataclass

from phalanx.model.pods.resources import Amounts
from phalanx.model.pods.selectors import Labels, NodeTerm, Selector


@dataclass(frozen=True, slots=True)
class Taint:
    key: str
    effect: str
    value: str = ""


@dataclass(frozen=True, slots=True)
class Toleration:
    key: str = ""
    operator: str = "Equal"
    value: str = ""
    effect: str = ""

    def tolerates(self, taint: Taint) -> bool:
        return (
            self.effect in ("", taint.effect)
            and self.key in ("", taint.key)
            and (self.operator == "Exists" or (self.operator == "Equal" and self.value == taint.value))
        )


@dataclass(frozen=True, slots=True)
class Preference:
    weight: int
    term: NodeTerm


@dataclass(frozen=True, slots=True)
class PodTerm:
    """A required pod affinity or anti-affinity term.

    With neither `namespaces` nor `namespace_selector` it looks at the pod's own namespace. No `selector`
    matches no pod. The two key lists add the pod's own values of those labels to the selector.
    """

    topology_key: str
    selector: Selector | None = None
    namespaces: tuple[str, ...] = ()
    namespace_selector: Selector | None = None
    match_label_keys: tuple[str, ...] = ()
    mismatch_label_keys: tuple[str, ...] = ()


@dataclass(frozen=True, slots=True)
class Spread:
    """A `DoNotSchedule` topology spread constraint."""

    topology_key: str
    max_skew: int
    selector: Selector | None = None
    min_domains: int = 1
    honors_node_affinity: bool = True
    honors_taints: bool = False
    match_label_keys: tuple[str, ...] = ()


@dataclass(frozen=True, slots=True)
class HostPort:
    port: int
    protocol: str = "TCP"
    ip: str = "0.0.0.0"


@dataclass(frozen=True, slots=True)
class PodClaim:
    """An entry of a pod's `resourceClaims`."""

    name: str
    source: str
    """A ResourceClaimTemplate or, if it is `shared`, a ResourceClaim."""
    shared: bool = False


@dataclass(frozen=True, slots=True)
class PodShape:
    requests: Amounts
    """What the kubelet charges, the pod's slot in `pods` included."""
    node_selector: Labels = ()
    tolerations: tuple[Toleration, ...] = ()
    node_affinity: tuple[NodeTerm, ...] | None = None
    preferences: tuple[Preference, ...] = ()
    affinity: tuple[PodTerm, ...] = ()
    anti_affinity: tuple[PodTerm, ...] = ()
    spread: tuple[Spread, ...] = ()
    host_ports: tuple[HostPort, ...] = ()
    claims: tuple[str, ...] = ()
    """The PersistentVolumeClaims that it mounts, by name."""
    unsupported: str = ""
    """A hard constraint that we cannot check, such as an inline disk. Such a pod waits."""
    storage_classes: tuple[str, ...] = ()
    """Of a template's ephemeral volumes, whose claims do not exist yet. No name is the default class."""
    device_claims: tuple[PodClaim, ...] = ()

    def selects(self, node: str, labels: Mapping[str, str]) -> bool:
        """By its node selector and its required node affinity."""
        return all(labels.get(key) == value for key, value in self.node_selector) and (
            self.node_affinity is None or any(term.matches(node, labels) for term in self.node_affinity)
        )
