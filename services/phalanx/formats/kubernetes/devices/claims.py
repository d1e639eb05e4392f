"""DeviceClasses, ResourceClaims and their templates."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import msgspec
from msgspec import structs

from phalanx.formats.checking.typed import Part, typed
from phalanx.formats.kubernetes.constraints import TolerationPart, node_terms
from phalanx.formats.kubernetes.devices.selectors import digest_of
from phalanx.formats.kubernetes.devices.slices import GROUP_VERSION, NodeSelectorPart, Quantity, amount
from phalanx.model.devices.claims import Choice, DeviceClaim, DeviceClass, Match
from phalanx.model.devices.devices import Grant
from phalanx.model.pods.shapes import Toleration

CLASSES_PATH = f"/apis/{GROUP_VERSION}/deviceclasses"
CLAIMS_PATH = f"/apis/{GROUP_VERSION}/resourceclaims"
TEMPLATES_PATH = f"/apis/{GROUP_VERSION}/resourceclaimtemplates"
ALLOCATED_LABEL = "phalanx/devices"
"""On a claim that we allocate. It tells where its devices are."""
ALLOCATOR_ANNOTATION = "phalanx/instance"
EXTENDED_STATUS = "extendedResourceClaimStatus"
EXTENDED_ANNOTATION = "resource.kubernetes.io/extended-resource-claim"
Expressions = Mapping[str, str]
"""Selectors by their digests."""


class _Expression(Part):
    expression: str


class _Selector(Part):
    cel: _Expression


class _Capacity(Part):
    requests: dict[str, Quantity] | None = None


class _Choice(Part):
    device_class_name: str
    name: str = ""
    selectors: list[_Selector] | None = None
    allocation_mode: str | None = None
    count: int | None = None
    admin_access: bool | None = None
    tolerations: list[TolerationPart] | None = None
    capacity: _Capacity | None = None


class _Request(Part):
    name: str
    exactly: _Choice | None = None
    first_available: list[_Choice] | None = None


class _Constraint(Part):
    requests: list[str] | None = None
    match_attribute: str | None = None
    distinct_attribute: str | None = None


class _Result(Part):
    request: str
    driver: str
    pool: str
    device: str
    admin_access: bool | None = None
    consumed_capacity: dict[str, Quantity] | None = None
    shareID: str | None = None


class _Devices(Part):
    requests: list[_Request] | None = None
    constraints: list[_Constraint] | None = None
    results: list[_Result] | None = None


class _Spec(Part):
    """Of any of the three."""

    devices: _Devices | None = None
    spec: "_Spec | None" = None
    selectors: list[_Selector] | None = None
    extended_resource_name: str | None = None


class _Allocation(Part):
    devices: _Devices | None = None
    node_selector: NodeSelectorPart | None = None


class _Consumer(Part):
    uid: str
    resource: str = ""


class _Status(Part):
    allocation: _Allocation | None = None
    reserved_for: list[_Consumer] | None = None


class _Owner(Part):
    kind: str
    controller: bool | None = None


class _Metadata(Part):
    name: str
    namespace: str | None = None
    annotations: dict[str, str] | None = None
    owner_references: list[_Owner] | None = None
    creation_timestamp: str | None = None
    deletion_timestamp: Any = None


class _Object(Part):
    metadata: _Metadata
    spec: _Spec = msgspec.field(default_factory=_Spec)
    status: _Status = msgspec.field(default_factory=_Status)


@dataclass(frozen=True, slots=True)
class SeenClass:
    device_class: DeviceClass
    expressions: Expressions


@dataclass(frozen=True, slots=True)
class SeenClaim:
    """Or a template."""

    key: str
    """`namespace/name`."""
    claim: DeviceClaim
    expressions: Expressions
    is_for_one_pod: bool = False
    allocator: str = ""
    """The installation of Phalanx that last allocated it."""
    pods: tuple[str, ...] = ()
    """The UIDs of the pods that it is reserved for."""
    has_other_consumers: bool = False


def class_of(raw: object) -> SeenClass:
    found = typed(raw, _Object, "")
    metadata, expressions = found.metadata, _expressions(found.spec.selectors)
    name, created = found.spec.extended_resource_name or "", metadata.creation_timestamp or ""
    return SeenClass(DeviceClass(metadata.name, tuple(expressions), name, created), expressions)


def extended_claim_name(pod: Mapping[str, Any]) -> str | None:
    """Of the claim that a scheduler has made for the pod's plain requests."""
    name: str | None = ((pod.get("status") or {}).get(EXTENDED_STATUS) or {}).get("resourceClaimName")
    return name


def claim_of(raw: object) -> SeenClaim:
    found = typed(raw, _Object, "")
    metadata, allocation, consumers = found.metadata, found.status.allocation, found.status.reserved_for or ()
    key, wanted = (
        f"{metadata.namespace or 'default'}/{metadata.name}",
        (found.spec.spec or found.spec).devices,
    )
    claim, expressions = _claim(wanted or _Devices())
    if metadata.deletion_timestamp is not None:
        claim = structs.replace(claim, problem="is being deleted")
    is_for_one_pod = any(each.kind == "Pod" and each.controller for each in metadata.owner_references or ())
    if allocation is not None:
        results = (allocation.devices or _Devices()).results or ()
        grants = tuple(_grant(each, "" if is_for_one_pod else key) for each in results)
        reach = allocation.node_selector and node_terms(allocation.node_selector.node_selector_terms)
        claim = structs.replace(claim, grants=grants, reach=reach)
    allocator = (metadata.annotations or {}).get(ALLOCATOR_ANNOTATION, "")
    pods = tuple(each.uid for each in consumers if each.resource == "pods")
    return SeenClaim(key, claim, expressions, is_for_one_pod, allocator, pods, len(pods) < len(consumers))


def _claim(wanted: _Devices) -> tuple[DeviceClaim, Expressions]:
    requests, expressions, problem = [], dict[str, str](), ""
    for request in wanted.requests or ():
        named = {f"{request.name}/{each.name}": each for each in request.first_available or ()}
        named |= {request.name: request.exactly} if request.exactly else {}
        requests.append(tuple(_choice(name, each) for name, each in named.items()))
        for each in named.values():
            expressions |= _expressions(each.selectors)
        if not named or any(
            each.allocation_mode not in (None, "ExactCount", "All") for each in named.values()
        ):
            problem = f'asks for "{request.name}" in a way that Phalanx does not know'
    matches = tuple(
        Match(
            each.match_attribute or each.distinct_attribute or "",
            tuple(each.requests or ()),
            not each.match_attribute,
        )
        for each in wanted.constraints or ()
    )
    if not all(match.attribute for match in matches):
        problem = "has a constraint that Phalanx does not know"
    digest = digest_of(msgspec.json.encode([requests, matches]).decode())
    return DeviceClaim(tuple(requests), matches, digest, problem), expressions


def _choice(name: str, given: _Choice) -> Choice:
    wanted = (given.capacity or _Capacity()).requests or {}
    return Choice(
        name,
        given.device_class_name,
        tuple(_expressions(given.selectors)),
        None if given.allocation_mode == "All" else max(1, given.count or 1),
        tuple(
            Toleration(each.key or "", each.operator or "Equal", each.value or "", each.effect or "")
            for each in given.tolerations or ()
        ),
        tuple(
            (key, amount(value, f"{name}.capacity.requests.{key}")) for key, value in sorted(wanted.items())
        ),
        bool(given.admin_access),
    )


def _expressions(selectors: Sequence[_Selector] | None) -> dict[str, str]:
    return {digest_of(each.cel.expression): each.cel.expression for each in selectors or ()}


def _grant(result: _Result, shared_as: str) -> Grant:
    consumed = sorted((result.consumed_capacity or {}).items())
    return Grant(
        f"{result.driver}/{result.pool}/{result.device}",
        request=result.request,
        consumed=tuple((name, amount(value, "consumedCapacity")) for name, value in consumed)
        if result.shareID
        else None,
        shared_as=shared_as,
        admin=bool(result.admin_access),
    )
