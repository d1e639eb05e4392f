"""What the engine knows of the cluster, apart from our own jobs."""

from collections.abc import Mapping
from dataclasses import dataclass, field

from phalanx.model.resources import Amounts
from phalanx.model.selectors import Labels, NodeTerm, Selector
from phalanx.model.shapes import HostPort, PodTerm, Taint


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


@dataclass(frozen=True, slots=True)
class Budget:
    """A PodDisruptionBudget: how many more of the pods that it selects may be evicted."""

    namespace: str
    name: str
    selector: Selector
    allowed: int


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


@dataclass(frozen=True, slots=True)
class Surroundings:
    """The objects besides nodes that limit placement and eviction. A claim not listed does not exist."""

    budgets: tuple[Budget, ...] = ()
    claims: tuple[Claim, ...] = ()
    namespace_labels: Mapping[str, Labels] = field(default_factory=dict)
