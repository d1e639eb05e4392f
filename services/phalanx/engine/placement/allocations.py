"""Single devices for planned pods, beside those that other pods and foreign claims have."""

from collections.abc import Callable, Iterable, Mapping, Sequence
from typing import NamedTuple

import numpy as np
from msgspec import structs

from phalanx.engine.state.room import Ints
from phalanx.engine.state.runs import Pod
from phalanx.engine.state.shapes import Shape
from phalanx.engine.state.state import State
from phalanx.model.clusters import name_of
from phalanx.model.devices.allocating import OutOfSteps, allocate, are_free
from phalanx.model.devices.claims import MOST_SHARERS, DeviceClaim
from phalanx.model.devices.devices import Grant
from phalanx.model.devices.stock import Stock
from phalanx.model.nodes.storage import reaches

Present = Callable[[Pod], bool]
"""Which of our pods exist at the moment in question."""
Grants = tuple[Grant, ...]
_NO_STOCK = Stock((), ())
_MOST_REMEMBERED = 50_000


class Seat(NamedTuple):
    """A planned pod with its devices."""

    node: int
    shape: Shape
    devices: Grants


class Allocations:
    """The planned pods of one node are allocated together, so their order does not matter."""

    def __init__(self, state: State, cluster: str, present: Present, beside: Sequence[Seat] = ()) -> None:
        """`beside` are other jobs' planned pods."""
        self._state = state
        self._cluster = cluster
        self._remote = state.nodes.devices.remote.get(cluster, {})
        self._present = present
        self._beside = [seat for seat in beside if seat.shape.cluster == cluster]
        self._planned: dict[int, list[Shape]] = {}
        self._granted: dict[int, list[Grants]] = {}
        self._slots: dict[tuple[Shape, int], Ints] = {}
        """By node, where they are known: how many more such pods get their devices."""
        self._elsewhere: list[Grant] | None = None

    def room_for(self, shape: Shape, most: Ints, wanted: int) -> Ints:
        """`most`, the slots by room alone, cut to those with devices. None needs more than `wanted`."""
        known = self._slots.setdefault((shape, wanted), np.full(len(most), -1))
        for column in ((most > 0) & (known < 0)).nonzero()[0].tolist():
            known[column] = self._count(column, shape, wanted)
        return np.minimum(most, np.maximum(known, 0))

    def put(self, shape: Shape, column: int, step: int) -> None:
        planned = self._planned.setdefault(column, [])
        if step > 0:
            planned.append(shape)
        else:
            planned.remove(shape)
        reaches_others = self._reaches_others(planned or [shape])
        for known in self._slots.values():
            known[slice(None) if reaches_others else column] = -1
        if reaches_others:
            self._granted[column] = self._solve(column, planned) or []

    def looks(self, column: int) -> object:
        """Equal for nodes that could swap places."""
        return self._stock(column), *self._taken(column), *self._planned.get(column, ())

    def seat(
        self, column: int, shapes: Sequence[Shape], costs: Callable[[Shape], Mapping[int, float]]
    ) -> list[Grants] | None:
        """For all of a unit's pods on one node. `costs` says by place which devices each should take last."""
        granted = self._solve(column, shapes, costs)
        self._granted[column] = granted or []
        return granted

    def has_room_for(self, pods: Iterable[Pod]) -> bool:
        """Whether pods that are not present themselves can have the very devices that they were given."""
        by_node: dict[int, list[Grant]] = {}
        for pod in (each for each in pods if each.devices):
            taken = by_node.setdefault(pod.node, self._taken(pod.node))
            wanted = [each for each in pod.devices if not any(_is_same_claim(each, other) for other in taken)]
            if not (are_free(self._stock(pod.node), wanted, taken) and self._all_agree(pod.devices)):
                return False
            taken += wanted
        return True

    def _count(self, column: int, shape: Shape, most: int) -> int:
        planned, stock = self._planned.get(column, []), self._stock(column)
        if not shape.claims_on(stock):
            return most
        is_local = self._state.shortcuts and not self._reaches_others([*planned, shape])
        known = self._state.indexes.device_slots if is_local else {}
        if (key := (stock, shape, most, tuple(planned), tuple(self._taken(column)))) not in known:
            if len(known) > _MOST_REMEMBERED:
                known.clear()
            before, count, step = self._state.searches_cut_short, 0, 1
            while step:
                if count + step <= most and self._solve(column, [*planned, *[shape] * (count + step)]):
                    count, step = count + step, 2 * step
                else:
                    step //= 2
            known[key] = count, self._state.searches_cut_short > before
        count, was_cut_short = known[key]
        self._state.searches_cut_short += was_cut_short
        return count

    def _solve(
        self,
        column: int,
        shapes: Sequence[Shape],
        costs: Callable[[Shape], Mapping[int, float]] | None = None,
    ) -> list[Grants] | None:
        stock, taken = self._stock(column), self._taken(column)
        by_pod = [shape.claims_on(stock) for shape in shapes]
        shared: dict[str, Grants] = {}
        wanted: dict[object, tuple[DeviceClaim, Shape]] = {}
        for number in sorted(range(len(shapes)), key=lambda at: (-shapes[at].gpus, shapes.index(shapes[at]))):
            for place, claim in enumerate(by_pod[number]):
                if (grants := self._allocated(claim, column)) is None:
                    wanted.setdefault(claim.shared_as or (number, place), (claim, shapes[number]))
                elif claim.shared_as not in shared:
                    if not self._may_join(claim, grants, column, taken, len(shapes)):
                        return None
                    shared[claim.shared_as] = grants
                    taken += [] if any(each.shared_as == claim.shared_as for each in taken) else grants
        try:
            claims = [claim for claim, _ in wanted.values()]
            found = allocate(stock, claims, taken, costs and [costs(shape) for _, shape in wanted.values()])
        except OutOfSteps:
            self._state.searches_cut_short += 1
            return None
        if found is None:
            return None
        granted = dict(zip(wanted, found, strict=True)) | shared
        return [
            tuple(
                structs.replace(grant, claim=claim.name) if claim.shared_as else grant
                for place, claim in enumerate(claims)
                for grant in granted[claim.shared_as or (number, place)]
            )
            for number, claims in enumerate(map(list, by_pod))
        ]

    def _allocated(self, claim: DeviceClaim, column: int) -> Grants | None:
        """The devices that a shared claim has already: in the cluster, or in any plan."""
        if claim.grants is not None or not claim.shared_as:
            return claim.grants
        users = (
            *(pod.devices for pod in self._sharing(claim.shared_as)),
            *(seat.devices for seat in self._beside),
            *(grants for other, pods in self._granted.items() if other != column for grants in pods),
        )
        own = (tuple(each for each in grants if each.shared_as == claim.shared_as) for grants in users)
        return next(filter(None, own), None)

    def _may_join(
        self, claim: DeviceClaim, grants: Grants, column: int, taken: list[Grant], pods: int
    ) -> bool:
        nodes, stock = self._state.nodes, self._stock(column)
        if pods + len(self._sharing(claim.shared_as)) > MOST_SHARERS:
            return False
        if not self._all_agree(grants):
            return False
        others = [each for each in taken if each.shared_as != claim.shared_as]
        return reaches(claim.reach, name_of(nodes.names[column]), nodes.labels[column]) and are_free(
            stock, grants, others
        )

    def _all_agree(self, grants: Grants) -> bool:
        """Room may be held for a shared claim on other devices than its leaving pods still have."""
        own = {(each.shared_as, each.device) for each in grants}
        return all(
            (name, each.device) in own
            for name in {each.shared_as for each in grants} - {""}
            for pod in self._sharing(name)
            for each in pod.devices
            if each.shared_as == name
        )

    def _sharing(self, claim: str) -> list[Pod]:
        return list(filter(self._present, self._state.tenants.sharing(self._cluster, claim)))

    def _taken(self, column: int) -> list[Grant]:
        """A shared claim's grants count once, however many pods have them."""
        node, remote = self._state.nodes.specs[column], self._remote
        holdings = [pod.devices for pod in self._state.tenants.of(column) if self._present(pod)]
        holdings += [seat.devices for seat in self._beside if seat.node == column]
        taken = [*(node.foreign_grants if node else ()), *(grant for grants in holdings for grant in grants)]
        if remote:
            planned = (
                each for other, pods in self._granted.items() if other != column for of in pods for each in of
            )
            taken = [each for each in taken if each.device not in remote]
            taken += [*self._taken_remotely(), *(each for each in planned if each.device in remote)]
        once = {
            (each.shared_as, each.request, each.device) if each.shared_as else at: each
            for at, each in enumerate(taken)
        }
        return list(once.values())

    def _taken_remotely(self) -> list[Grant]:
        if self._elsewhere is None:
            state, remote = self._state, self._remote
            here = (pod for pod in state.tenants.everywhere() if pod.shape.cluster == self._cluster)
            holdings = [pod.devices for pod in here if self._present(pod)]
            holdings += [
                state.around.of(self._cluster).devices.foreign_grants,
                *(seat.devices for seat in self._beside),
            ]
            self._elsewhere = [each for grants in holdings for each in grants if each.device in remote]
        return self._elsewhere

    def _reaches_others(self, shapes: Iterable[Shape]) -> bool:
        """Whether what these pods get on one node bears on other nodes."""
        is_shared = any(claim.shared_as for shape in shapes for claim in shape.claimed.claims)
        return is_shared or bool(self._remote)

    def _stock(self, column: int) -> Stock:
        return self._state.nodes.devices.stocks.get(column, _NO_STOCK)


def _is_same_claim(one: Grant, other: Grant) -> bool:
    return bool(one.shared_as) and (one.shared_as, one.device) == (other.shared_as, other.device)
