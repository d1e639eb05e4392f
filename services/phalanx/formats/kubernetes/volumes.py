"""PersistentVolumeClaims, PersistentVolumes and StorageClasses, from their Kubernetes JSON."""

from collections.abc import Iterator, Mapping
from typing import Any

import msgspec

from phalanx.formats.checking.typed import Part, typed
from phalanx.formats.kubernetes.constraints import label_selector, node_terms
from phalanx.formats.kubernetes.pods import Quantities
from phalanx.model.nodes.storage import Reach, StorageClass, Volume, VolumeRequest
from phalanx.model.pods.quantities import parse_quantity
from phalanx.model.pods.selectors import NodeTerm, Operator, Requirement, Selector, labels

SELECTED_NODE = "volume.kubernetes.io/selected-node"
OUR_SELECTED_NODE = "phalanx/selected-node"
"""Outlasts the other annotation, which a provisioner removes when it gives up."""
VOLUMES_PATH = "/api/v1/persistentvolumes"
CLASSES_PATH = "/apis/storage.k8s.io/v1/storageclasses"
CLAIMS_PATH = "/api/v1/persistentvolumeclaims"

_BIND_COMPLETED = "pv.kubernetes.io/bind-completed"
_OLD_CLASS = "volume.beta.kubernetes.io/storage-class"
_IS_DEFAULT = (
    "storageclass.kubernetes.io/is-default-class",
    "storageclass.beta.kubernetes.io/is-default-class",
)
_NEWER_KEYS = {
    f"failure-domain.beta.kubernetes.io/{level}": f"topology.kubernetes.io/{level}"
    for level in ("zone", "region")
}
_ZONE_KEYS = (*_NEWER_KEYS, *_NEWER_KEYS.values())
_WITHOUT_ZONES = NodeTerm(tuple(Requirement(key, Operator.DOES_NOT_EXIST) for key in _ZONE_KEYS))


class _Metadata(Part):
    name: str
    namespace: str | None = None
    uid: str | None = None
    resource_version: str | None = None
    labels: dict[str, str] | None = None
    annotations: dict[str, str] | None = None
    creation_timestamp: str | None = None
    deletion_timestamp: Any = None


class _Resources(Part):
    requests: Quantities | None = None


class _Reference(Part):
    namespace: str = ""
    name: str = ""
    uid: str = ""


class _Terms(Part):
    node_selector_terms: Any = None


class _Affinity(Part):
    required: _Terms | None = None


class _Spec(Part):
    """Of a claim or of a volume."""

    access_modes: list[str] | None = None
    storage_class_name: str | None = None
    volume_mode: str | None = None
    volume_attributes_class_name: str | None = None
    resources: _Resources | None = None
    selector: Any = None
    volume_name: str | None = None
    capacity: Quantities | None = None
    claim_ref: _Reference | None = None
    node_affinity: _Affinity | None = None


class _Status(Part):
    phase: str | None = None


class _Object(Part):
    metadata: _Metadata
    spec: _Spec
    status: _Status = msgspec.field(default_factory=_Status)


class _Values(Part):
    key: str
    values: list[str]


class _Topology(Part):
    match_label_expressions: list[_Values] | None = None


class _Class(Part):
    metadata: _Metadata
    provisioner: str
    volume_binding_mode: str | None = None
    allowed_topologies: list[_Topology] | None = None


def request_of(raw: object) -> VolumeRequest:
    claim = typed(raw, _Object, "")
    metadata, spec, annotations = claim.metadata, claim.spec, claim.metadata.annotations or {}
    return VolumeRequest(
        namespace=metadata.namespace or "default",
        name=metadata.name,
        uid=metadata.uid or "",
        version=metadata.resource_version or "",
        storage_class=annotations.get(_OLD_CLASS, spec.storage_class_name),
        size=_size(spec.resources.requests if spec.resources else None, "spec.resources.requests"),
        modes=frozenset(spec.access_modes or ()),
        kind=_kind(spec),
        selector=label_selector(spec.selector, "spec.selector") or Selector(),
        volume=spec.volume_name or "",
        bound=bool(spec.volume_name) and _BIND_COMPLETED in annotations,
        selected_node=annotations.get(SELECTED_NODE, ""),
        was_given_up=OUR_SELECTED_NODE in annotations
        and not (SELECTED_NODE in annotations or spec.volume_name),
        lost=claim.status.phase == "Lost",
        deleting=metadata.deletion_timestamp is not None,
    )


def volume_of(raw: object) -> Volume:
    """One from a manifest has no phase yet, and counts as available."""
    volume = typed(raw, _Object, "")
    metadata, spec, owner = volume.metadata, volume.spec, volume.spec.claim_ref
    return Volume(
        name=metadata.name,
        version=metadata.resource_version or "",
        storage_class=(metadata.annotations or {}).get(_OLD_CLASS, spec.storage_class_name or ""),
        size=_size(spec.capacity, "spec.capacity"),
        modes=frozenset(spec.access_modes or ()),
        kind=_kind(spec),
        labels=labels(metadata.labels or {}),
        reach=_reach(spec.node_affinity),
        zones=tuple(_zones(metadata.labels or {})),
        owner=(owner.namespace, owner.name, owner.uid) if owner else None,
        available=volume.status.phase in (None, "Available"),
        deleting=metadata.deletion_timestamp is not None,
    )


def class_of(raw: object) -> StorageClass:
    found = typed(raw, _Class, "")
    topologies = tuple(
        NodeTerm(
            tuple(
                Requirement(each.key, Operator.IN, tuple(each.values))
                for each in topology.match_label_expressions or ()
            )
        )
        for topology in found.allowed_topologies or ()
    )
    return StorageClass(
        name=found.metadata.name,
        waits_for_pod=found.volume_binding_mode == "WaitForFirstConsumer",
        provisions=found.provisioner not in ("", "kubernetes.io/no-provisioner"),
        reach=topologies or None,
        is_default=any((found.metadata.annotations or {}).get(key) == "true" for key in _IS_DEFAULT),
        created=found.metadata.creation_timestamp or "",
    )


def _size(quantities: Quantities | None, field: str) -> int:
    return int(parse_quantity("storage", (quantities or {}).get("storage", 0), f"{field}.storage"))


def _kind(spec: _Spec) -> tuple[str, str]:
    return spec.volume_mode or "Filesystem", spec.volume_attributes_class_name or ""


def _reach(affinity: _Affinity | None) -> Reach:
    """Kubernetes matches a volume against a node's labels alone, so `matchFields` holds on any node."""
    if affinity is None or affinity.required is None:
        return None
    field = "spec.nodeAffinity.required.nodeSelectorTerms"
    terms = node_terms(affinity.required.node_selector_terms, field)
    if any(term.fields and not term.expressions for term in terms):
        return None
    return tuple(NodeTerm(term.expressions) for term in terms)


def _zones(found: Mapping[str, str]) -> Iterator[tuple[NodeTerm, ...]]:
    """A node with no zone or region at all is taken to be in a cluster of one zone."""
    for key in _ZONE_KEYS:
        if all(values := tuple(found.get(key, "").split("__"))):
            terms = [NodeTerm((Requirement(key, Operator.IN, values),)), _WITHOUT_ZONES]
            if newer := _NEWER_KEYS.get(key):
                lacks_old = Requirement(key, Operator.DOES_NOT_EXIST)
                terms.append(NodeTerm((lacks_old, Requirement(newer, Operator.IN, values))))
            yield tuple(terms)
