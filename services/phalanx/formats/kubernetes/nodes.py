"""A node, from its Kubernetes JSON."""

from phalanx.formats.checking.typed import Part, one_of, typed
from phalanx.formats.kubernetes.constraints import EFFECTS
from phalanx.formats.kubernetes.pods import Quantities
from phalanx.model.nodes.cluster import Node
from phalanx.model.pods.quantities import parse_quantity
from phalanx.model.pods.resources import MAX_AMOUNT, amounts
from phalanx.model.pods.selectors import labels
from phalanx.model.pods.shapes import Taint


class _Metadata(Part):
    name: str
    labels: dict[str, str] | None = None


class _Taint(Part):
    key: str
    effect: str
    value: str | None = None


class _Spec(Part):
    taints: list[_Taint] | None = None
    unschedulable: bool | None = None


class _Condition(Part):
    type: str
    status: str


class _Status(Part):
    allocatable: Quantities | None = None
    capacity: Quantities | None = None
    conditions: list[_Condition] | None = None


class _Node(Part):
    metadata: _Metadata
    spec: _Spec | None = None
    status: _Status | None = None


def node_of(obj: object) -> Node:
    """A node with no Ready condition counts as ready, as it does for kube-scheduler."""
    node = typed(obj, _Node, "")
    spec, status = node.spec or _Spec(), node.status or _Status()
    # The API server fills in a missing `allocatable` from `capacity`; a manifest in a file may lack it.
    source = "capacity" if status.allocatable is None else "allocatable"
    allocatable = {
        name: min(parse_quantity(name, value, f"status.{source}.{name}"), MAX_AMOUNT)
        for name, value in (getattr(status, source) or {}).items()
    }
    taints = {
        (taint.key, one_of(taint.effect, EFFECTS, f"spec.taints[{index}].effect"), taint.value or "")
        for index, taint in enumerate(spec.taints or ())
    }
    return Node(
        name=node.metadata.name,
        allocatable=amounts(allocatable),
        labels=labels(node.metadata.labels or {}),
        taints=tuple(Taint(*taint) for taint in sorted(taints)),
        unschedulable=bool(spec.unschedulable),
        ready=all(each.status == "True" for each in status.conditions or () if each.type == "Ready"),
    )
