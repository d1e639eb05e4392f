"""What a room lacks for a unit, as a code and a sentence with numbers."""

import numpy as np

from phalanx.engine.placement.allocations import Present
from phalanx.engine.placement.constraints import Constraints, is_constrained
from phalanx.engine.placement.fit import (
    fits,
    needs_only_room,
    nobody,
)
from phalanx.engine.placement.mixes import could_hold_a_mix
from phalanx.engine.placement.packing import capacity, pack
from phalanx.engine.placement.units import Unit
from phalanx.engine.reasons.devices import unallocated, unequipped
from phalanx.engine.reasons.words import listed, nodes_text, pods_text
from phalanx.engine.state.amounts import amount_text
from phalanx.engine.state.demand import Ask
from phalanx.engine.state.room import Ints, slots
from phalanx.engine.state.shapes import Shape
from phalanx.engine.state.state import State
from phalanx.model.jobs.gangs import Role
from phalanx.model.pods.resources import GPU, PODS, WHOLE, is_device
from phalanx.model.scheduling.plans import Wait, WaitReason


class Shortages:
    """Valid until the pool changes."""

    def __init__(self, state: State) -> None:
        self._state = state
        self._known: dict[tuple[Ask, bool], Wait] = {}

    def of(self, unit: Unit, ask: Ask, room: Ints, present: Present) -> Wait:
        """The room is the free one or, with nobody present, the whole pool."""
        is_personal = unit.run or is_constrained(self._state, unit.job, ask)
        known, key = {} if is_personal else self._known, (ask, present is nobody)
        if key not in known:
            wait = self._undecided(unit, ask, room, present) or self._describe(unit, ask, room, present)
            known[key] = self._with_quarantine(
                ask, wait if present is nobody else self._with_repairs(ask, wait)
            )
        return known[key]

    def _undecided(self, unit: Unit, ask: Ask, room: Ints, present: Present) -> Wait | None:
        """A search that ran out of steps has not shown that anything is lacking."""
        state, before = self._state, self._state.searches_cut_short
        if needs_only_room(state, unit, ask) and len(unit.asks) == 1:
            return None
        for each in unit.asks if present is nobody else [ask]:
            fits(state, unit, each, room, present)
        if state.searches_cut_short == before and not could_hold_a_mix(state, unit.bucket.demand, room):
            return None
        where = "with all other jobs gone" if present is nobody else "in the free room"
        message = (
            f"the search for a place for {pods_text(ask.size)} {where} ran out of steps; there may be one"
        )
        return Wait(WaitReason.SEARCH_LIMIT, message)

    def _with_repairs(self, ask: Ask, wait: Wait) -> Wait:
        for run in self._state.keeping.values():
            if any(self._would_take(shape, pod.node) for pod in run.kept for shape, _ in ask.parts):
                whose = f"{run.job.namespace}/{run.job.name}"
                kept = f"room for {pods_text(len(run.kept))} is kept for the repair of {whose}"
                return Wait(wait.reason, f"{wait.message}; {kept}")
        return wait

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
        return Wait(
            wait.reason, f"{wait.message}; {nodes_text(len(names))} in quarantine: {listed(names[:5])}"
        )

    def _would_take(self, shape: Shape, column: int) -> bool:
        node_set, room = self._state.node_set(shape), self._state.nodes.empty[:, [column]]
        return bool(node_set.selected[column] and node_set.tolerated[column] and slots(room, shape.needs)[0])

    def _describe(self, unit: Unit, ask: Ask, room: Ints, present: Present) -> Wait:
        state, ever = self._state, present is nobody
        reason = WaitReason.TOO_LARGE if ever else WaitReason.INSUFFICIENT_RESOURCES
        when = ", even with all other jobs gone" if ever else ""
        for shape, count in ask.parts:
            if not state.node_set(shape).usable.any():
                return unequipped(state, shape) or Wait(WaitReason.NO_MATCHING_NODES, self._no_nodes(shape))
            if capacity(state, shape, room, None).sum() < count:
                return Wait(reason, self._lack(shape, count, room) + when)
        if pack(state, ask.parts, room, None) is None:
            return Wait(reason, self._lack_together(ask, room) + when)
        if lack := unallocated(state, ask, room, present):
            return Wait(reason, lack + when)
        label = unit.spec.topology.required if unit.spec.topology else ""
        if apart := dict.fromkeys(filter(None, (_subgroup_text(role) for role, _ in ask.roles))):
            wanted = listed([*list(apart)[:3], *([f"all in one {label}"] if label else [])])
            return Wait(
                reason, f"needs {pods_text(ask.size)}, with {wanted}; the room is too scattered{when}"
            )
        if is_constrained(state, unit.job, ask):
            members = Constraints(state, unit.job, ask.cluster, present).members(ask)
            names = listed(dict.fromkeys(tally.name for member in members for tally in member.tallies)) or (
                "its device claims" if unit.spec.has_claims else "volumes"
            )
            names += f" and topology {label}" if label else ""
            roomy = [capacity(state, member.shape, room, None) > 0 for member in members]
            passing = np.any(
                [member.allowed() & each for member, each in zip(members, roomy, strict=True)], axis=0
            )
            with_room = nodes_text(int(np.any(roomy, axis=0).sum()))
            counts = f"of {with_room} with room, {passing.sum()} would take the first"
            return Wait(
                WaitReason.CONSTRAINTS, f"cannot place {pods_text(ask.size)} under {names}; {counts}{when}"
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
        return Wait(reason, f"needs {pods_text(ask.size)} in one {label}; {which} {room_for}{when}")

    def _lack(self, shape: Shape, count: int, room: Ints) -> str:
        """Names the resource that lets the fewest pods in; on a tie the scarcest in total, then a device."""
        nodes, usable = self._state.nodes, self._state.node_set(shape).usable
        by_resource = [
            (
                int(slots(room, nodes.needs(((resource, amount),), may_share=True))[usable].sum()),
                nodes.free_of(resource, room)[usable].sum() / capped,
                resource == PODS,
                not is_device(resource),
                resource,
                amount,
            )
            for (resource, amount), (_, capped) in zip(shape.takes, shape.needs, strict=True)
        ]
        fitting, *_, resource, amount = min(by_resource)
        of_type = [(nodes.devices.type_label, shape.device_type)] if shape.device_type else []
        selector = listed(f"{key}={value}" for key, value in (*shape.pod.node_selector, *of_type))
        where = f" on nodes with {selector}" if selector else ""
        if fitting >= count:
            each = listed(f"{amount_text(name, size)} {name}" for name, size in shape.takes if name != PODS)
            together = capacity(self._state, shape, room, None).sum()
            return f"needs {pods_text(count)} of {each}{where}; there is room for {together}"
        free = nodes.free_of(resource, room)[usable].tolist()
        split = f" ({count} x {amount_text(resource, amount)})" if count > 1 and resource != PODS else ""
        needs = f"needs {amount_text(resource, amount * count)} {resource}{split}{where}"
        if sum(free) < amount * count:
            return f"{needs}; only {amount_text(resource, sum(free))} free"
        largest = max(free)
        if resource == GPU and nodes.sharing.rows:
            whole, rests = nodes.sharing.split(room[:, usable])
            largest = int(max(whole.max() * WHOLE, rests.max()))
        pieces = f"in pieces of at most {amount_text(resource, largest)}"
        return (
            f"{needs}; {amount_text(resource, sum(free))} free, but {pieces} that hold {pods_text(fitting)}"
        )

    def _lack_together(self, ask: Ask, room: Ints) -> str:
        state = self._state
        usable = np.any([state.node_set(shape).usable for shape, _ in ask.parts], axis=0)
        taken = {name for shape in ask.shapes for name, _ in shape.takes}
        free = {name: sum(state.nodes.free_of(name, room)[usable].tolist()) for name in taken}
        resource, _ = max(
            (each for each in ask.requests if each[0] in taken),
            key=lambda request: request[1] / max(1, free[request[0]]),
        )
        shapes = f"in {pods_text(ask.size)} of {len(ask.parts)} shapes that do not fit together"
        return f"{ask.needs(resource)}, {shapes}; {amount_text(resource, free[resource])} free"

    def _no_nodes(self, shape: Shape) -> str:
        node_set = self._state.node_set(shape)
        total = self._state.nodes.in_cluster[shape.cluster]
        selected, tolerated = (
            int(node_set.selected.sum()),
            int((node_set.selected & node_set.tolerated).sum()),
        )
        selector = listed(f"{key}={value}" for key, value in shape.pod.node_selector)
        causes = {
            f"not matching {selector if shape.pod.node_affinity is None else 'its node affinity'}": total
            - selected,
            "with a taint that it does not tolerate": selected - tolerated,
            "cordoned, in quarantine or not ready"
            if self._state.nodes.quarantined
            else "cordoned or not ready": tolerated,
        }
        found = listed(f"{count} {cause}" for cause, count in causes.items() if count)
        return f"may use none of the pool's {nodes_text(total)}" + (f": {found}" if found else "")


def _subgroup_text(role: Role) -> str:
    if role.subgroup is None or not (label := role.subgroup.topology.required):
        return ""
    which = f"each subgroup of {role.subgroup.size}" if role.subgroup.size else f'the role "{role.name}"'
    return f"{which} in one {label}"
