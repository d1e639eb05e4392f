"""Finds devices for claims on one node, with kube-scheduler's meaning: all of them, or none."""

from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator, Mapping, Sequence

from phalanx.model.devices.claims import MOST_DEVICES, Choice, DeviceClaim
from phalanx.model.devices.devices import Grant
from phalanx.model.devices.stock import Stock, Suitor, is_tolerated
from phalanx.model.pods.resources import WHOLE

_SPARE_STEPS = 5000


class OutOfSteps(Exception):
    """The search has neither found an allocation nor shown that there is none."""


def allocate(
    stock: Stock,
    claims: Sequence[DeviceClaim],
    taken: Iterable[Grant],
    costs: Sequence[Mapping[int, float]] | None = None,
) -> list[tuple[Grant, ...]] | None:
    """Each claim's grants. For each claim, `costs` says by place which devices it should take last."""
    return _Search(stock, claims, taken, costs).run()


def are_free(
    stock: Stock, wanted: Iterable[Grant], taken: Iterable[Grant], *, by_capacity_alone: bool = False
) -> bool:
    """Whether the stock has these very devices, with room for these grants.

    Kubernetes goes by capacities. We also hold the fractions on a GPU to a sum of one.
    """
    use = _Use(stock, taken)
    for grant in wanted:
        if (place := stock.places.get(grant.device)) is None:
            return False
        is_plain = not (grant.claim or by_capacity_alone)
        if not grant.admin:
            if not use.has_room(suitor := (place, grant.thousandths, grant.consumed), is_plain=is_plain):
                return False
            use.add(suitor, 1)
    return True


class _Use:
    """What is taken of a stock's devices, capacities and counters."""

    def __init__(self, stock: Stock, taken: Iterable[Grant]) -> None:
        self._devices = stock.devices
        self.users = [0] * len(stock.devices)
        self._owners = self.users.copy()
        self._thousandths = self.users.copy()
        self._amounts: defaultdict[object, int] = defaultdict(int)
        for grant in taken:
            if not grant.admin and (place := stock.places.get(grant.device)) is not None:
                self.add((place, grant.thousandths, grant.consumed), 1)

    def add(self, suitor: Suitor, sign: int) -> None:
        place, thousandths, consumed = suitor
        self.users[place] += sign
        self._owners[place] += sign * (consumed is None)
        self._thousandths[place] += sign * thousandths
        for name, amount in consumed or ():
            self._amounts[place, name] += sign * amount
        if change := bool(self.users[place]) - bool(self.users[place] - sign):
            for counter in self._devices[place].counters:
                self._amounts[counter.name] += change * counter.consumed

    def has_room(self, suitor: Suitor, *, is_plain: bool) -> bool:
        place, thousandths, consumed = suitor
        device, amounts = self._devices[place], self._amounts
        if not self.users[place]:
            is_barred = any(amounts[each.name] + each.consumed > each.total for each in device.counters)
        else:
            is_barred = consumed is None or bool(self._owners[place])
        if is_barred or (is_plain and self._thousandths[place] + thousandths > WHOLE):
            return False
        asked = dict(consumed or ())
        return all(
            amounts[place, each.name] + asked.get(each.name, 0) <= each.value for each in device.capacities
        )

    def times(self, suitor: Suitor, most: int, *, is_plain: bool) -> int:
        """How often the device has room for it."""
        count = 0
        while count < most and self.has_room(suitor, is_plain=is_plain):
            self.add(suitor, 1)
            count += 1
        self.add(suitor, -count)
        return count


class _Search:
    """Depth first over requests, alternatives and devices, so that an earlier alternative always wins."""

    def __init__(
        self,
        stock: Stock,
        claims: Sequence[DeviceClaim],
        taken: Iterable[Grant],
        costs: Sequence[Mapping[int, float]] | None,
    ) -> None:
        self._stock = stock
        self._claims = claims
        self._costs = costs
        self._use = _Use(stock, taken)
        self._requests = [(at, choices) for at, claim in enumerate(claims) for choices in claim.requests]
        self._picked: list[list[tuple[Choice, Suitor]]] = [[] for _ in claims]
        self._steps = _SPARE_STEPS + 2 * len(self._requests)

    def run(self) -> list[tuple[Grant, ...]] | None:
        if len(self._requests) > 1 and not self._could_suffice():
            return None
        path: list[Iterator[bool]] = []
        while len(path) < len(self._requests):
            path.append(self._ways(*self._requests[len(path)]))
            while not next(path[-1], False):
                path.pop()
                if not path:
                    return None
        return [
            tuple(self._grant(claim, choice, suitor) for choice, suitor in picked)
            for claim, picked in zip(self._claims, self._picked, strict=True)
        ]

    def _could_suffice(self) -> bool:
        """Requests with no devices to spare would otherwise try every way of sharing out too few."""
        wanted: Counter[frozenset[int]] = Counter()
        for choices, repeats in Counter(choices for _, choices in self._requests).items():
            open_to = [(choice, self._open_to(choice)) for choice in choices]
            if not (possible := [each for each in open_to if len(each[1]) >= (each[0].count or 1)]):
                return False
            if all(
                not choice.admin and all(each[1] == WHOLE for each in found) for choice, found in possible
            ):
                places = frozenset(each[0] for _, found in possible for each in found)
                wanted[places] += min(choice.count or len(found) for choice, found in possible) * repeats
            elif len(possible) == 1 and not (choice := possible[0][0]).admin:
                times = [self._use.times(each, repeats, is_plain=choice.is_plain) for each in possible[0][1]]
                if sum(times) < repeats * (choice.count or len(times)):
                    return False
        groups = [*wanted, frozenset[int]().union(*wanted)]
        return all(
            sum(count for part, count in wanted.items() if part <= each) <= len(each) for each in groups
        )

    def _open_to(self, choice: Choice) -> list[Suitor]:
        suitors = self._stock.suitors(choice)
        found = [
            each for each in suitors if choice.admin or self._use.has_room(each, is_plain=choice.is_plain)
        ]
        if choice.count is not None:
            return found
        is_all = len(found) == len(suitors)
        return (
            found
            if is_all and all(is_tolerated(self._stock.devices[at], choice) for at, _, _ in found)
            else []
        )

    def _ways(self, claim: int, choices: Sequence[Choice]) -> Iterator[bool]:
        """Each way to meet one request is in place while it yields."""
        for choice in choices:
            suitors = self._open_to(choice)
            count = choice.count or len(suitors)
            if count and (choice.is_plain or len(self._picked[claim]) + count <= MOST_DEVICES):
                yield from self._combinations(claim, choice, self._in_order(claim, suitors), count)

    def _in_order(self, claim: int, suitors: list[Suitor]) -> list[Suitor]:
        """Of two equal claims the second begins no earlier than the first, as they could swap devices."""
        costs = self._costs[claim] if self._costs else {}
        ranked = sorted([(costs.get(each[0], 0), each) for each in suitors])
        own = self._claims[claim]
        is_alike = (
            claim and own == self._claims[claim - 1] and (not self._costs or costs == self._costs[claim - 1])
        )
        if is_alike and sum(map(len, own.requests)) == 1:
            _, first = self._picked[claim - 1][0]
            ranked = [each for each in ranked if each >= (costs.get(first[0], 0), first)]
        return [each for _, each in ranked]

    def _combinations(self, claim: int, choice: Choice, suitors: list[Suitor], count: int) -> Iterator[bool]:
        picked, chosen, at = self._picked[claim], list[int](), 0
        while True:
            if len(chosen) == count:
                yield True
            elif len(suitors) - at >= count - len(chosen):
                if self._may_take(claim, choice, suitors[at]):
                    picked.append((choice, suitors[at]))
                    chosen.append(at)
                    if not choice.admin:
                        self._use.add(suitors[at], 1)
                at += 1
                continue
            if not chosen:
                return
            if (steps := self._steps - 1) < 0:
                raise OutOfSteps
            _, suitor = picked.pop()
            self._steps, at = steps, chosen.pop() + 1
            if not choice.admin:
                self._use.add(suitor, -1)

    def _may_take(self, claim: int, choice: Choice, suitor: Suitor) -> bool:
        picked = self._picked[claim]
        if choice.admin:
            if suitor[2] is None and any(other[0] == suitor[0] for _, other in picked):
                return False
        elif not self._use.has_room(suitor, is_plain=choice.is_plain):
            return False
        for match in self._claims[claim].matches:
            if match.covers(choice):
                own = self._value(suitor, match.attribute)
                others = [self._value(other, match.attribute) for by, other in picked if match.covers(by)]
                if own is None or any((own == other) is match.distinct for other in others):
                    return False
        return True

    def _value(self, suitor: Suitor, name: str) -> object:
        return next((each for each in self._stock.devices[suitor[0]].attributes if each.name == name), None)

    def _grant(self, claim: DeviceClaim, choice: Choice, suitor: Suitor) -> Grant:
        place, thousandths, consumed = suitor
        resource = self._stock.counts_as(choice, place)
        terms = claim.shared_as, choice.admin, claim.digest
        return Grant(self._stock.ids[place], claim.name, choice.name, resource, thousandths, consumed, *terms)
