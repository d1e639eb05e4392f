"""Room that is held for a unit while its victims terminate."""

from collections import Counter
from collections.abc import Sequence

from phalanx.engine.cycle.actions import Actions
from phalanx.engine.placement.allocations import Allocations, Present
from phalanx.engine.placement.constraints import Constraints, is_constrained
from phalanx.engine.placement.fit import staying
from phalanx.engine.state.room import Needs
from phalanx.engine.state.runs import Pod, Run, requests_of
from phalanx.engine.state.state import State
from phalanx.engine.state.windows import closes_at
from phalanx.model.jobs.gangs import Presence
from phalanx.model.life.rules import deadline


def settle_held_room(state: State, actions: Actions, now: float) -> None:
    """Start what has its room, and give up what has lost it or waited too long."""
    for run in list(state.runs.holding.values()):
        if not _is_possible(state, run) or _is_in_a_window(state, run, now):
            actions.drop_hold(run)
            continue
        held = list(run.held.values())
        one_by_one = run.is_whole and not run.spec.grows_by_subgroups
        for unit in [[pod] for pod in held] if one_by_one else [held]:
            if _has_room(state, run, unit):
                actions.start_held(run, unit)
        if run.held and (run.hold_until is None or now >= run.hold_until):
            actions.drop_hold(run)


def _is_possible(state: State, run: Run) -> bool:
    pods, nodes = list(run.held.values()), state.nodes
    have = Counter(run.have) + Counter(pod.role.name for pod in pods)
    if run.blocked or not run.account.takes_jobs or not run.spec.is_whole(have):
        return False
    if any(pod.slot in run.absent or pod.role.name not in run.spec.roles for pod in pods):
        return False
    for pod in pods:
        node = pod.node
        if not state.node_set(pod.shape).usable[node] or any(
            nodes.physical[row, node] + nodes.leaving[row, node] < nodes.held[row, node]
            for row, _ in _counted_needs(state, pod)
        ):
            return False
    return not run.is_over_a_cap(requests_of(pods), later=True) and _allows(state, run, pods, staying)


def _is_in_a_window(state: State, run: Run, now: float) -> bool:
    if not state.windows.all:
        return False
    seconds = deadline(now if run.started_at is None else run.started_at, run.job.time_limit_seconds) - now
    terms = seconds, run.job.gang.preemptible, state.policy.windows.lead_seconds
    closed = [each for each in state.windows.against(run.account, now) if closes_at(each, *terms) <= now]
    return bool(state.windows.nodes_of(closed)[[pod.node for pod in run.held.values()]].any())


def _has_room(state: State, run: Run, pods: Sequence[Pod]) -> bool:
    wanted: Counter[tuple[int, int]] = Counter()
    for pod in pods:
        for row, amount in _counted_needs(state, pod):
            wanted[row, pod.node] += amount
    if any(state.nodes.physical[cell] < amount for cell, amount in wanted.items()):
        return False
    for resource, amount in requests_of(pods).items():
        for queue in run.caps:
            taken = queue.used[resource] - queue.held[resource] + queue.leaving[resource]
            if resource in queue.max and taken + amount > queue.max[resource]:
                return False
    return _allows(state, run, pods, lambda pod: pod.presence is not Presence.HELD)


def _counted_needs(state: State, pod: Pod) -> Needs:
    """Its single devices are looked at one by one instead."""
    granted = {grant.resource for grant in pod.devices if not grant.claim}
    return state.nodes.needs(tuple(each for each in pod.shape.plain if each[0] not in granted))


def _allows(state: State, run: Run, pods: Sequence[Pod], present: Present) -> bool:
    """Whether no port, anti-affinity, volume or device of the pods that are present bars these pods."""
    own, counts = set(pods), Counter(pod.role.name for pod in pods)
    if not Allocations(state, run.cluster, lambda pod: pod not in own and present(pod)).has_room_for(pods):
        return False
    ask = run.spec.ask([(run.spec.roles[name], count) for name, count in counts.items()])
    if not is_constrained(state, run.job, ask):
        return True
    members = Constraints(state, run.job, ask.cluster, lambda pod: pod not in own and present(pod)).members(
        ask
    )
    unbarred = {name: member.unbarred() for name, member in zip(counts, members, strict=True)}
    return all(unbarred[pod.role.name][pod.node] for pod in pods)
