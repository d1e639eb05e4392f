"""Why a unit waits, as a code and a sentence with numbers."""

from collections.abc import Iterable

import numpy as np

from phalanx.engine.backfill.heads import Heads
from phalanx.engine.placement.constraints import Constraints, Present, is_constrained
from phalanx.engine.placement.eligibility import could_ever_run, forbidden, on_others_guarantees
from phalanx.engine.placement.fit import (
    everyone,
    fit_now,
    fits,
    nobody,
    room_when_alone,
    staying,
)
from phalanx.engine.placement.packing import capacity, pack
from phalanx.engine.placement.units import Unit
from phalanx.engine.placement.volumes import claim_problem
from phalanx.engine.state.demand import Ask, Shape
from phalanx.engine.state.room import Ints, slots
from phalanx.engine.state.runs import Run
from phalanx.engine.state.state import State
from phalanx.model.jobs.gangs import Topology
from phalanx.model.pods.quantities import format_quantity as _amount
from phalanx.model.pods.resources import PODS, is_device
from phalanx.model.scheduling.plans import Wait, WaitReason


class Explainer:
    """Valid until the pool changes."""

    def __init__(self, state: State, heads: Heads) -> None:
        self._state = state
        self._heads = heads
        self._shortages: dict[tuple[Ask, bool], Wait] = {}
        self._fitting: dict[tuple[Ask, Topology | None], bool] = {}

    def explain(self, unit: Unit) -> Wait:
        state, job = self._state, unit.job
        if not unit.account.takes_jobs:
            problem = "has queues below it" if job.queue in state.accounts.tree else "does not exist"
            return Wait(WaitReason.UNKNOWN_QUEUE, f'the queue "{job.queue}" {problem}')
        if not unit.asks:
            run = state.runs.get(job.id)
            exist = sum(run.have.values()) + sum(run.startable.values()) if run else unit.spec.replicas
            roles = "".join(f", {least} of them {name}" for name, least in unit.spec.role_minimums)
            message = f"needs {_pods(unit.spec.fewest_pods)}{roles}; it has {exist}"
            return Wait(WaitReason.WAITING_FOR_PODS, message)
        if ask := next((ask for ask in unit.asks if could_ever_run(state, unit, ask)), None):
            return self._for_now(unit, ask)
        return self._for_ever(unit, unit.asks[0])

    def _for_ever(self, unit: Unit, ask: Ask) -> Wait:
        state = self._state
        for role, _ in ask.roles:
            if role.shape.unsupported:
                problem = f"{role.shape.unsupported}, which Phalanx cannot check"
                return Wait(WaitReason.UNSUPPORTED, f'the role "{role.name}" uses {problem}')
            if missing := claim_problem(state, unit.job, role.shape):
                return Wait(WaitReason.VOLUME_NOT_READY, missing)
        return forbidden(state, unit, ask) or self._shortage(unit, ask, room_when_alone(state, unit), nobody)

    def _for_now(self, unit: Unit, ask: Ask) -> Wait:
        state, heads = self._state, self._heads
        for queue, resource in unit.account.caps_hit(ask.requests):
            most = queue.max[resource]
            used = _amount(resource, most - queue.headroom(resource))
            use = f"{used} of its max of {_amount(resource, most)}"
            return Wait(
                WaitReason.QUEUE_AT_MAX, f'{ask.needs(resource)}; the queue "{queue.name}" uses {use}'
            )
        if not unit.job.gang.preemptible and (wait := on_others_guarantees(state, unit, ask)):
            return wait
        if not self._fits_now(unit, ask):
            if state.nodes.leaving_pods and fits(state, unit, ask, state.nodes.later(), staying):
                leaving = _pods(state.nodes.leaving_pods)
                return Wait(
                    WaitReason.WAITING_FOR_VICTIMS,
                    f"needs room that is being freed; {leaving} terminating",
                )
            return self._shortage(unit, ask, state.nodes.free(), everyone)
        waiting = [head.unit for head in heads.outlasted(unit, ask)]
        if other := heads.unpreemptible_ahead(unit, ask) or next(iter(waiting), None):
            name = f"{other.job.namespace}/{other.job.name}"
            whom = f"{name}, which is ahead of it and needs {_pods(other.asks[0].size)}"
            return Wait(WaitReason.RESERVED, f"has room for {_pods(ask.size)}, but that could delay {whom}")
        return Wait(WaitReason.RESERVED, f"has room for {_pods(ask.size)}, and waits for its turn")

    def _fits_now(self, unit: Unit, ask: Ask) -> bool:
        """Many queues wait with the same ask."""
        if unit.run or is_constrained(self._state, unit.job, ask):
            return fit_now(self._state, unit, ask) is not None
        if (key := (ask, unit.spec.topology)) not in self._fitting:
            self._fitting[key] = fit_now(self._state, unit, ask) is not None
        return self._fitting[key]

    def _shortage(self, unit: Unit, ask: Ask, room: Ints, present: Present) -> Wait:
        ever = present is nobody
        if unit.run or is_constrained(self._state, unit.job, ask):
            return self._with_quarantine(ask, self._describe(unit, ask, room, present))
        if (ask, ever) not in self._shortages:
            self._shortages[ask, ever] = self._with_quarantine(ask, self._describe(unit, ask, room, present))
        return self._shortages[ask, ever]

    def _with_quarantine(self, ask: Ask, wait: Wait) -> Wait:
        """Names the nodes in quarantine that one of its pods could use otherwise."""
        nodes = self._state.nodes
        names = sorted(
            name
            for name in nodes.quarantined
            if any(self._would_take(shape, nodes.columns[name]) for shape, _ in ask.parts)
        )
        if not names:
            return wait
        return Wait(wait.reason, f"{wait.message}; {_nodes(len(names))} in quarantine: {_listed(names[:5])}")

    def _would_take(self, shape: Shape, column: int) -> bool:
        node_set, room = self._state.node_set(shape), self._state.nodes.empty[:, [column]]
        return bool(node_set.selected[column] and node_set.tolerated[column] and slots(room, shape.needs)[0])

    def _describe(self, unit: Unit, ask: Ask, room: Ints, present: Present) -> Wait:
        state, ever = self._state, present is nobody
        reason = WaitReason.TOO_LARGE if ever else WaitReason.INSUFFICIENT_RESOURCES
        when = ", even with all other jobs gone" if ever else ""
        for shape, count in ask.parts:
            if not state.node_set(shape).usable.any():
                return Wait(WaitReason.NO_MATCHING_NODES, self._no_nodes(shape))
            if capacity(state, shape, room, None).sum() < count:
                return Wait(reason, self._lack(shape, count, room) + when)
        if pack(state, ask.parts, room, None) is None:
            return Wait(reason, self._lack_together(ask, room) + when)
        label = unit.spec.topology.required if unit.spec.topology else ""
        if is_constrained(state, unit.job, ask):
            members = Constraints(state, unit.job, present).members(ask)
            names = (
                _listed(dict.fromkeys(tally.name for member in members for tally in member.tallies))
                or "volumes"
            )
            names += f" and topology {label}" if label else ""
            roomy = [capacity(state, member.shape, room, None) > 0 for member in members]
            passing = np.any(
                [member.allowed() & each for member, each in zip(members, roomy, strict=True)], axis=0
            )
            with_room = _nodes(int(np.any(roomy, axis=0).sum()))
            counts = f"of {with_room} with room, {passing.sum()} would take the first"
            return Wait(
                WaitReason.CONSTRAINTS, f"cannot place {_pods(ask.size)} under {names}; {counts}{when}"
            )
        numbers, size = state.nodes.domains(label)
        fitting = sum(
            np.minimum(np.bincount(numbers, capacity(state, shape, room, None), size), count)
            for shape, count in ask.parts
        )
        own = numbers[[pod.node for pod in unit.run.active.values()][:1]] if unit.run else slice(1, None)
        most = int(np.asarray(fitting)[own].max(initial=0))
        which = f"its {label}" if unit.run else f"the roomiest {label}"
        room_for = f"has room for {most}" if most < ask.size else "cannot hold them together"
        return Wait(reason, f"needs {_pods(ask.size)} in one {label}; {which} {room_for}{when}")

    def _lack(self, shape: Shape, count: int, room: Ints) -> str:
        """Names the resource that lets the fewest pods in; on a tie the scarcest in total, then a device."""
        usable = self._state.node_set(shape).usable
        by_resource = [
            (
                int(slots(room, ((row, capped),))[usable].sum()),
                np.maximum(room[row][usable], 0).sum() / capped,
                resource == PODS,
                not is_device(resource),
                resource,
                amount,
                row,
            )
            for (resource, amount), (row, capped) in zip(shape.requests, shape.needs, strict=True)
        ]
        fitting, *_, resource, amount, row = min(by_resource)
        where = " on nodes with " + _listed(f"{key}={value}" for key, value in shape.pod.node_selector)
        where = where if shape.pod.node_selector else ""
        if fitting >= count:
            each = _listed(f"{_amount(name, size)} {name}" for name, size in shape.requests if name != PODS)
            together = capacity(self._state, shape, room, None).sum()
            return f"needs {_pods(count)} of {each}{where}; there is room for {together}"
        free = np.maximum(room[row][usable], 0).tolist()
        split = f" ({count} x {_amount(resource, amount)})" if count > 1 and resource != PODS else ""
        needs = f"needs {_amount(resource, amount * count)} {resource}{split}{where}"
        if sum(free) < amount * count:
            return f"{needs}; only {_amount(resource, sum(free))} free"
        pieces = f"in pieces of at most {_amount(resource, max(free))}"
        return f"{needs}; {_amount(resource, sum(free))} free, but {pieces} that hold {_pods(fitting)}"

    def _lack_together(self, ask: Ask, room: Ints) -> str:
        state = self._state
        usable = np.any([state.node_set(shape).usable for shape, _ in ask.parts], axis=0)
        free = {
            name: sum(np.maximum(room[state.nodes.resources[name]][usable], 0).tolist())
            for name, _ in ask.requests
        }
        resource, _ = max(ask.requests, key=lambda request: request[1] / max(1, free[request[0]]))
        shapes = f"in {_pods(ask.size)} of {len(ask.parts)} shapes that do not fit together"
        return f"{ask.needs(resource)}, {shapes}; {_amount(resource, free[resource])} free"

    def _no_nodes(self, shape: Shape) -> str:
        node_set = self._state.node_set(shape)
        total = sum(node is not None for node in self._state.nodes.specs)
        selected, tolerated = (
            int(node_set.selected.sum()),
            int((node_set.selected & node_set.tolerated).sum()),
        )
        selector = _listed(f"{key}={value}" for key, value in shape.pod.node_selector)
        causes = {
            f"not matching {selector if shape.pod.node_affinity is None else 'its node affinity'}": total
            - selected,
            "with a taint that it does not tolerate": selected - tolerated,
            "cordoned, in quarantine or not ready"
            if self._state.nodes.quarantined
            else "cordoned or not ready": tolerated,
        }
        found = _listed(f"{count} {cause}" for cause, count in causes.items() if count)
        return f"may use none of the pool's {_nodes(total)}" + (f": {found}" if found else "")


def explain_hold(state: State, run: Run) -> Wait:
    nodes = {pod.node for pod in run.held.values()}
    leaving = sum(pod.node in nodes for other in state.runs.terminating.values() for pod in other.leaving)
    holds = f"holds room for {_pods(len(run.held))}"
    return Wait(
        WaitReason.WAITING_FOR_VICTIMS,
        f"{holds}; {_pods(leaving or state.nodes.leaving_pods)} still terminating",
    )


def _pods(count: int) -> str:
    return f"{count} pod{'' if count == 1 else 's'}"


def _nodes(count: int) -> str:
    return f"{count} node{'' if count == 1 else 's'}"


def _listed(items: Iterable[str]) -> str:
    return ", ".join(items)
