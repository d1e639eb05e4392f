"""Puts slices, classes and claims together as each node's devices and the rest of the surroundings."""

import time
from collections import defaultdict
from collections.abc import Callable, Collection, Iterable, Mapping
from dataclasses import dataclass, field, replace

from msgspec import structs

from phalanx.formats.kubernetes.devices.claims import SeenClaim, SeenClass
from phalanx.formats.kubernetes.devices.selectors import DeviceSelector
from phalanx.formats.kubernetes.devices.slices import Slice, pool_devices
from phalanx.model.devices.claims import DeviceClaim, DeviceObjects
from phalanx.model.devices.devices import Device, Grant
from phalanx.model.devices.stock import offers_of, part_of
from phalanx.model.nodes.cluster import Node
from phalanx.model.pods.resources import amounts

_NOT_YET = "is still being evaluated"


@dataclass(slots=True)
class _Pool:
    slices: list[Slice]
    node: str | None
    devices: tuple[Device, ...]
    verdicts: dict[str, list[bool | str]] = field(default_factory=dict)
    """By selector and device."""
    marked_by: tuple[str, ...] = ()

    def mark(self, digests: tuple[str, ...]) -> None:
        """Write the verdicts of these selectors into its devices."""
        if digests != self.marked_by:
            self.marked_by, marked = digests, []
            for at, device in enumerate(self.devices):
                verdicts = [(digest, self.verdicts[digest][at]) for digest in digests]
                passes = tuple(digest for digest, verdict in verdicts if verdict is True)
                faults = tuple((digest, verdict) for digest, verdict in verdicts if isinstance(verdict, str))
                marked.append(structs.replace(device, passes=passes, faults=faults))
            self.devices = tuple(marked)


class DeviceDirectory:
    """The scheduler never evaluates a selector: each device carries the verdicts."""

    def __init__(self) -> None:
        self.objects = DeviceObjects()
        self.is_unfinished = False
        """Some claims wait for their selectors, which a further `update` goes on with."""
        self._pools: dict[tuple[str, str], _Pool] = {}
        self._selectors: dict[str, DeviceSelector] = {}
        self._homes: dict[str, tuple[str | None, Device]] = {}
        self._by_node: dict[str, tuple[tuple[Device, ...], tuple[Grant, ...]]] = {}

    def update(
        self,
        slices: Iterable[Slice],
        classes: Collection[SeenClass],
        templates: Collection[SeenClaim],
        claims: Collection[SeenClaim],
        is_foreign: Callable[[SeenClaim], bool],
        seconds: float = float("inf"),
    ) -> set[str]:
        """Returns the nodes that may have changed. Claims' selectors get about so many seconds."""
        self._gather(slices)
        named = [each for each in claims if not each.is_for_one_pod]
        problems = self._evaluate(
            {digest: text for each in classes for digest, text in each.expressions.items()},
            {digest: text for each in (*templates, *named) for digest, text in each.expressions.items()},
            time.monotonic() + seconds,
        )
        homes = self._homes = {
            device.id: (pool.node, device) for pool in self._pools.values() for device in pool.devices
        }
        devices, foreign = (
            defaultdict[str | None, list[Device]](list),
            defaultdict[str | None, list[Grant]](list),
        )
        for node, device in homes.values():
            devices[node].append(device)
        for each in claims:
            for grant in self.measured(each.claim).grants or () if is_foreign(each) else ():
                if grant.device in homes:
                    foreign[homes[grant.device][0]].append(grant)
        before, old_classes = self._by_node, self.objects.classes
        self._by_node = {node: (tuple(own), tuple(foreign[node])) for node, own in devices.items() if node}
        self.objects = DeviceObjects(
            {each.device_class.name: each.device_class for each in classes},
            {each.key: each.claim for each in templates},
            {each.key: self.measured(each.claim) for each in named},
            problems,
            tuple(devices[None]),
            tuple(foreign[None]),
        )
        nodes = before.keys() | self._by_node.keys()
        is_alike = old_classes == self.objects.classes
        return {name for name in nodes if not is_alike or before.get(name) != self._by_node.get(name)}

    def equipped(self, node: Node) -> Node:
        if node.name not in self._by_node:
            return node
        (devices, foreign), allocatable = self._by_node[node.name], dict(node.allocatable)
        offers = tuple(offers_of(devices, self.objects.classes.values(), allocatable))
        allocatable |= {offer.resource: len(offer.devices) for offer in offers}
        return replace(
            node, allocatable=amounts(allocatable), devices=devices, offers=offers, foreign_grants=foreign
        )

    def measured(self, claim: DeviceClaim) -> DeviceClaim:
        """An allocation says how much of each capacity it consumes, and only the device what part that is."""
        grants = (
            structs.replace(each, thousandths=part_of(self._homes[each.device][1], each.consumed))
            if each.consumed is not None and each.device in self._homes
            else each
            for each in claim.grants or ()
        )
        return structs.replace(claim, grants=tuple(grants)) if claim.grants else claim

    def _gather(self, slices: Iterable[Slice]) -> None:
        by_pool = defaultdict(list)
        for each in slices:
            by_pool[each.pool].append(each)
        known = {key: pool for key, pool in self._pools.items() if pool.slices == by_pool.get(key)}
        self._pools = {
            key: known.get(key) or _Pool(own, *pool_devices(own)) for key, own in sorted(by_pool.items())
        }

    def _evaluate(
        self, of_classes: Mapping[str, str], of_claims: Mapping[str, str], until: float
    ) -> dict[str, str]:
        """The cheapest first, so that a costly one holds up no other. Returns the problems, by digest."""
        wanted, problems = {**of_claims, **of_classes}, {}
        self._selectors = {digest: each for digest, each in self._selectors.items() if digest in wanted}
        for digest in sorted(
            wanted, key=lambda each: self._selectors[each].seconds if each in self._selectors else 0
        ):
            for pool in (each for each in self._pools.values() if digest not in each.verdicts):
                if digest not in of_classes and time.monotonic() > until:
                    problems[digest] = _NOT_YET
                    break
                selector = self._selectors.get(digest) or self._selectors.setdefault(
                    digest, DeviceSelector(wanted[digest])
                )
                pool.verdicts[digest] = list(map(selector.verdict, pool.devices))
        problems |= {digest: each.problem for digest, each in self._selectors.items() if each.problem}
        usable = tuple(sorted(wanted.keys() - problems.keys()))
        for pool in self._pools.values():
            pool.verdicts = {digest: each for digest, each in pool.verdicts.items() if digest in wanted}
            pool.mark(usable)
        self.is_unfinished = _NOT_YET in problems.values()
        return problems
