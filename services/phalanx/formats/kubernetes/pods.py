"""What a pod takes and where it may run, from the Kubernetes JSON of a pod or of a template."""

from collections.abc import Iterator
from dataclasses import replace
from typing import Any

from phalanx.formats.checking.typed import Part, one_of, typed
from phalanx.formats.kubernetes import constraints
from phalanx.model.errors import InvalidInput
from phalanx.model.nodes.cluster import ForeignPod
from phalanx.model.pods.quantities import thousandths
from phalanx.model.pods.resources import CPU, MAX_AMOUNT, PODS, Amounts, from_thousandths
from phalanx.model.pods.selectors import NodeTerm, Operator, Requirement, labels
from phalanx.model.pods.shapes import HostPort, PodClaim, PodShape

Quantities = dict[str, str | int | float]
_Thousandths = dict[str, int]
"""The API server rounds each quantity up to a thousandth. Only the pod's sum is rounded to whole units."""


class _Resources(Part):
    requests: Quantities | None = None
    limits: Quantities | None = None


class _Port(Part):
    container_port: int | None = None
    host_port: int | None = None
    protocol: str | None = None
    hostIP: str | None = None


class _Container(Part):
    name: str | None = None
    resources: _Resources | None = None
    restart_policy: str | None = None
    ports: list[_Port] | None = None


class _ClaimSource(Part):
    claim_name: str


class _ClaimSpec(Part):
    storage_class_name: str | None = None


class _ClaimTemplate(Part):
    spec: _ClaimSpec | None = None


class _Ephemeral(Part):
    volume_claim_template: _ClaimTemplate | None = None


class _Volume(Part):
    name: str
    persistent_volume_claim: _ClaimSource | None = None
    ephemeral: _Ephemeral | None = None
    gcePersistentDisk: Any = None
    awsElasticBlockStore: Any = None
    rbd: Any = None
    iscsi: Any = None


class _DeviceClaim(Part):
    name: str
    resource_claim_name: str | None = None
    resource_claim_template_name: str | None = None


class _Spec(Part):
    containers: list[_Container] | None = None
    init_containers: list[_Container] | None = None
    resources: _Resources | None = None
    overhead: Quantities | None = None
    node_name: str | None = None
    node_selector: dict[str, str] | None = None
    tolerations: list[constraints.TolerationPart] | None = None
    affinity: constraints.AffinityPart | None = None
    topology_spread_constraints: list[constraints.SpreadPart] | None = None
    host_network: bool | None = None
    volumes: list[_Volume] | None = None
    resource_claims: list[_DeviceClaim] | None = None


class _ContainerStatus(Part):
    name: str
    resources: _Resources | None = None
    allocated_resources: Quantities | None = None


class _Condition(Part):
    type: str
    reason: str | None = None


class _Status(Part):
    container_statuses: list[_ContainerStatus] | None = None
    init_container_statuses: list[_ContainerStatus] | None = None
    conditions: list[_Condition] | None = None
    resize: str | None = None


class _Metadata(Part):
    name: str | None = None
    namespace: str | None = None
    labels: dict[str, str] | None = None
    deletion_timestamp: Any = None


class _Pod(Part):
    spec: _Spec
    metadata: _Metadata | None = None
    status: _Status | None = None


_NO_AFFINITY = constraints.AffinityPart()
_EXCLUSIVE_DISKS = ("gcePersistentDisk", "awsElasticBlockStore", "rbd", "iscsi")


def pod_requests(spec: object, field: str = "spec", status: object = None) -> Amounts:
    """What the kubelet charges for the pod, its slot in `pods` included.

    An amount that no node can have comes out as `MAX_AMOUNT + 1`.
    """
    return _requests(typed(spec, _Spec, field), field, _status(status))


def pod_shape(spec: object, field: str = "spec", status: object = None, pod_name: str = "") -> PodShape:
    """Without `status` and `pod_name`, `spec` is a template's.

    A template's `nodeName` is a constraint. A pod's only says where it was bound, and is left out.
    """
    pod = typed(spec, _Spec, field)
    affinity = pod.affinity or _NO_AFFINITY
    nodes = constraints.required_nodes(affinity, f"{field}.affinity")
    if pod.node_name and status is None and not pod_name:
        nodes = _pinned(nodes, pod.node_name)
    return PodShape(
        requests=_requests(pod, field, _status(status)),
        node_selector=labels(pod.node_selector) if pod.node_selector else (),
        tolerations=constraints.tolerations(pod.tolerations or (), f"{field}.tolerations"),
        node_affinity=nodes,
        preferences=constraints.preferred_nodes(affinity, f"{field}.affinity"),
        affinity=constraints.pod_terms(affinity.pod_affinity, f"{field}.affinity.podAffinity"),
        anti_affinity=constraints.pod_terms(affinity.pod_anti_affinity, f"{field}.affinity.podAntiAffinity"),
        spread=constraints.hard_spread(
            pod.topology_spread_constraints or (), f"{field}.topologySpreadConstraints"
        ),
        host_ports=_host_ports(pod, field),
        claims=_claims(pod, pod_name),
        unsupported=_unsupported(pod),
        storage_classes=() if pod_name else _storage_classes(pod),
        device_claims=tuple(_device_claims(pod, field)),
    )


def foreign_pod(pod: object) -> ForeignPod:
    whole = typed(pod, _Pod, "")
    metadata, spec = whole.metadata or _Metadata(), whole.spec
    anti_affinity = (spec.affinity or _NO_AFFINITY).pod_anti_affinity
    return ForeignPod(
        requests=_requests(spec, "spec", whole.status),
        namespace=metadata.namespace or "default",
        labels=labels(metadata.labels or {}),
        anti_affinity=constraints.pod_terms(anti_affinity, "spec.affinity.podAntiAffinity"),
        host_ports=_host_ports(spec, "spec"),
        claims=_claims(spec, metadata.name or ""),
        terminating=metadata.deletion_timestamp is not None,
    )


def _status(raw: object) -> _Status | None:
    return typed(raw, _Status, "status") if raw else None


def _requests(spec: _Spec, field: str, status: _Status | None) -> Amounts:
    total: _Thousandths = {}
    peak: _Thousandths = {}
    # Init containers come first, so that `total` holds just the sidecars declared before each of them.
    for index, container in enumerate(spec.init_containers or ()):
        here = f"{field}.initContainers[{index}]"
        if container.restart_policy == "Always":
            _add(total, _running_request(container, here, status))
        else:
            _raise_to(peak, _add(_request(container.resources, here), total))
    for index, container in enumerate(spec.containers or ()):
        _add(total, _running_request(container, f"{field}.containers[{index}]", status))
    _raise_to(total, peak)
    if spec.resources is not None:
        _apply_pod_level(total, spec.resources, field)
    if spec.overhead:
        _add(total, _read(spec.overhead, field, "overhead"))
    total[PODS] = 1000
    return tuple(
        (name, min(from_thousandths(name, amount), MAX_AMOUNT + 1))
        for name, amount in sorted(total.items())
        if amount
    )


def _request(resources: _Resources | None, field: str) -> _Thousandths:
    if resources is None:
        return {}
    request = _read(resources.requests, field, "resources.requests")
    return _read(resources.limits, field, "resources.limits") | request if resources.limits else request


def _running_request(container: _Container, field: str, status: _Status | None) -> _Thousandths:
    """During an in-place resize, the most of what was asked for, allocated and applied."""
    request = _request(container.resources, field)
    if status is None:
        return request
    for state in (*(status.container_statuses or ()), *(status.init_container_statuses or ())):
        if state.name == container.name and state.resources is not None:
            if _resize_is_infeasible(status):
                request = {}
            _raise_to(request, _read(state.resources.requests, "status", "resources.requests"))
            _raise_to(request, _read(state.allocated_resources, "status", "allocatedResources"))
            break
    return request


def _resize_is_infeasible(status: _Status) -> bool:
    return status.resize == "Infeasible" or any(
        condition.reason == "Infeasible" and condition.type == "PodResizePending"
        for condition in status.conditions or ()
    )


def _apply_pod_level(total: _Thousandths, resources: _Resources, field: str) -> None:
    """A pod-level limit stands in for cpu or memory only when no container names it."""
    for name, amount in _read(resources.limits, field, "resources.limits").items():
        if name.startswith("hugepages-") or (name in (CPU, "memory") and name not in total):
            total[name] = amount
    for name, amount in _read(resources.requests, field, "resources.requests").items():
        if name.startswith("hugepages-") or name in (CPU, "memory"):
            total[name] = amount


def _read(quantities: Quantities | None, field: str, part: str) -> _Thousandths:
    found = {}
    for name, value in quantities.items() if quantities else ():
        try:
            found[name] = thousandths(value)
        except InvalidInput as error:
            raise InvalidInput(f"{field}.{part}.{name}", error.cause) from None
    return found


def _add(total: _Thousandths, more: _Thousandths) -> _Thousandths:
    for name, amount in more.items():
        total[name] = total.get(name, 0) + amount
    return total


def _raise_to(total: _Thousandths, floor: _Thousandths) -> None:
    for name, amount in floor.items():
        total[name] = max(total.get(name, 0), amount)


def _pinned(terms: tuple[NodeTerm, ...] | None, node: str) -> tuple[NodeTerm, ...]:
    pin = Requirement("metadata.name", Operator.IN, (node,))
    if terms is None:
        return (NodeTerm(fields=(pin,)),)
    return tuple(replace(term, fields=(*term.fields, pin)) for term in terms if term != NodeTerm())


def _lasting_ports(spec: _Spec, field: str) -> Iterator[tuple[_Port, str]]:
    for kind, containers in (("containers", spec.containers), ("initContainers", spec.init_containers)):
        for index, container in enumerate(containers or ()):
            if container.ports and (kind == "containers" or container.restart_policy == "Always"):
                for position, port in enumerate(container.ports):
                    yield port, f"{field}.{kind}[{index}].ports[{position}]"


def _host_ports(spec: _Spec, field: str) -> tuple[HostPort, ...]:
    found = set()
    for port, here in _lasting_ports(spec, field):
        if number := port.host_port or (port.container_port if spec.host_network else 0):
            if not 0 < number < 2**16:
                name = "hostPort" if port.host_port else "containerPort"
                raise InvalidInput(f"{here}.{name}", "must be from 1 to 65535")
            protocol = one_of(port.protocol or "TCP", ("TCP", "UDP", "SCTP"), f"{here}.protocol")
            found.add((number, protocol, port.hostIP or "0.0.0.0"))
    return tuple(HostPort(*entry) for entry in sorted(found))


def _claims(spec: _Spec, pod_name: str) -> tuple[str, ...]:
    """A generic ephemeral volume's claim is named after its pod, so a template has none yet."""
    names = set()
    for volume in spec.volumes or ():
        if volume.persistent_volume_claim is not None:
            names.add(volume.persistent_volume_claim.claim_name)
        elif volume.ephemeral is not None and pod_name:
            names.add(f"{pod_name}-{volume.name}")
    return tuple(sorted(names))


def _storage_classes(spec: _Spec) -> tuple[str, ...]:
    """A claim that names no class gets the default one. One whose class is "" has none."""
    names = set()
    for volume in spec.volumes or ():
        if volume.ephemeral and (template := volume.ephemeral.volume_claim_template):
            names.add(template.spec.storage_class_name if template.spec else None)
    return tuple(sorted(name or "" for name in names if name != ""))


def _device_claims(spec: _Spec, field: str) -> Iterator[PodClaim]:
    for index, claim in enumerate(spec.resource_claims or ()):
        shared, template = claim.resource_claim_name, claim.resource_claim_template_name
        if bool(shared) == bool(template):
            cause = "must have either a resourceClaimName or a resourceClaimTemplateName"
            raise InvalidInput(f"{field}.resourceClaims[{index}]", cause)
        yield PodClaim(claim.name, shared or template or "", bool(shared))


def _unsupported(spec: _Spec) -> str:
    for volume in spec.volumes or ():
        for kind in _EXCLUSIVE_DISKS:
            if getattr(volume, kind) is not None:
                return f"an inline {kind} volume"
    return ""
