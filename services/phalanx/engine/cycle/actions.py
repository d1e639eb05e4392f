"""Applies decisions to the pool's state, and keeps the record of them."""

from collections.abc import Iterable, Mapping, Sequence

from phalanx.engine.backfill.heads import Admission
from phalanx.engine.cycle.outcomes import Evicts
from phalanx.engine.placement.units import Unit
from phalanx.engine.state.demand import Ask
from phalanx.engine.state.memory import Move
from phalanx.engine.state.runs import ACTIVE, HELD, LEAVING, Pod, Run
from phalanx.engine.state.state import State
from phalanx.model.jobs.gangs import Presence
from phalanx.model.nodes.cluster import Budget
from phalanx.model.scheduling.plans import (
    Decision,
    DropHold,
    Evict,
    GiveUpRepair,
    Ground,
    Placement,
    Start,
    Vacate,
    Victim,
)


class Actions:
    def __init__(self, state: State, now: float, most: float) -> None:
        self._most = most
        self._state = state
        self._now = now
        self._log: list[Decision | tuple[int, list[Placement]]] = []
        self._starting: dict[int, list[Placement]] = {}
        self.count = 0
        self.must_stop = most <= 0
        """The plan is full, or pods were told to go, whose jobs rejoin the order only with the next put."""

    def decisions(self) -> tuple[Decision, ...]:
        """The units that one job started make one decision."""
        return tuple(
            [Start(each[0], tuple(each[1])) if isinstance(each, tuple) else each for each in self._log]
        )

    def start(self, unit: Unit, ask: Ask, admission: Admission) -> None:
        run, pods = self._place(unit, ask, admission, ACTIVE)
        self._started(run, pods)

    def start_held(self, run: Run, pods: Sequence[Pod]) -> None:
        for pod in pods:
            pod.since = self._now
        self._state.convert(run, pods, ACTIVE)
        self._started(run, pods)

    def evict(self, unit: Unit, evicts: Evicts) -> None:
        state, now, names = self._state, self._now, self._state.nodes.names
        admission, eviction = evicts.admission, evicts.eviction
        moves = {
            each.run: [
                (role.name, names[node])
                for (role, _), node in zip(each.ask.pods(), each.admission.placed, strict=True)
            ]
            for each in evicts.moved
        }
        losses: dict[Run, list[Pod]] = {}
        victims = []
        for take in sorted(eviction.takes, key=lambda take: take.option.rank):
            losses.setdefault(take.run, []).extend(take.pods)
            job_id = take.run.job.id
            pods, places = sorted(take.pods, key=lambda pod: pod.slot), sorted(moves.get(take.run, ()))
            goes_to = {pod: node for pod, (_, node) in zip(pods, places, strict=False)}
            victims += [
                Victim(job_id, *pod.slot, names[pod.node], take.ground, goes_to.get(pod)) for pod in take.pods
            ]
            self._note_loss(job_id, take.ground, take.disruptions)
        awaited = set(admission.placed)
        gone_at = max(
            [now + pod.role.grace_seconds for pods in losses.values() for pod in pods]
            + [
                pod.gone_at or now
                for run in state.runs.terminating.values()
                for pod in run.leaving
                if pod.node in awaited
            ]
        )
        for victim, pods in losses.items():
            self._stop(victim, pods)
        run, pods = self._place(unit, evicts.ask, admission, HELD)
        run.hold_until = max(run.hold_until or now, gone_at + state.policy.preemption.hold_seconds)
        for each in evicts.moved:
            lenders = tuple(head.unit.job.id for head in each.admission.lenders)
            state.memory.moves[each.run.job.id] = Move(tuple(moves[each.run]), run.hold_until, lenders)
        self._record(Evict(run.job.id, tuple(self._placements(pods)), tuple(victims), run.hold_until))
        state.refile(run)

    def vacate(self, run: Run, pods: Sequence[Pod], disruptions: Mapping[Budget, int], window: str) -> None:
        job_id, names = run.job.id, self._state.nodes.names
        self._note_loss(job_id, Ground.WINDOW, disruptions)
        self._stop(run, pods)
        victims = (Victim(job_id, *pod.slot, names[pod.node], Ground.WINDOW) for pod in pods)
        self._record(Vacate(job_id, tuple(victims), window))

    def _note_loss(self, job_id: int, ground: Ground, disruptions: Mapping[Budget, int]) -> None:
        cooling, so_far = self._state.memory.cooling_since, self._state.around.disruptions
        if ground is not Ground.PRIORITY:
            cooling.pop(job_id, None)
            cooling[job_id] = self._now
        for budget, count in disruptions.items():
            so_far[budget] = so_far.get(budget, 0) + count

    def drop_hold(self, run: Run) -> None:
        self._state.detach(run, list(run.held.values()))
        run.recount()
        self._state.refile(run)
        self._record(DropHold(run.job.id))

    def give_up_repair(self, run: Run) -> None:
        if run.held:
            self.drop_hold(run)
        self._stop(run, list(run.active.values()))
        self._record(GiveUpRepair(run.job.id))

    def _stop(self, run: Run, pods: Sequence[Pod]) -> None:
        for pod in pods:
            pod.gone_at = self._now + pod.role.grace_seconds
        self._state.convert(run, pods, LEAVING)
        if not run.active:
            run.started_at = None
        run.absent |= {pod.slot for pod in pods}
        run.recount()
        self._state.refile(run)
        self.must_stop = True

    def _place(self, unit: Unit, ask: Ask, admission: Admission, presence: Presence) -> tuple[Run, list[Pod]]:
        run, nodes, now = self._state.run_of(unit.job, unit.spec), iter(admission.placed), self._now
        pods = []
        for (role, count), shape in zip(ask.roles, ask.shapes, strict=False):
            for slot in run.take_slots(role, count):
                pods.append(Pod(run, role, shape, slot, next(nodes), now, presence))
        if admission.seats:
            for pod, seat in zip(pods, admission.seats, strict=True):
                pod.devices = seat.devices
        if self._state.memory.moves.pop(run.job.id, None):
            self._state.free_kept_room(run)
        self._state.attach(run, pods)
        for head in admission.lenders:
            self._state.memory.loans.lend(head.unit.job.id, run.job.id, [pod.slot for pod in pods])
        return run, pods

    def _started(self, run: Run, pods: Sequence[Pod]) -> None:
        have = run.have
        for pod in pods:
            have[pod.slot[0]] = have.get(pod.slot[0], 0) + 1
        if run.started_at is None:
            run.started_at = self._now
        job_id = run.job.id
        self._state.retire_head(job_id)
        self._state.refile(run)
        if job_id not in self._starting:
            self._starting[job_id] = []
            self._log.append((job_id, self._starting[job_id]))
        self._starting[job_id] += self._placements(pods)
        self.count += 1
        self.must_stop |= self.count >= self._most or job_id in self._state.last_tasks

    def _record(self, decision: Decision) -> None:
        self._starting.pop(decision.job_id, None)
        self._log.append(decision)
        self.count += 1
        self.must_stop |= self.count >= self._most

    def _placements(self, pods: Iterable[Pod]) -> list[Placement]:
        names = self._state.nodes.names
        return [
            Placement(pod.slot[0], pod.slot[1], names[pod.node])
            if pod.shape.root is pod.shape
            else Placement(*pod.slot, names[pod.node], pod.devices, pod.shape.charged())
            for pod in pods
        ]
