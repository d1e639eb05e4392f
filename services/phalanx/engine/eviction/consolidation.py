"""Chooses the fewest running jobs whose move lets a waiting minimum fit."""

import heapq
from collections import defaultdict
from collections.abc import Callable, Iterable, Mapping, Sequence
from itertools import combinations, islice
from typing import Generic, TypeVar

from phalanx.engine.eviction.clearing import Clearing, Option, Take
from phalanx.engine.eviction.grounds import Changes, is_within_guarantee, reclaimable_from
from phalanx.engine.eviction.protection import exposure, seasoned_until
from phalanx.engine.placement.units import Unit
from phalanx.engine.state.demand import Ask
from phalanx.engine.state.room import charge_on, slots_on
from phalanx.engine.state.runs import Pod, Run
from phalanx.engine.state.state import State
from phalanx.model.pods.resources import untyped
from phalanx.model.scheduling.plans import Ground

T = TypeVar("T")
_GREEDY_TRIES = 12
_MOST_SETS = 300
_MOST_PLANS = 40


def may_consolidate(state: State, unit: Unit, ask: Ask) -> bool:
    """Moves free nothing: they help no minimum that a cap holds back, or that all idle room cannot hold."""
    if not state.policy.consolidation.enabled or unit.surplus or unit.job.id in state.memory.cooling_since:
        return False
    wanted = unit.spec.has_claims or all(
        amount <= state.indexes.idle(name) for name, amount in ask.requests if name == untyped(name)
    )
    return wanted and not (ask.unsupported or unit.caps_hit(ask, later=True))


def may_move(state: State, asker: Unit, run: Run, now: float) -> bool:
    """We make a moved job's pods again, so it is not native, and we place them anyhow, so in no subgroups."""
    job, memory = run.job, state.memory
    if job.gang.native or run.spec.has_subgroups or run.blocked or not run.is_whole or job.id == asker.job.id:
        return False
    if job.id in memory.cooling_since or (run.started_at or 0) > seasoned_until(state.policy, now):
        return False
    if run.account is asker.account:
        return job.priority <= asker.job.priority and bool(exposure(run, state.policy).minimum)
    return reclaimable_from(run.account, asker.account) and bool(exposure(run, state.policy).minimum)


class _Consolidate:
    """The ground, for a clearing."""

    def __init__(self, asker: Unit) -> None:
        self._leaf = asker.account

    def against(
        self,
        run: Run,
        freed: Mapping[str, int],
        unit: Sequence[Pod],
        size: Mapping[str, int],
        changes: Changes,
    ) -> Ground | None:
        forks = run.account.below_fork(self._leaf)
        is_safe = any(
            is_within_guarantee(each, size, freed, changes.get(each, {}), frozenset()) for each in forks
        )
        return None if is_safe else Ground.CONSOLIDATE


class MoveSearch(Generic[T]):
    """`plan` places the asker and the moved jobs in a clearing, or else names a job that finds no place."""

    def __init__(
        self, state: State, unit: Unit, ask: Ask, now: float, plan: Callable[[Clearing], T | Run | None]
    ) -> None:
        self._state, self._unit, self._ask, self._now, self._plan = state, unit, ask, now, plan
        self._clearing = Clearing(state, unit, ask, _Consolidate(unit), None)
        self._ranks: dict[Run, int] = {}
        self._plans_left = _MOST_PLANS

    def fewest(self) -> T | None:
        """Node by node first, and then among all smaller sets of jobs, as far as the steps go."""
        if self._clearing.fits():
            return None
        runs = sorted(self._movable(), key=lambda run: (self._work_lost(run), run.job.id))
        self._ranks = {run: rank for rank, run in enumerate(runs)}
        chosen, found = self._greedy(runs)
        sizes = range(1, min(len(runs) + 1, len(chosen) if found else 5))
        for some in islice((each for size in sizes for each in combinations(runs, size)), _MOST_SETS):
            if (smaller := self._try(some)) and not isinstance(smaller, Run):
                return smaller
        return found

    def _movable(self) -> Iterable[Run]:
        state, unit = self._state, self._unit
        usable = [state.node_set(shape).usable for shape, _ in self._ask.parts]
        for run in state.runs.values():
            if may_move(state, unit, run, self._now) and any(
                of[pod.node] for of in usable for pod in run.active.values()
            ):
                yield run

    def _work_lost(self, run: Run) -> float:
        return sum(self._now - pod.since for pod in run.active.values())

    def _greedy(self, runs: list[Run]) -> tuple[list[Run], T | None]:
        for _ in range(_GREEDY_TRIES):
            if not (chosen := self._clear_cheapest_nodes(runs)):
                break
            if not isinstance(found := self._try(chosen), Run):
                return chosen, found
            runs = [run for run in runs if run is not found]
        return [], None

    def _clear_cheapest_nodes(self, runs: Sequence[Run]) -> list[Run]:
        """Those with the fewest jobs in the way of one more pod. A job that proves needless is put back."""
        clearing = self._reset()
        on_node: defaultdict[int, dict[Run, list[Pod]]] = defaultdict(lambda: defaultdict(list))
        for run in runs:
            for pod in run.active.values():
                on_node[pod.node][run].append(pod)
        cheapest = sorted(filter(None, (self._cost_of(node, pods) for node, pods in on_node.items())))
        while cheapest:
            *_, node = heapq.heappop(cheapest)
            way = self._in_the_way(node, on_node[node])
            if way and all(map(self._take, way)):
                if clearing.fits():
                    return self._without_needless()
                if cost := self._cost_of(node, on_node[node]):
                    heapq.heappush(cheapest, cost)
        return []

    def _cost_of(self, node: int, pods: Mapping[Run, list[Pod]]) -> tuple[int, int, int] | None:
        way = self._in_the_way(node, pods)
        return (len(way), max(self._ranks[run] for run in way), node) if way else None

    def _in_the_way(self, node: int, pods: Mapping[Run, list[Pod]]) -> list[Run]:
        clearing, way = self._clearing, []
        lacking = [shape for shape, count in self._ask.parts if clearing.total[shape] < count]
        shape = (lacking or [self._ask.parts[-1].shape])[0]
        room = clearing.room[:, node].tolist()
        before = slots_on(room, shape.needs)
        staying = [run for run in pods if not clearing.goes_whole(run)]
        for run in sorted(staying, key=lambda run: -sum(pod.shape.gpus or 1 for pod in pods[run])):
            way.append(run)
            for pod in pods[run]:
                charge_on(room, pod.shape.needs, -1)
            if slots_on(room, shape.needs) > before:
                return way if self._state.node_set(shape).usable[node] else []
        return []

    def _without_needless(self) -> list[Run]:
        clearing = self._clearing
        for take in sorted(clearing.takes, key=lambda take: -take.option.rank):
            clearing.put_back(take)
            if not clearing.fits():
                clearing.retake(take)
        return [take.run for take in clearing.takes]

    def _try(self, runs: Iterable[Run]) -> T | Run | None:
        clearing = self._reset()
        for run in runs:
            if not self._take(run):
                return run
        if self._plans_left <= 0 or not clearing.fits():
            return None
        self._plans_left -= 1
        return self._plan(clearing)

    def _take(self, run: Run) -> Take | None:
        return self._clearing.take(Option(self._ranks[run], next(iter(run.active.values())), whole=True))

    def _reset(self) -> Clearing:
        for take in list(self._clearing.takes):
            self._clearing.put_back(take)
        return self._clearing
