"""A scratch state on which victims are taken and put back. It never touches the pool's own state."""

from collections import Counter, defaultdict
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import NamedTuple

from phalanx.engine.accounts import Account, Use
from phalanx.engine.demand import Ask, Kind
from phalanx.engine.fit import Unit, fits, is_plain, staying
from phalanx.engine.grounds import Grounds
from phalanx.engine.nodes import MOST_SLOTS, Mask
from phalanx.engine.packing import capacity
from phalanx.engine.runs import Pod, Run, requests_of
from phalanx.engine.state import State
from phalanx.model.cluster import Budget
from phalanx.model.plans import Ground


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


class Clearing:
    def __init__(self, state: State, unit: Unit, ask: Ask, grounds: Grounds, allowed: Mask | None) -> None:
        self.state = state
        self.unit = unit
        self.ask = ask
        self.room = state.nodes.later()
        self.takes: dict[Take, None] = {}
        self.gone: set[Pod] = set()
        self._grounds = grounds
        self.is_plain = is_plain(state, unit, ask)
        self._changes: defaultdict[Account, Use] = defaultdict(lambda: defaultdict(int))
        self._lost: defaultdict[tuple[Run, str], int] = defaultdict(int)
        self._whole: dict[Run, Take] = {}
        self._disruptions = defaultdict(int, state.disruptions)
        self.by_slots_alone = self.is_plain and allowed is None and not unit.account.capped
        """Whether all that was asked about the unit so far is how many of its pods fit in a room."""
        self.measured: list[int] = []
        """Each room in which `holds` counted pods, one after another."""
        self.confine(allowed)

    def confine(self, allowed: Mask | None) -> None:
        """Count only these nodes from now on."""
        self.allowed = allowed
        usable = {kind: self.state.site(kind).usable for kind, _ in self.ask.parts}
        self._usable = {kind: mask if allowed is None else mask & allowed for kind, mask in usable.items()}
        self.slots = {kind: capacity(self.state, kind, self.room, allowed) for kind in usable}
        self.total = {kind: int(slots.sum()) for kind, slots in self.slots.items()}

    def holds(self, kind: Kind, room: list[int]) -> int:
        """How many pods of the kind fit in one node's room."""
        self.measured += room
        most = MOST_SLOTS
        for row, amount in kind.request:
            if room[row] < most * amount:
                most = room[row] // amount
        return most if most > 0 else 0

    def present(self, pod: Pod) -> bool:
        return staying(pod) and pod not in self.gone

    def caps_hit(self) -> list[tuple[Account, str]]:
        wanted = dict(self.ask.requests)
        return [
            (account, resource)
            for account, resource in self.unit.account.caps_hit(self.ask.requests, later=True)
            if wanted[resource] + self._changes[account][resource] > account.headroom(resource, later=True)
        ]

    def fits(self) -> bool:
        for kind, count in self.ask.parts:
            if self.total[kind] < count:
                return False
        if self.unit.account.capped and self.caps_hit():
            return False
        return self.is_plain or fits(self.state, self.unit, self.ask, self.room, self.present, self.allowed)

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
            have = {name: count - self._lost[run, name] for name, count in run.have.items()}
            have[pod.role.name] -= 1
            if pod.protected or not run.spec.is_whole(have):
                return None
            pods = last = [pod]
            requests = size = dict(pod.kind.shape.requests)
        ground = self._grounds.against(run, requests, last, size, self._changes)
        if ground is None or (disruptions := self._disruptions_by(run, pods)) is None:
            return None
        take = Take(option, tuple(pods), ground, requests, disruptions, run)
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

    def could_do_without(self, take: Take, kind: Kind, node: int, count: int) -> bool:
        """Whether the node would still have room for so many pods of this kind."""
        room = self.room[:, node].tolist()
        for pod in take.pods:
            for row, amount in pod.kind.request if pod.node == node else ():
                room[row] -= amount
        return self.holds(kind, room) >= count

    def goes_whole(self, run: Run) -> Take | None:
        return self._whole.get(run)

    def _shift(self, take: Take, sign: int) -> None:
        cells, run, nodes = self.room.data, take.run, set()
        for pod in take.pods:
            nodes.add(node := pod.node)
            for row, amount in pod.kind.request:
                cells[row, node] += sign * amount
            self._lost[run, pod.role.name] += sign
        for kind, slots in self.slots.items():
            usable = self._usable[kind]
            for node in nodes:
                if usable[node]:
                    count = self.holds(kind, self.room[:, node].tolist())
                    self.total[kind] += count - slots.item(node)
                    slots[node] = count
        for account in take.run.account.path:
            change = self._changes[account]
            for resource, amount in take.requests.items():
                change[resource] -= sign * amount
        for budget, count in take.disruptions.items():
            self._disruptions[budget] += sign * count

    def _disruptions_by(self, run: Run, pods: Sequence[Pod]) -> Mapping[Budget, int] | None:
        """None if a budget forbids it. Kubernetes never evicts a pod that two budgets select."""
        if not (budgets := self.state.budgets.get(run.job.namespace)):
            return {}
        counts: Counter[Budget] = Counter()
        for pod in pods:
            labels = run.job.pod_labels(pod.role)
            selecting = [budget for budget in budgets if budget.selector.matches(labels)]
            if len(selecting) > 1:
                return None
            counts.update(selecting)
        within = all(self._disruptions[budget] + count <= budget.allowed for budget, count in counts.items())
        return counts if within else None
