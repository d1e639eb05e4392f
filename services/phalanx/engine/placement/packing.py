"""Places pods that only need room: exactly for one shape, and by a bounded search for several."""

import heapq
from collections.abc import Collection, Iterable, Iterator, Sequence
from itertools import accumulate, islice, pairwise, permutations

import numpy as np

from phalanx.engine.placement.fragments import Fragments
from phalanx.engine.placement.given_up import unless_given_up
from phalanx.engine.state.demand import Part
from phalanx.engine.state.room import Floats, Ints, Mask, charge, charge_on, slots, slots_on, with_a_slot
from phalanx.engine.state.shapes import Shape
from phalanx.engine.state.state import State
from phalanx.model.pods.resources import GPU
from phalanx.model.scheduling.policy import Packing

_PACK = Packing.PACK
_FEW_PODS = 32
_GREEDY_ORDERS = 6
_SEARCH_STEPS = 5000
_LOSS_COST = 10
"""For each stranded thousandth of a GPU. It outweighs how full a node is, which outweighs its rack."""
_MOST_LOSS = 20_000
_DOMAIN_COST = 1e-6


def costs(state: State, shape: Shape, room: Ints, columns: Ints) -> Floats:
    """Lowest on the node that a pod should take first.

    Packing strands the fewest GPUs, then takes the fullest node, and of equal ones that in the fullest rack.
    """
    emptiness = state.indexes.emptiness.of(room, columns)
    cost = state.node_set(shape).cost.take(columns)
    if state.policy.placement is not _PACK:
        return cost - emptiness
    cost += emptiness
    if (table := state.kinds.table) and GPU in state.nodes.resources:
        loss = Fragments(state.nodes, table, shape, room.take(columns, axis=1)).least()
        cost += _LOSS_COST * np.minimum(loss, _MOST_LOSS).round(6)
        for label in state.kinds.topology_labels if shape.gpus else ():
            domains, _ = state.nodes.domains(label)
            free = np.bincount(domains, np.maximum(room[state.nodes.sharing.row], 0))
            cost += _DOMAIN_COST / (free.max() + 1) * free.take(domains.take(columns))
    return cost


def costs_are_apart(state: State, shape: Shape) -> bool:
    """Whether a node's cost depends on its own room alone."""
    return not (shape.gpus and state.kinds.topology_labels)


def _strands_nothing(state: State, shape: Shape, room: Ints, columns: Iterable[int]) -> bool:
    """For a pod without GPUs. It gains nothing anywhere, so such nodes keep the lead that fullness gives."""
    table, gpus = state.kinds.table, room[state.nodes.sharing.row]
    with_gpus = (
        [column for column in set(columns) if gpus[column] > 0]
        if table and GPU in state.nodes.resources
        else []
    )
    return not (
        table
        and with_gpus
        and Fragments(state.nodes, table, shape, room.take(with_gpus, axis=1)).least().any()
    )


def pack(state: State, parts: Sequence[Part], room: Ints, allowed: Mask | None) -> list[int] | None:
    """A node for each pod, in the order of `parts`."""
    if len(parts) == 1:
        return pack_alike(state, parts[0].shape, parts[0].pods, room, allowed)
    if (
        state.shortcuts
        and (evident := _evidently_scarcest_first(state, parts))
        and (placed := _greedy(state, parts, evident, room, allowed))
    ):
        return placed
    room_for = [capacity(state, shape, room, allowed) for shape, _ in parts]
    totals = [int(each.sum()) for each in room_for]
    if any(total < count for total, (_, count) in zip(totals, parts, strict=True)):
        return None
    scarcest_first = sorted(range(len(parts)), key=lambda index: totals[index] / parts[index].pods)
    for attempt, order in enumerate(islice(permutations(scarcest_first), _GREEDY_ORDERS)):
        if placed := _greedy(state, parts, order, room, allowed):
            return placed
        if not attempt and not _totals_suffice(parts, room, np.any(room_for, axis=0)):
            return None

    def search() -> list[int] | None:
        placed = (mixes := _Search(parts, scarcest_first, room, room_for)).run()
        state.searches_cut_short += placed is None and mixes.steps <= 0
        return placed

    return unless_given_up(state, tuple(parts), room, allowed, search)


def _evidently_scarcest_first(state: State, parts: Sequence[Part]) -> list[int] | None:
    """The order by scarcity in any room, where each part has more and larger pods than the next one."""
    order = sorted(range(len(parts)), key=lambda index: -parts[index].pods)
    for (shape, count), (lesser, fewer) in pairwise(parts[index] for index in order):
        amounts = dict(shape.needs)
        if (
            fewer == count
            or lesser.fraction
            or any(amount > amounts.get(row, 0) for row, amount in lesser.needs)
        ):
            return None
        if (
            shape.node_set_key != lesser.node_set_key
            and (state.node_set(shape).usable > state.node_set(lesser).usable).any()
        ):
            return None
    return order


def capacity(state: State, shape: Shape, room: Ints, allowed: Mask | None) -> Ints:
    """How many pods of the shape each node could take."""
    usable = state.node_set(shape).usable
    return slots(room, shape.needs) * (usable if allowed is None else usable & allowed)


def pack_alike(
    state: State, shape: Shape, count: int, room: Ints, allowed: Mask | None, altered: Collection[int] = ()
) -> list[int] | None:
    """With `altered`, the room is a copy of the nodes' own in which only those columns differ."""
    node_set, is_present = state.node_set(shape), altered or room is state.nodes.physical
    if (
        state.shortcuts
        and is_present
        and allowed is None
        and state.policy.placement is _PACK
        and not shape.gpus
    ):
        filled = state.indexes.fill_order(shape.node_set_key).fill(
            node_set, shape.needs, count, room, altered
        )
        if filled is not None and len(filled) < count:
            return None
        if filled and _strands_nothing(state, shape, room, filled):
            return filled
    usable = node_set.usable if allowed is None else node_set.usable & allowed
    if state.shortcuts and room is state.nodes.physical and allowed is None and costs_are_apart(state, shape):
        usable = state.indexes.lookalikes(shape.node_set_key).worth_a_look(node_set, count)
    columns = with_a_slot(room, shape.needs, usable).nonzero()[0]
    if not len(columns):
        return None
    cost = costs(state, shape, room, columns)
    if count == 1:
        return [columns.item(cost.argmin())]
    if count <= _FEW_PODS and state.policy.placement is _PACK:
        return _fill_best(shape, count, room, columns, cost)
    if len(columns) > max(count, 200):
        cheap = (cost <= np.partition(cost, count - 1)[count - 1]).nonzero()[0]
        columns, cost = columns[cheap], cost[cheap]
    best = cost.argsort(kind="stable")[:count]
    columns = columns[best]
    room_for = slots(room.take(columns, axis=1), shape.needs).tolist()
    if sum(room_for) < count:
        return None
    if state.policy.placement is Packing.SPREAD:
        return _spread(
            state, shape, count, list(zip(cost[best].tolist(), columns.tolist(), room_for, strict=True))
        )
    placed: list[int] = []
    for column, most in zip(columns.tolist(), room_for, strict=True):
        placed += [column] * min(most, count - len(placed))
        if len(placed) == count:
            break
    return placed


def _fill_best(shape: Shape, count: int, room: Ints, columns: Ints, cost: Floats) -> list[int] | None:
    """For a few pods, finding the best node again and again beats sorting all of them."""
    placed: list[int] = []
    for _ in range(len(columns)):
        best = cost.argmin()
        column = columns.item(best)
        most = slots_on(room[:, column].tolist(), shape.needs, count)
        placed += [column] * most
        if not (count := count - most):
            return placed
        cost[best] = np.inf
    return None


def _spread(state: State, shape: Shape, count: int, nodes: list[tuple[float, int, int]]) -> list[int]:
    """Each pod goes to the node that is emptiest after those before it."""
    weights, placed = state.indexes.emptiness.weights(), []
    heapq.heapify(nodes)
    for _ in range(count):
        cost, column, left = heapq.heappop(nodes)
        placed.append(column)
        if left > 1:
            step = sum(amount * weights.item(row, column) for row, amount in shape.needs)
            heapq.heappush(nodes, (cost + step, column, left - 1))
    return placed


def _greedy(
    state: State, parts: Sequence[Part], order: Sequence[int], room: Ints, allowed: Mask | None
) -> list[int] | None:
    """Each part in turn takes the nodes that suit it best."""
    placed: dict[int, list[int]] = {}
    left, altered = room, set[int]()
    for index in order:
        shape, count = parts[index]
        if (columns := pack_alike(state, shape, count, left, allowed, altered)) is None:
            return None
        placed[index] = columns
        if len(placed) < len(parts):
            left = room.copy() if left is room else left
            charge(left, shape.needs, columns)
            altered.update(columns if room is state.nodes.physical else ())
    return [column for index in range(len(parts)) for column in placed[index]]


def _totals_suffice(parts: Sequence[Part], room: Ints, useful: Mask) -> bool:
    wanted = [0] * room.shape[0]
    for shape, count in parts:
        for row, amount in shape.needs:
            wanted[row] += amount * count
    offered = np.maximum(room[:, useful], 0).sum(axis=1, dtype=np.float64)
    return all(want <= offer * (1 + 1e-9) for want, offer in zip(wanted, offered.tolist(), strict=True))


class _Search:
    """Fills node after node with every mix of pods, fullest first, and never repeats a dead end."""

    def __init__(
        self, parts: Sequence[Part], order: Sequence[int], room: Ints, room_for: Sequence[Ints]
    ) -> None:
        self._order = order
        self._needs = [parts[index].shape.needs for index in order]
        self._wanted = tuple(parts[index].pods for index in order)
        limits = np.minimum(np.array([room_for[index] for index in order]), np.array(self._wanted)[:, None])
        columns = limits.any(axis=0).nonzero()[0]
        columns = columns[np.lexsort(-limits[::-1, columns])]
        self._columns: list[int] = columns.tolist()
        self._rooms: list[list[int]] = room[:, columns].T.tolist()
        self._limits: list[list[int]] = limits[:, columns].T.tolist()
        self._beyond = [[*accumulate(row[::-1], initial=0)][::-1] for row in limits[:, columns].tolist()]
        self.steps = _SEARCH_STEPS + len(order) * sum(self._wanted)

    def run(self) -> list[int] | None:
        seen = set()
        path: list[tuple[int, ...]] = [self._wanted]
        choices = [self._mixes(0, self._wanted, self._rooms[0], ())]
        while choices and self.steps > 0:
            left, depth = next(choices[-1], None), len(choices)
            if left is None:
                choices.pop()
                path.pop()
            elif not any(left):
                return self._placement([*path, left])
            elif (depth, left) not in seen and all(
                count <= beyond[depth] for count, beyond in zip(left, self._beyond, strict=True)
            ):
                seen.add((depth, left))
                path.append(left)
                choices.append(self._mixes(depth, left, self._rooms[depth], ()))
        return None

    def _mixes(
        self, depth: int, wanted: tuple[int, ...], room: list[int], left: tuple[int, ...]
    ) -> Iterator[tuple[int, ...]]:
        """What is left to place after each way to fill this node."""
        part = len(left)
        most = slots_on(room, self._needs[part], min(wanted[part], self._limits[depth][part]))
        self.steps -= 1
        if part == len(wanted) - 1:
            yield (*left, wanted[part] - most)
            return
        for count in range(most, max(0, wanted[part] - self._beyond[part][depth + 1]) - 1, -1):
            if self.steps <= 0:
                return
            rest = room.copy()
            charge_on(rest, self._needs[part], count)
            yield from self._mixes(depth, wanted, rest, (*left, wanted[part] - count))

    def _placement(self, path: Sequence[tuple[int, ...]]) -> list[int]:
        placed: list[list[int]] = [[] for _ in self._order]
        for column, before, after in zip(self._columns, path, path[1:], strict=False):
            for part, index in enumerate(self._order):
                placed[index] += [column] * (before[part] - after[part])
        return [column for columns in placed for column in columns]
