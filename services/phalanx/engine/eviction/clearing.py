"""A scratch state on which victims are taken and put back. It never touches the pool's own state."""

from collections import defaultdict
from collections.abc import Mapping
from dataclasses import dataclass
from itertools import groupby
from operator import attrgetter
from typing import NamedTuple

from phalanx.engine.eviction.grounds import Judge
from phalanx.engine.eviction.protection import disruptions_by
from phalanx.engine.placement.fit import fits, needs_only_room, staying
from phalanx.engine.placement.packing import capacity
from phalanx.engine.placement.units import Unit
from phalanx.engine.state.accounts import Account, Use
from phalanx.engine.state.demand import Ask
from phalanx.engine.state.room import Mask, charge, charge_on, slots_on
from phalanx.engine.state.runs import Pod, Run, requests_of
from phalanx.engine.state.shapes import Shape
from phalanx.engine.state.state import State
from phalanx.model.nodes.cluster import Budget
from phalanx.model.scheduling.plans import Ground

_ROLE = attrgetter("role.name", "shape")


class Option(NamedTuple):
    """A pod that might go, as surplus or with its whole job. A lower rank is evicted sooner."""

    rank: int
    pod: Pod
    whole: bool


@dataclass(slots=True, eq=False)
class Take:
    """One surplus pod, or all that was left of a job."""

    option: Option
    pods: tuple[Pod, ...]
    ground: Ground
    requests: dict[str, int]
    disruptions: Mapping[Budget, int]
    run: Run
    by_role: list[tuple[str, Shape, list[int]]]
    """The nodes of its pods."""


class Clearing:
    def __init__(self, state: State, unit: Unit, ask: Ask, grounds: Judge, allowed: Mask | None) -> None:
        self.state = state
        self.unit = unit
        self.ask = ask
        self.room = state.nodes.later()
        self.takes: dict[Take, None] = {}
        self.gone: set[Pod] = set()
        self._grounds = grounds
        self.needs_only_room = needs_only_room(state, unit, ask)
        self._changes: defaultdict[Account, Use] = defaultdict(lambda: defaultdict(int))
        self._lost: defaultdict[Run, Use] = defaultdict(lambda: defaultdict(int))
        self._whole: dict[Run, Take] = {}
        self._disruptions = defaultdict(int, state.around.disruptions)
        allowed = unit.within(allowed)
        self.by_slots_alone = self.needs_only_room and allowed is None and not unit.caps
        """Whether all that was asked about the unit so far is how many of its pods fit in a room."""
        self.measured: list[int] = []
        """Each room in which `holds` counted pods, one after another."""
        self.confine(allowed)

    def confine(self, allowed: Mask | None) -> None:
        """Count only these nodes from now on."""
        self.allowed = allowed
        usable = {shape: self.state.node_set(shape).usable for shape, _ in self.ask.parts}
        self._usable = {shape: mask if allowed is None else mask & allowed for shape, mask in usable.items()}
        self.slots = {shape: capacity(self.state, shape, self.room, allowed) for shape in usable}
        self.total = {shape: int(slots.sum()) for shape, slots in self.slots.items()}

    def holds(self, shape: Shape, room: list[int]) -> int:
        """How many pods of the shape fit in one node's room."""
        self.measured += room
        return slots_on(room, shape.needs)

    def present(self, pod: Pod) -> bool:
        return staying(pod) and pod not in self.gone

    def caps_hit(self) -> list[tuple[Account, str]]:
        unit, ask, wanted = self.unit, self.ask, dict(self.ask.requests)
        return [
            (queue, resource)
            for queue, resource in unit.caps_hit(ask, later=True)
            if wanted[resource] + self._changes[queue][resource]
            > unit.headroom(ask, queue, resource, later=True)
        ]

    def fits(self) -> bool:
        for shape, count in self.ask.parts:
            if self.total[shape] < count:
                return False
        if self.unit.caps and self.caps_hit():
            return False
        return self.needs_only_room or fits(
            self.state, self.unit, self.ask, self.room, self.present, self.allowed
        )

    def take(self, option: Option) -> Take | None:
        """Evict on the scratch state, if a ground, the job's minimum and the disruption budgets allow it."""
        pod, run = option.pod, option.pod.run
        if pod in self.gone:
            return None
        if option.whole:
            if run.core is None:
                run.core = (last := run.minimum_pods()), requests_of(last)
            last, size = run.core
            pods = [each for each in run.active.values() if each not in self.gone]
            requests = size if len(pods) == len(last) == len(run.active) else requests_of(pods)
        else:
            lost = self._lost[run]
            if not run.is_whole_without({**lost, pod.role.name: lost[pod.role.name] + 1}):
                return None
            pods = last = [pod]
            requests = size = dict(pod.shape.requests)
        ground = self._grounds.against(run, requests, last, size, self._changes)
        if (
            ground is None
            or (disruptions := disruptions_by(self.state, run, pods, self._disruptions)) is None
        ):
            return None
        by_role = [(*key, [each.node for each in alike]) for key, alike in groupby(pods, _ROLE)]
        take = Take(option, tuple(pods), ground, requests, disruptions, run, by_role)
        self.retake(take)
        return take

    def retake(self, take: Take) -> None:
        self.takes[take] = None
        self.gone.update(take.pods)
        if take.option.whole:
            self._whole[take.run] = take
        self._shift(take, 1)

    def put_back(self, take: Take) -> None:
        del self.takes[take]
        self.gone.difference_update(take.pods)
        if take.option.whole:
            del self._whole[take.run]
        self._shift(take, -1)

    def could_do_without(self, take: Take, shape: Shape, node: int, count: int) -> bool:
        """Whether the node would still have room for so many pods of this shape."""
        room = self.room[:, node].tolist()
        for pod in take.pods:
            if pod.node == node:
                charge_on(room, pod.shape.needs, 1)
        return self.holds(shape, room) >= count

    def goes_whole(self, run: Run) -> Take | None:
        return self._whole.get(run)

    def _shift(self, take: Take, sign: int) -> None:
        lost, nodes = self._lost[take.run], set()
        for role, shape, columns in take.by_role:
            nodes.update(columns)
            charge(self.room, shape.needs, columns, -sign)
            lost[role] += sign * len(columns)
        for shape, slots in self.slots.items():
            usable = self._usable[shape]
            for node in nodes:
                if usable[node]:
                    count = self.holds(shape, self.room[:, node].tolist())
                    self.total[shape] += count - slots.item(node)
                    slots[node] = count
        for account in take.run.charged:
            change = self._changes[account]
            for resource, amount in take.requests.items():
                change[resource] -= sign * amount
        for budget, count in take.disruptions.items():
            self._disruptions[budget] += sign * count
