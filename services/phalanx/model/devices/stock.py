"""The devices that one node reaches, and which of them suit a request."""

from collections.abc import Iterable, Sequence

from phalanx.model.devices.claims import Choice, DeviceClass
from phalanx.model.devices.devices import Device, Grant, Offer
from phalanx.model.pods.resources import GPU, WHOLE

Suitor = tuple[int, int, tuple[tuple[str, int], ...] | None]
"""A device's place, and what a request would take of it, as a `Grant` has that."""
_MOST_REMEMBERED = 500


class Stock:
    """Nodes with equal devices may share one."""

    def __init__(self, devices: Sequence[Device], offers: Sequence[Offer]) -> None:
        self.devices = devices
        self.ids = [device.id for device in devices]
        self.places = {name: place for place, name in enumerate(self.ids)}
        self.offers = {offer.resource: offer for offer in offers}
        self.gpus = self.offers[GPU].devices if GPU in self.offers else ()
        self._gpu_numbers = {place: number for number, place in enumerate(self.gpus)}
        self._gives: dict[int, bool] = {}
        self._suitors: dict[Choice, list[Suitor]] = {}

    def suitors(self, choice: Choice) -> list[Suitor]:
        """Whoever has them now. For `All`, a tainted one is among them, and cannot be had."""
        if (found := self._suitors.get(choice)) is None:
            if len(self._suitors) > _MOST_REMEMBERED:
                self._suitors.clear()
            found = self._suitors[choice] = list(
                filter(None, (self._suitor(choice, at) for at in self._among(choice)))
            )
        return found

    def fault(self, choice: Choice) -> str | None:
        """The first error of a selector on a device that the selectors before it let through."""
        for device in self.devices:
            digest = next((each for each in choice.selectors if each not in device.passes), None)
            if error := dict(device.faults).get(digest or ""):
                return f"fails on the device {device.name}: {error}"
        return None

    def gives(self, thousandths: int) -> bool:
        """Whether a pod can have this fraction of any of its GPUs."""
        if thousandths not in self._gives:
            gives = all(self.devices[place].gives(thousandths) for place in self.gpus)
            self._gives[thousandths] = gives and bool(self.gpus)
        return self._gives[thousandths]

    def gives_whole_gpus(self, choice: Choice) -> bool:
        """Whether all that suits it is a GPU to which it leaves nothing."""
        return all(
            place in self._gpu_numbers
            and (consumed is None or (bool(consumed) and dict(consumed) == _sizes(self.devices[place])))
            for place, _, consumed in self.suitors(choice)
        )

    def counts_as(self, choice: Choice, place: int) -> str:
        """A GPU is charged as one, through whichever class it was claimed."""
        return GPU if place in self._gpu_numbers else choice.resource

    def gpu_number(self, grant: Grant) -> int | None:
        return self._gpu_numbers.get(self.places.get(grant.device, -1))

    def blocked_by(self, grant: Grant, offer: Offer) -> list[int]:
        """The numbers, in the offer, of the grant's own device and of those that it is a partition of."""
        if grant.admin or (place := self.places.get(grant.device)) is None:
            return []
        own = self.devices[place]
        return [
            number
            for number, other in enumerate(offer.devices)
            if other == place or (own.counters and _overlap(own, self.devices[other]))
        ]

    def _among(self, choice: Choice) -> Iterable[int]:
        if choice.is_plain:
            return self.offers[choice.resource].devices if choice.resource in self.offers else ()
        return (
            place
            for place, device in enumerate(self.devices)
            if is_chosen(device, choice.selectors) and (choice.count is None or is_tolerated(device, choice))
        )

    def _suitor(self, choice: Choice, place: int) -> Suitor | None:
        device, wanted = self.devices[place], dict(choice.capacities)
        sizes = _sizes(device)
        if any(amount > sizes.get(name, -1) for name, amount in wanted.items()):
            return None
        if not device.shareable:
            return None if choice.fraction else (place, WHOLE, None)
        if choice.is_plain:
            part = choice.fraction or WHOLE
            return place, part, tuple((each.name, each.part(part)) for each in device.capacities)
        amounts = {each.name: each.consumed_by(wanted.get(each.name)) for each in device.capacities}
        consumed = tuple((name, amount) for name, amount in amounts.items() if amount is not None)
        return (place, part_of(device, consumed), consumed) if len(consumed) == len(amounts) else None


def is_chosen(device: Device, selectors: Iterable[str]) -> bool:
    return all(digest in device.passes for digest in selectors)


def is_tolerated(device: Device, choice: Choice) -> bool:
    return all(any(each.tolerates(taint) for each in choice.tolerations) for taint in device.taints)


def part_of(device: Device, consumed: Iterable[tuple[str, int]]) -> int:
    """In thousandths: the largest part of any capacity, and never nothing."""
    sizes = _sizes(device)
    parts = [-(-amount * WHOLE // sizes[name]) for name, amount in consumed if sizes.get(name)]
    return min(WHOLE, max([1, *parts]))


def offers_of(
    devices: Sequence[Device], classes: Iterable[DeviceClass], advertised: Iterable[str]
) -> list[Offer]:
    """The newest class serves a resource, unless a device plugin of the node advertises it."""
    newest = sorted(sorted(classes, key=lambda each: each.name, reverse=True), key=_seniority)
    serving = {each.resource: each for each in newest}
    offers = []
    for resource in sorted(serving.keys() - advertised):
        of, places = serving[resource], list[int]()
        left = {counter.name: counter.total for device in devices for counter in device.counters}
        for place, device in enumerate(devices):
            is_free = not device.taints and all(each.consumed <= left[each.name] for each in device.counters)
            if is_free and is_chosen(device, of.selectors):
                places.append(place)
                left |= {each.name: left[each.name] - each.consumed for each in device.counters}
        if places:
            offers.append(Offer(resource, of.name, tuple(places), bool(of.extended_name)))
    return offers


def _sizes(device: Device) -> dict[str, int]:
    return {capacity.name: capacity.value for capacity in device.capacities}


def _seniority(of: DeviceClass) -> tuple[bool, str]:
    return bool(of.extended_name), of.created


def _overlap(one: Device, other: Device) -> bool:
    used = {counter.name: counter.consumed for counter in one.counters}
    return any(each.consumed + used.get(each.name, 0) > each.total for each in other.counters)
