"""What the engine knows of the cluster, apart from our own jobs."""

from collections.abc import Mapping
from dataclasses import dataclass, field

from phalanx.model.clusters import DEFAULT_CLUSTER, ClusterState, node_key
from phalanx.model.devices.claims import DeviceObjects
from phalanx.model.devices.devices import Device, Grant, Offer
from phalanx.model.pods.resources import Amounts
from phalanx.model.pods.selectors import Labels, NodeTerm, Selector
from phalanx.model.pods.shapes import HostPort, PodTerm, Taint


@dataclass(frozen=True, slots=True)
class ForeignPod:
    """A live pod that takes room on a node and belongs to no job of the pool."""

    requests: Amounts
    namespace: str = ""
    labels: Labels = ()
    anti_affinity: tuple[PodTerm, ...] = ()
    host_ports: tuple[HostPort, ...] = ()
    claims: tuple[str, ...] = ()
    terminating: bool = False


@dataclass(frozen=True, slots=True)
class Node:
    name: str
    allocatable: Amounts
    labels: Labels = ()
    taints: tuple[Taint, ...] = ()
    unschedulable: bool = False
    ready: bool = True
    foreign_pods: tuple[ForeignPod, ...] = ()
    quarantined: bool = False
    devices: tuple[Device, ...] = ()
    offers: tuple[Offer, ...] = ()
    """Each is counted in `allocatable` too."""
    foreign_grants: tuple[Grant, ...] = ()
    cluster: str = DEFAULT_CLUSTER
    cluster_state: ClusterState = ClusterState.OPEN

    @property
    def key(self) -> str:
        return node_key(self.cluster, self.name)

    @property
    def takes_pods(self) -> bool:
        """No toleration opens a node that does not."""
        return self.ready and not self.quarantined and self.cluster_state is ClusterState.OPEN

    @property
    def is_open(self) -> bool:
        """Nothing but a taint keeps a pod off it."""
        return self.takes_pods and not self.unschedulable


@dataclass(frozen=True, slots=True)
class Budget:
    """A PodDisruptionBudget: how many more of the pods that it selects may be evicted."""

    namespace: str
    name: str
    selector: Selector
    allowed: int
    cluster: str = DEFAULT_CLUSTER


@dataclass(frozen=True, slots=True)
class Claim:
    """Where a PersistentVolumeClaim lets its pods run."""

    namespace: str
    name: str
    node_terms: tuple[tuple[NodeTerm, ...], ...] = ()
    """A node must match one term of every group."""
    one_node: bool = False
    """Not bound yet: the first pod's node decides where the volume is, so all its pods share that node."""
    one_pod: bool = False
    """ReadWriteOncePod."""
    problem: str = ""
    """Why no pod can use it now, as in "is not bound"."""
    volumes: tuple[str, ...] = ()
    """The free volumes that suit it, smallest first, when it must have one of them."""
    size: int = 0
    """Of a claim that is not bound. The smallest of a pod's claims chooses its volume first."""

    def allows(self, node: str, labels: Mapping[str, str]) -> bool:
        return all(any(term.matches(node, labels) for term in terms) for terms in self.node_terms)


@dataclass(frozen=True, slots=True)
class Surroundings:
    """The objects besides nodes that limit placement and eviction. A claim not listed does not exist."""

    budgets: tuple[Budget, ...] = ()
    claims: tuple[Claim, ...] = ()
    namespace_labels: Mapping[str, Labels] = field(default_factory=dict)
    free_volumes: Mapping[str, tuple[NodeTerm, ...] | None] = field(default_factory=dict)
    """The nodes that reach each of the volumes that claims name. None is every node."""
    storage_classes: Mapping[str, Claim] = field(default_factory=dict)
    """What a new claim of each class would be. The default class is also under the empty name."""
    devices: DeviceObjects = field(default_factory=DeviceObjects)
