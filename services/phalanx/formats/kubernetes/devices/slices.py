"""ResourceSlices, and the devices of the pools that they make up."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any

from msgspec import structs

from phalanx.formats.checking.typed import Part, typed
from phalanx.formats.kubernetes.constraints import node_terms
from phalanx.formats.kubernetes.devices.functions import semver
from phalanx.model.devices.devices import Attribute, Capacity, Counter, Device
from phalanx.model.errors import InvalidInput
from phalanx.model.pods.quantities import thousandths
from phalanx.model.pods.selectors import NodeTerm, Operator, Requirement
from phalanx.model.pods.shapes import Taint

GROUP_VERSION = "resource.k8s.io/v1"
SLICES_PATH = f"/apis/{GROUP_VERSION}/resourceslices"
Quantity = str | int | float
_MOST = 2**62


class _Range(Part):
    min: Quantity = 0
    max: Quantity | None = None
    step: Quantity | None = None


class _Policy(Part):
    default: Quantity | None = None
    valid_values: list[Quantity] | None = None
    valid_range: _Range | None = None


class _Value(Part):
    value: Quantity
    request_policy: _Policy | None = None


class _Counters(Part):
    counters: dict[str, _Value]
    name: str = ""
    counter_set: str = ""


class _Taint(Part):
    key: str
    effect: str
    value: str = ""


class NodeSelectorPart(Part):
    node_selector_terms: Any = None


class _Place(Part, kw_only=True):
    node_name: str | None = None
    node_selector: NodeSelectorPart | None = None


class _Device(_Place):
    name: str
    attributes: dict[str, dict[str, bool | int | str]] | None = None
    capacity: dict[str, _Value] | None = None
    allow_multiple_allocations: bool | None = None
    taints: list[_Taint] | None = None
    consumes_counters: list[_Counters] | None = None
    binding_conditions: list[str] | None = None
    binding_failure_conditions: list[str] | None = None
    binds_to_node: bool | None = None


class _Pool(Part):
    name: str
    generation: int = 0
    resource_slice_count: int = 1


class _Spec(_Place):
    driver: str
    pool: _Pool
    per_device_node_selection: bool | None = None
    devices: list[_Device] | None = None
    shared_counters: list[_Counters] | None = None


class _Metadata(Part):
    name: str


class _Slice(Part):
    metadata: _Metadata
    spec: _Spec


@dataclass(frozen=True, slots=True)
class Slice:
    name: str
    pool: tuple[str, str]
    """Its driver and its name."""
    generation: int
    slices: int
    """How many make up the pool."""
    node: str | None
    devices: tuple[Device, ...]
    """Their counters are named `set/counter`, and have no totals yet."""
    counters: Mapping[str, int]


def amount(value: Quantity, field: str) -> int:
    """In thousandths."""
    try:
        return min(thousandths(value), _MOST)
    except InvalidInput as error:
        raise InvalidInput(field, error.cause) from None


def slice_of(raw: object) -> Slice:
    found = typed(raw, _Slice, "")
    spec, pool = found.spec, found.spec.pool
    devices = tuple(_device(spec, each, f"spec.devices[{at}]") for at, each in enumerate(spec.devices or ()))
    counters = _counters(spec.shared_counters, "spec.sharedCounters")
    key, node = (spec.driver, pool.name), spec.node_name or None
    return Slice(
        found.metadata.name, key, pool.generation, pool.resource_slice_count, node, devices, counters
    )


def pool_devices(slices: Sequence[Slice]) -> tuple[str | None, tuple[Device, ...]]:
    """The one node that has them all, if any, and the devices. An incomplete or invalid pool has none."""
    newest = max(each.generation for each in slices)
    slices = sorted((each for each in slices if each.generation == newest), key=lambda each: each.name)
    names = [device.name for each in slices for device in each.devices]
    if len(slices) != slices[0].slices or len(names) != len(set(names)):
        return None, ()
    owners = {name: each for each in slices for name in each.counters}
    node = slices[0].node if len({each.node for each in slices}) == 1 else None
    devices = []
    for each in slices:
        for device in each.devices:
            sources = [
                each if counter.name in each.counters else owners.get(counter.name)
                for counter in device.counters
            ]
            counters = tuple(
                Counter(f"{source.name}/{counter.name}", counter.consumed, source.counters[counter.name])
                for counter, source in zip(device.counters, sources, strict=True)
                if source
            )
            if len(counters) == len(sources):
                devices.append(
                    structs.replace(device, counters=counters, reach=None if node else device.reach)
                )
    return node, tuple(devices)


def only_on(node: str) -> NodeTerm:
    return NodeTerm(fields=(Requirement("metadata.name", Operator.IN, (node,)),))


def _device(spec: _Spec, device: _Device, field: str) -> Device:
    place = device if spec.per_device_node_selection else spec
    selector = place.node_selector
    reach = None if selector is None else node_terms(selector.node_selector_terms, f"{field}.nodeSelector")
    consumed = _counters(device.consumes_counters, f"{field}.consumesCounters")
    return Device(
        spec.driver,
        spec.pool.name,
        device.name,
        tuple(
            _attribute(spec.driver, *each, f"{field}.attributes")
            for each in sorted((device.attributes or {}).items())
        ),
        tuple(
            _capacity(name, value, f"{field}.capacity.{name}")
            for name, value in sorted((device.capacity or {}).items())
        ),
        bool(device.allow_multiple_allocations),
        tuple(
            Taint(each.key, each.effect, each.value)
            for each in device.taints or ()
            if each.effect in ("NoSchedule", "NoExecute")
        ),
        tuple(Counter(name, value, 0) for name, value in consumed.items()),
        (only_on(place.node_name),) if place.node_name else reach,
        ready_when=tuple(device.binding_conditions or ()),
        failed_when=tuple(device.binding_failure_conditions or ()),
        binds_to_node=bool(device.binds_to_node),
    )


def _attribute(driver: str, name: str, given: Mapping[str, bool | int | str], field: str) -> Attribute:
    if len(given) != 1:
        raise InvalidInput(f"{field}.{name}", "must have one of int, bool, string and version")
    ((kind, value),) = given.items()
    try:
        value = semver(str(value))[1:].decode() if kind == "version" else value
    except ValueError as error:
        raise InvalidInput(f"{field}.{name}.version", str(error)) from None
    return Attribute(name if "/" in name else f"{driver}/{name}", kind, value)


def _capacity(name: str, given: _Value, field: str) -> Capacity:
    policy = given.request_policy or _Policy()
    span = policy.valid_range or _Range()
    default, most, step = (
        None if each is None else amount(each, field) for each in (policy.default, span.max, span.step)
    )
    values = tuple(sorted(amount(each, field) for each in policy.valid_values or ()))
    return Capacity(
        name, amount(given.value, field), default, values, amount(span.min, field), most, step or 1
    )


def _counters(sets: Sequence[_Counters] | None, field: str) -> dict[str, int]:
    return {
        f"{each.name or each.counter_set}/{name}": amount(counter.value, field)
        for each in sets or ()
        for name, counter in each.counters.items()
    }
