"""Disruption budgets and namespaces, from their Kubernetes JSON."""

from typing import Any

from phalanx.formats.checking.typed import Part, typed
from phalanx.formats.kubernetes.constraints import label_selector
from phalanx.model.nodes.cluster import Budget
from phalanx.model.pods.selectors import Labels, labels

BUDGETS_PATH = "/apis/policy/v1/poddisruptionbudgets"
NAMESPACES_PATH = "/api/v1/namespaces"


class _Metadata(Part):
    name: str
    namespace: str | None = None
    generation: int = 0
    labels: dict[str, str] | None = None


class _Spec(Part):
    selector: Any = None


class _Status(Part):
    observed_generation: int = 0
    disruptions_allowed: int = 0


class _Object(Part):
    metadata: _Metadata
    spec: _Spec | None = None
    status: _Status | None = None


def budget_of(raw: object) -> Budget | None:
    """A budget that its controller has not caught up with allows nothing, as for the Eviction API."""
    found = typed(raw, _Object, "")
    metadata, status = found.metadata, found.status or _Status()
    if (selector := label_selector((found.spec or _Spec()).selector, "spec.selector")) is None:
        return None
    allowed = status.disruptions_allowed if status.observed_generation >= metadata.generation else 0
    return Budget(metadata.namespace or "default", metadata.name, selector, allowed)


def namespace_of(raw: object) -> tuple[str, Labels]:
    metadata = typed(raw, _Object, "").metadata
    return metadata.name, labels(metadata.labels or {})
