"""Why a unit waits, as a code and a sentence with numbers."""

from copy import copy
from math import inf

from phalanx.engine.backfill.heads import Heads
from phalanx.engine.backfill.loans import lends
from phalanx.engine.eviction.search import Searches
from phalanx.engine.placement.allowances import not_allowed_yet
from phalanx.engine.placement.constraints import is_constrained
from phalanx.engine.placement.eligibility import could_ever_run, forbidden, on_others_guarantees
from phalanx.engine.placement.fit import (
    everyone,
    fit_now,
    fits,
    nobody,
    nodes_of_use,
    room_when_alone,
    staying,
)
from phalanx.engine.placement.units import Unit
from phalanx.engine.placement.volumes import claim_problem
from phalanx.engine.reasons.clusters import closed_to, of_all
from phalanx.engine.reasons.shortages import Shortages
from phalanx.engine.reasons.words import listed, pods_text
from phalanx.engine.state.amounts import amount_text
from phalanx.engine.state.demand import Ask
from phalanx.engine.state.runs import Run
from phalanx.engine.state.state import State
from phalanx.model.jobs.gangs import Topology
from phalanx.model.scheduling.plans import Wait, WaitReason


class Explainer:
    """Valid until the pool changes."""

    def __init__(self, state: State, heads: Heads, now: float) -> None:
        self._state = state
        self._heads = heads
        self._shortages = Shortages(state)
        self._searches = Searches(state, now)
        self._fitting: dict[tuple[Ask, Topology | None], bool] = {}

    def explain(self, unit: Unit) -> Wait:
        state, job = self._state, unit.job
        if not unit.account.takes_jobs:
            return Wait(WaitReason.UNKNOWN_QUEUE, state.accounts.tree.why_no_leaf(job.queue))
        if not unit.asks:
            run = state.runs.get(job.id)
            exist = sum(run.have.values()) + sum(run.startable.values()) if run else unit.spec.replicas
            roles = "".join(f", {least} of them {name}" for name, least in unit.spec.role_minimums)
            message = f"needs {pods_text(unit.spec.fewest_pods)}{roles}; it has {exist}"
            return Wait(WaitReason.WAITING_FOR_PODS, message)
        if not unit.bucket.demand.choices:
            return self._in_its_cluster(unit)
        by_cluster: dict[str, Unit] = {}
        for ask in sorted(unit.asks, key=lambda ask: not could_ever_run(state, unit, ask)):
            if ask.cluster not in by_cluster:
                by_cluster[ask.cluster] = there = copy(unit)
                there.asks = tuple([each for each in unit.asks if each.cluster == ask.cluster])
        waits = [(name, self._in_its_cluster(there)) for name, there in by_cluster.items()]
        return of_all(dict(sorted(waits, key=lambda each: each[1].reason is WaitReason.NO_CLUSTER)))

    def _in_its_cluster(self, unit: Unit) -> Wait:
        state = self._state
        if wait := closed_to(state, unit.job, unit.asks[0].cluster):
            return wait
        possible = (ask for ask in unit.asks if could_ever_run(state, unit, ask))
        if any(shape.device_type for shape in unit.asks[0].shapes):
            return self._among_types(unit, list(possible))
        ask = (
            min(possible, key=lambda each: bool(not_allowed_yet(state, unit, each)), default=None)
            if unit.bucket.terms
            else next(possible, None)
        )
        return self._for_now(unit, ask) if ask else self._for_ever(unit, unit.asks[0])

    def _among_types(self, unit: Unit, possible: list[Ask]) -> Wait:
        """The reason of the device types on which it comes closest to starting."""
        demand = next(
            each for each in unit.bucket.demand.by_cluster if each.spec.cluster == unit.asks[0].cluster
        )
        if not possible:
            ask = unit.asks[0]
        elif demand.device_types or self._fits_now(unit, ask := demand.asks[0]):
            ask = min(possible, key=lambda each: (not self._fits_now(unit, each), bool(unit.caps_hit(each))))
        wait = self._for_now(unit, ask) if possible else self._for_ever(unit, ask)
        if others := [
            name for name in demand.device_types if all(of.device_type != name for of in ask.shapes)
        ]:
            return Wait(wait.reason, f"{wait.message}; nor can it start on {listed(others)}")
        return wait

    def _for_ever(self, unit: Unit, ask: Ask) -> Wait:
        state = self._state
        for (role, _), shape in zip(ask.roles, ask.shapes, strict=True):
            if shape.claimed.problem:
                return Wait(WaitReason.CLAIM_NOT_READY, shape.claimed.problem)
            if role.shape.unsupported:
                problem = f"{role.shape.unsupported}, which Phalanx cannot check"
                return Wait(WaitReason.UNSUPPORTED, f'the role "{role.name}" uses {problem}')
            if missing := claim_problem(state, unit.job, shape):
                return Wait(WaitReason.VOLUME_NOT_READY, missing)
        return forbidden(state, unit, ask) or self._shortages.of(
            unit.starting_at(state, inf), ask, room_when_alone(state, unit), nobody
        )

    def _for_now(self, unit: Unit, ask: Ask) -> Wait:
        state, heads = self._state, self._heads
        if wait := not_allowed_yet(state, unit, ask):
            return wait
        for queue, resource in unit.caps_hit(ask):
            most = queue.max[resource]
            used = amount_text(resource, most - queue.headroom(resource))
            use = f"{used} of its max of {amount_text(resource, most)}"
            if pledged := queue.headroom(resource) - unit.headroom(ask, queue, resource):
                use += f", and admitted groups count for {amount_text(resource, pledged)} more"
            reason = WaitReason.USER_AT_MAX if queue in unit.users else WaitReason.QUEUE_AT_MAX
            return Wait(reason, f"{ask.needs(resource)}; {queue.title} uses {use}")
        if not unit.job.gang.preemptible and (wait := on_others_guarantees(state, unit, ask)):
            return wait
        if not self._fits_now(unit, ask):
            if state.nodes.leaving_pods and fits(state, unit, ask, state.nodes.later(), staying):
                leaving = pods_text(state.nodes.leaving_pods)
                return Wait(
                    WaitReason.WAITING_FOR_VICTIMS,
                    f"needs room that is being freed; {leaving} terminating",
                )
            return (
                self._kept_by_windows(unit, ask)
                or self._kept_from_evicting(unit)
                or self._shortages.of(unit.starting_at(state, inf), ask, state.nodes.free(), everyone)
            )
        waiting = [head.unit for head in heads.outlasted(unit, ask)]
        if other := heads.unpreemptible_ahead(unit, ask) or next(iter(waiting), None):
            return Wait(WaitReason.RESERVED, f"has room for {pods_text(ask.size)}, but {_delays(other)}")
        return Wait(WaitReason.RESERVED, f"has room for {pods_text(ask.size)}, and waits for its turn")

    def _kept_by_windows(self, unit: Unit, ask: Ask) -> Wait | None:
        """Set if it would fit now without them, or if no job's end would let it fit beside them."""
        state = self._state
        if unit.open is None:
            return None
        is_decisive = self._fits_now(unit.starting_at(state, inf), ask)
        if not is_decisive and fits(state, unit, ask, room_when_alone(state, unit), nobody):
            return None
        wanted = nodes_of_use(state, unit, ask)
        closed = [window for window, since in unit.windows(state).items() if since <= unit.now]
        taken = {window: int((state.windows.nodes_of([window]) & wanted).sum()) for window in closed}
        window = max(taken, key=taken.__getitem__)
        cause = "has no time limit" if unit.seconds == inf else f"may run for {unit.seconds:.0f} s"
        when = "has taken" if window.start <= unit.now else "will take"
        nodes = f'the window "{window.name}" {when} {taken[window]} of the nodes that it may use'
        nodes += f", and the job {cause}" * (window.start > unit.now)
        return Wait(WaitReason.WINDOW, f"needs room for {pods_text(ask.size)}; {nodes}")

    def _kept_from_evicting(self, unit: Unit) -> Wait | None:
        state = self._state
        if state.shortcuts and unit.bucket.key not in state.memory.held_back:
            return None
        for ask in unit.asks:
            heads = [head for head in self._heads.outlasted(unit, ask) if not lends(head, unit, state.policy)]
            search = self._searches.open_to(unit, ask, calls_in_loans=False) if heads else None
            if search and search.cheapest(unit, ask):
                head = heads[0].unit
                whose = f'the queue "{head.job.queue}" has a reservation'
                message = f"could evict to make room for {pods_text(ask.size)}, but {whose}: {_delays(head)}"
                return Wait(WaitReason.RESERVED, message)
        return None

    def _fits_now(self, unit: Unit, ask: Ask) -> bool:
        """Many queues wait with the same ask."""
        if unit.run or unit.open is not None or is_constrained(self._state, unit.job, ask):
            return fit_now(self._state, unit, ask) is not None
        if (key := (ask, unit.spec.topology)) not in self._fitting:
            self._fitting[key] = fit_now(self._state, unit, ask) is not None
        return self._fitting[key]


def _delays(other: Unit) -> str:
    name = f"{other.job.namespace}/{other.job.name}"
    return f"that could delay {name}, which is ahead of it and needs {pods_text(other.asks[0].size)}"


def explain_hold(state: State, run: Run) -> Wait:
    nodes = {pod.node for pod in run.held.values()}
    leaving = sum(pod.node in nodes for other in state.runs.terminating.values() for pod in other.leaving)
    holds = f"holds room for {pods_text(len(run.held))}"
    return Wait(
        WaitReason.WAITING_FOR_VICTIMS,
        f"{holds}; {pods_text(leaving or state.nodes.leaving_pods)} still terminating",
    )
