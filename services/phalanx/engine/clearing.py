"""A scratch state on which victims are taken and put back. It never touches the pool's own state."""

from collections import Counter, defaultdict
from collections.abc import Sequence
from dataclasses import dataclass

from phalanx.engine.accounts import Account
from phalanx.engine.demand import Ask, Kind
from phalanx.engine.fit import Unit, fits, is_plain, staying
from phalanx.engine.grounds import Grounds
from phalanx.engine.nodes import Mask, charge
from phalanx.engine.packing import capacity
from phalanx.engine.runs import Pod, Run, requests_of
from phalanx.engine.state import State
from phalanx.model.cluster import Budget
from phalanx.model.plans import Ground


@dataclass(frozen=True, slots=True)
class Option:
    """A pod that might go, as surplus or with its whole job. A lower rank is evicted sooner."""

    rank: int
    pod: Pod
    whole: bool


@dataclass(frozen=True, slots=True, eq=False)
class Take:
    """One surplus pod, or all that was left of a job."""

    option: Option
    pods: tuple[Pod, ...]
    ground: Ground
    requests: dict[str, int]
    disruptions: Counter[Budget]

    @property
    def run(self) -> Run:
        return self.option.pod.run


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
        self._changes: defaultdict[Account, Counter[str]] = defaultdict(Counter)
        self._lost: defaultdict[Run, Counter[str]] = defaultdict(Counter)
        self._whole: dict[Run, Take] = {}
        self._disruptions = Counter(state.disruptions)
        self.confine(allowed)

    def confine(self, allowed: Mask | None) -> None:
        """Count only these nodes from now on."""
        self.allowed = allowed
        usable = {kind: self.state.site(kind).usable for kind, _ in self.ask.parts}
        self._usable = {kind: mask if allowed is None else mask & allowed for kind, mask in usable.items()}
        self.slots = {kind: capacity(self.state, kind, self.room, allowed) for kind in usable}
        self.total = {kind: int(slots.sum()) for kind, slots in self.slots.items()}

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
        if any(self.total[kind] < count for kind, count in self.ask.parts):
            return False
        if self.unit.account.capped and self.caps_hit():
            return False
        return self.is_plain or fits(self.state, self.unit, self.ask, self.room, self.present, self.allowed)

    def take(self, option: Option) -> Take | None:
        """Evict on the scratch state, if a ground, the job's minimum and the disruption budgets allow it."""
        pod, run = option.pod, option.pod.run
        if pod in self.gone:
            return None
        pods: Sequence[Pod] = [pod]
        last = pods
        if option.whole:
            pods = [each for each in run.active.values() if each not in self.gone]
            last = run.minimum_pods()
        else:
            have = {name: count - self._lost[run][name] for name, count in run.have.items()}
            have[pod.role.name] -= 1
            if pod.protected or not run.spec.is_whole(have):
                return None
        requests = requests_of(pods)
        ground = self._grounds.against(run, requests, last, self._changes)
        disruptions = self._disruptions_by(run, pods)
        if ground is None or disruptions is None:
            return None
        take = Take(option, tuple(pods), ground, requests, disruptions)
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
        return all(room[row] >= amount * count for row, amount in kind.request)

    def goes_whole(self, run: Run) -> Take | None:
        return self._whole.get(run)

    def _shift(self, take: Take, sign: int) -> None:
        lost = self._lost[take.run]
        for pod in take.pods:
            charge(self.room, pod.kind.request, (pod.node,), -sign)
            lost[pod.role.name] += sign
        for node in {pod.node for pod in take.pods}:
            for kind in self.slots:
                self._recount(kind, node)
        for account in take.run.account.path:
            change = self._changes[account]
            for resource, amount in take.requests.items():
                change[resource] -= sign * amount
        for budget, count in take.disruptions.items():
            self._disruptions[budget] += sign * count

    def _recount(self, kind: Kind, node: int) -> None:
        if self._usable[kind][node]:
            count = max(0, min(self.room.item(row, node) // amount for row, amount in kind.request))
            self.total[kind] += count - self.slots[kind].item(node)
            self.slots[kind][node] = count

    def _disruptions_by(self, run: Run, pods: Sequence[Pod]) -> Counter[Budget] | None:
        """None if a budget forbids it. Kubernetes never evicts a pod that two budgets select."""
        counts: Counter[Budget] = Counter()
        if budgets := self.state.budgets.get(run.job.namespace):
            for pod in pods:
                labels = run.job.pod_labels(pod.role)
                selecting = [budget for budget in budgets if budget.selector.matches(labels)]
                if len(selecting) > 1:
                    return None
                counts.update(selecting)
        within = all(self._disruptions[budget] + count <= budget.allowed for budget, count in counts.items())
        return counts if within else None
