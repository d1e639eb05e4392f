"""A pod's device claims as they stand in its namespace, and the most that they could cost its queue."""

from collections.abc import Iterable, Iterator, Sequence
from typing import NamedTuple

from msgspec import structs

from phalanx.engine.state.amounts import Counts, summed
from phalanx.engine.state.devices import NodeDevices
from phalanx.model.devices.claims import Choice, DeviceClaim, DeviceObjects
from phalanx.model.devices.devices import Grant
from phalanx.model.devices.stock import Stock
from phalanx.model.pods.resources import GPU, WHOLE
from phalanx.model.pods.shapes import PodClaim

_MOST_REMEMBERED = 5000


class Claimed(NamedTuple):
    claims: tuple[DeviceClaim, ...] = ()
    charges: tuple[Counts, ...] = ()
    """For each claim, the most that any node could make of it. A pod is charged what it really gets."""
    whole_gpus: int = 0
    """So many GPUs with nothing on them they need on any node."""
    problem: str = ""
    narrowed: "tuple[Claimed, ...]" = ()
    """If alternatives differ in their charges: with each request's first alone, its second, and so on."""


NO_CLAIMS = Claimed()


def charge_for(resource: str, thousandths: int) -> int:
    return thousandths if resource == GPU else 1


def charges_of(grants: Iterable[Grant]) -> Counts:
    return summed(
        (each.resource, charge_for(each.resource, each.thousandths)) for each in grants if not each.admin
    )


class _Survey(NamedTuple):
    """Of one request, over all nodes."""

    most: dict[str, int]
    whole_gpus: int
    fault: str


class Resolver:
    def __init__(self, devices: NodeDevices) -> None:
        self._devices = devices
        self._changes = -1
        self._known: dict[Choice, _Survey] = {}

    def resolve(self, objects: DeviceObjects, namespace: str, wanted: Sequence[PodClaim]) -> Claimed:
        claims = tuple(objects.resolve(namespace, each) for each in wanted)
        for source, claim in zip(wanted, claims, strict=True):
            if problem := claim.problem or next(self._faults(source, claim), ""):
                return Claimed(problem=problem)
        charges = tuple(map(self._charges, claims))
        most = max((len(choices) for claim in claims for choices in claim.requests), default=1)
        narrowed = [tuple(_with_alternative(claim, number) for claim in claims) for number in range(most)]
        others = tuple(Claimed(each, tuple(map(self._charges, each))) for each in narrowed)
        own = [choices for claim in claims if not claim.shared_as for choices in claim.requests]
        gpus = sum(min(self._survey(choice).whole_gpus for choice in choices) for choices in own)
        return Claimed(
            claims, charges, gpus, "", () if all(each.charges == charges for each in others) else others
        )

    def _faults(self, source: PodClaim, claim: DeviceClaim) -> Iterator[str]:
        for choice in (each for choices in claim.requests for each in choices):
            if fault := self._survey(choice).fault:
                yield f'a selector for "{choice.name}" in its claim "{source.source}" {fault}'

    def _charges(self, claim: DeviceClaim) -> Counts:
        """One that is allocated already costs nothing more."""
        by_request = [_largest(self._survey(choice).most for choice in choices) for choices in claim.requests]
        return summed(each for charges in by_request for each in charges.items())

    def _survey(self, choice: Choice) -> _Survey:
        if self._changes != self._devices.changes or len(self._known) > _MOST_REMEMBERED:
            self._changes, self._known = self._devices.changes, {}
        if choice not in self._known:
            stocks = self._devices.distinct_stocks()
            most = _largest(_most_on(stock, choice) for stock in stocks)
            is_whole = (
                bool(most) and not choice.admin and all(stock.gives_whole_gpus(choice) for stock in stocks)
            )
            most = most or {choice.resource: (choice.count or 1) * charge_for(choice.resource, WHOLE)}
            fault = next(filter(None, (stock.fault(choice) for stock in stocks)), "")
            self._known[choice] = _Survey({} if choice.admin else most, is_whole * (choice.count or 1), fault)
        return self._known[choice]


def _most_on(stock: Stock, choice: Choice) -> dict[str, int]:
    by_resource: dict[str, list[int]] = {}
    for place, thousandths, _ in stock.suitors(choice):
        resource = stock.counts_as(choice, place)
        by_resource.setdefault(resource, []).append(charge_for(resource, thousandths))
    return {name: sum(sorted(each, reverse=True)[: choice.count]) for name, each in by_resource.items()}


def _largest(charges: Iterable[dict[str, int]]) -> dict[str, int]:
    largest: dict[str, int] = {}
    for each in charges:
        largest |= {name: max(count, largest.get(name, 0)) for name, count in each.items()}
    return largest


def _with_alternative(claim: DeviceClaim, number: int) -> DeviceClaim:
    return structs.replace(claim, requests=tuple(each[: number + 1][-1:] for each in claim.requests))
