"""A device, and what a pod has of one. Capacities and counters are in thousandths of their units."""

from dataclasses import dataclass

from msgspec import Struct

from phalanx.model.pods.resources import WHOLE
from phalanx.model.pods.selectors import NodeTerm
from phalanx.model.pods.shapes import Taint

GPU_DRIVER = "gpu.nvidia.com"
"""Also the name of its class of whole GPUs."""


@dataclass(frozen=True, slots=True)
class Attribute:
    name: str
    """With its domain."""
    kind: str
    value: bool | int | str


@dataclass(frozen=True, slots=True)
class Capacity:
    name: str
    """As its slice spells it."""
    value: int
    default: int | None = None
    values: tuple[int, ...] = ()
    """If there are any, the only amounts that it gives, ascending."""
    least: int = 0
    most: int | None = None
    step: int = 1

    def consumed_by(self, wanted: int | None) -> int | None:
        """Rounded up to an amount that it gives. None if there is none."""
        if wanted is None:
            return self.value if self.default is None else self.default
        if self.values:
            return next((value for value in self.values if value >= wanted), None)
        rounded = self.least - (self.least - max(wanted, self.least)) // self.step * self.step
        return rounded if self.most is None or rounded <= self.most else None

    def part(self, thousandths: int) -> int:
        """Rounded down, so that fractions which add up to one always fit. 0 if it gives nothing so small."""
        wanted = min(self.value * thousandths // WHOLE, self.value if self.most is None else self.most)
        wanted -= wanted % 1000 if wanted > 10**9 else 0  # No part of a byte.
        if self.values:
            return max((value for value in self.values if value <= wanted), default=0)
        return 0 if wanted < self.least else wanted - (wanted - self.least) % self.step


@dataclass(frozen=True, slots=True)
class Counter:
    """What the partitions of one piece of hardware draw on together."""

    name: str
    """With its driver, pool and set."""
    consumed: int
    total: int


class Device(Struct, frozen=True, omit_defaults=True, cache_hash=True):
    driver: str
    pool: str
    name: str
    attributes: tuple[Attribute, ...] = ()
    capacities: tuple[Capacity, ...] = ()
    shareable: bool = False
    taints: tuple[Taint, ...] = ()
    """Only those that keep new pods off."""
    counters: tuple[Counter, ...] = ()
    reach: tuple[NodeTerm, ...] | None = None
    """For a device of no one node: those that reach it. None is all."""
    passes: tuple[str, ...] = ()
    """The digests of the selectors that choose it."""
    faults: tuple[tuple[str, str], ...] = ()
    """The selectors that err on it, each with its error."""
    ready_when: tuple[str, ...] = ()
    failed_when: tuple[str, ...] = ()
    """With `ready_when`, the conditions by which its driver tells whether a pod may be bound."""
    binds_to_node: bool = False

    @property
    def id(self) -> str:
        return f"{self.driver}/{self.pool}/{self.name}"

    def gives(self, thousandths: int) -> bool:
        """Whether a pod can have this fraction of it."""
        parts = [capacity.part(thousandths) for capacity in self.capacities]
        return self.shareable and all(parts)


class Grant(Struct, frozen=True, gc=False, omit_defaults=True):
    """One device, or a part of one, that a claim has."""

    device: str
    claim: str = ""
    """Its name in the pod. Empty for what the pod asks for as a plain resource."""
    request: str = ""
    resource: str = ""
    """What queues are charged for it."""
    thousandths: int = WHOLE
    consumed: tuple[tuple[str, int], ...] | None = None
    """By capacity, if others may share the device."""
    shared_as: str = ""
    """`namespace/name` of a claim that several pods may use. Each of them has all its grants."""
    admin: bool = False
    """For monitoring: it takes nothing from anybody."""
    selectors: str = ""
    """A digest of what the claim asked for when it was planned."""

    @property
    def name(self) -> str:
        return self.device.rpartition("/")[2]


@dataclass(frozen=True, slots=True)
class Offer:
    """The devices of a class that a node gives to pods which ask for a plain resource."""

    resource: str
    device_class: str
    devices: tuple[int, ...]
    """Their places among the node's devices. Any of them can be used beside any other."""
    to_native_pods: bool = True
    """Kubernetes itself knows the class by this name, so a pod needs no claim of its own."""
