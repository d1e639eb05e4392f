"""Gives pods that have their nodes the very devices that they will use."""

from collections.abc import Sequence
from functools import cache, partial

from phalanx.engine.placement.allocations import Allocations, Present, Seat
from phalanx.engine.placement.fragments import Fragments
from phalanx.engine.state.demand import Ask
from phalanx.engine.state.room import Ints
from phalanx.engine.state.shapes import Shape
from phalanx.engine.state.state import State
from phalanx.model.pods.resources import WHOLE
from phalanx.model.scheduling.policy import Packing

_IN_USE_GAIN = 1e-6


def seats_for(
    state: State, ask: Ask, placed: Sequence[int], room: Ints, present: Present, beside: Sequence[Seat] = ()
) -> Sequence[Seat] | None:
    """Empty if the pods get no single devices. None if held room has taken those that the count promised."""
    if not (ask.uses_devices and state.nodes.devices.stocks):
        return ()
    shapes, by_node = [shape for _, shape in ask.pods()], dict[int, list[int]]()
    for number, column in enumerate(placed):
        by_node.setdefault(column, []).append(number)
    allocations, seats = Allocations(state, ask.cluster, present, beside), dict[int, Seat]()
    for column, numbers in by_node.items():
        costs = cache(partial(_device_costs, state, room, column))
        if (granted := allocations.seat(column, [shapes[number] for number in numbers], costs)) is None:
            return None
        for number, grants in zip(numbers, granted, strict=True):
            seats[number] = Seat(column, shapes[number].on(column, grants), grants)
    return [seats[number] for number in range(len(placed))]


def _device_costs(state: State, room: Ints, column: int, shape: Shape) -> dict[int, float]:
    """A fraction goes where it strands least. A device in use, a victim's too, comes before a free one."""
    nodes, table, costs = state.nodes, state.kinds.table, dict[int, float]()
    stock, is_packing = nodes.devices.stocks[column], state.policy.placement is Packing.PACK
    for pod in state.tenants.of(column):
        for grant in pod.devices:
            if (place := stock.places.get(grant.device)) is not None:
                sign = 1 if is_packing or grant.thousandths == WHOLE else -1
                costs[place] = costs.get(place, 0) - sign * _IN_USE_GAIN * grant.thousandths
    if shape.fraction and table and is_packing:
        *shared, unshared = Fragments(nodes, table, shape, room[:, [column]]).by_gpu()[:, 0].tolist()
        for place, row, loss in zip(stock.gpus, nodes.sharing.rows, shared, strict=False):
            costs[place] = costs.get(place, 0) + (loss if room[row, column] < 0 else unshared)
    return costs
