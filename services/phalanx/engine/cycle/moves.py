"""Consolidation: the plan in which running jobs move for a waiting one, and their return."""

from collections import Counter
from collections.abc import Sequence
from math import inf

from phalanx.engine.backfill.heads import Admission, Heads
from phalanx.engine.cycle.actions import Actions
from phalanx.engine.cycle.outcomes import Evicts, Moved
from phalanx.engine.cycle.repairs import keep
from phalanx.engine.eviction.clearing import Clearing
from phalanx.engine.eviction.consolidation import MoveSearch, may_consolidate
from phalanx.engine.eviction.search import Eviction
from phalanx.engine.placement.allocations import Present, Seat
from phalanx.engine.placement.allowances import Cost, not_allowed_yet, over_budget
from phalanx.engine.placement.constraints import Planned, is_constrained
from phalanx.engine.placement.device_types import as_placed
from phalanx.engine.placement.fit import everyone, fit, fit_avoiding, occupy, staying
from phalanx.engine.placement.seating import seats_for
from phalanx.engine.placement.units import Unit
from phalanx.engine.state.backlog import READY, Bucket, Row
from phalanx.engine.state.demand import Ask, Spec
from phalanx.engine.state.memory import Move
from phalanx.engine.state.room import Ints, charge, slots_on
from phalanx.engine.state.runs import Run, requests_of
from phalanx.engine.state.state import State
from phalanx.model.clusters import cluster_of


def consolidate(state: State, heads: Heads, unit: Unit, ask: Ask, now: float) -> Evicts | None:
    """Each moved job is placed again whole, and passes the heads like any start."""

    def plan(clearing: Clearing) -> Evicts | Run | None:
        takes, gone, room = tuple(clearing.takes), set(clearing.gone), clearing.room.copy()
        eviction = Eviction(
            takes, tuple(gone), clearing.room.copy(), lambda pod: staying(pod) and pod not in gone
        )
        placed = fit_avoiding(state, unit, ask, room, eviction.present)
        if not placed or not (
            admission := heads.admit(unit, ask, placed, room, eviction.present, eviction.victims)
        ):
            return None
        seats, moved = _seats(ask, admission), []
        occupy(room, ask, admission.placed, admission.seats)
        for take in sorted(takes, key=lambda take: -max(pod.shape.gpus for pod in take.pods)):
            if not (
                move := _place_again(
                    state,
                    heads,
                    take.run,
                    room,
                    eviction,
                    Planned(unit.job, ask, admission.placed, seats),
                    now,
                )
            ):
                return take.run
            seats = [*seats, *_seats(move.ask, move.admission)]
            occupy(room, move.ask, move.admission.placed, move.admission.seats)
            moved.append(move)
        anew = [Cost(each.run.account, each.ask.requests, now - (each.run.started_at or 0)) for each in moved]
        if over_budget(state, [Cost(unit.account, ask.requests, unit.seconds), *anew], now):
            return None
        return Evicts(ask, admission, eviction, tuple(moved))

    return (
        MoveSearch[Evicts](state, unit, ask, now, plan).fewest()
        if may_consolidate(state, unit, ask)
        else None
    )


def _place_again(
    state: State, heads: Heads, run: Run, room: Ints, eviction: Eviction, asker: Planned, now: float
) -> Moved | None:
    """On the device types that it has, so that no queue is charged more."""
    job, pods = run.job, sorted(run.active.values(), key=lambda pod: pod.role.name)
    ask = _ask_for(run.spec, [pod.role.name for pod in pods])
    ask = as_placed(
        state, ask, [pod.node for role, _ in ask.roles for pod in pods if pod.role.name == role.name]
    )
    if dict(ask.requests) != requests_of(pods):
        return None
    bucket = Bucket((job.queue, run.spec.fresh, 1, job.id, None), READY)
    unit = Unit(state, Row(-job.priority, False, job.submitted_at, job.id, inf, job, bucket), now)
    unit.run, unit.asks, unit.uniform = None, (ask,), None
    unit.seconds = inf if job.time_limit_seconds is None else job.time_limit_seconds
    unit.take_terms(state)
    if not (placed := fit(state, unit, ask, room, eviction.present, None, asker)):
        return None
    admission = heads.admit(unit, ask, placed, room, eviction.present, eviction.victims, asker.seats)
    return admission and Moved(run, ask, admission)


def _seats(ask: Ask, admission: Admission) -> Sequence[Seat]:
    return admission.seats or [
        Seat(node, shape, ()) for node, (_, shape) in zip(admission.placed, ask.pods(), strict=True)
    ]


def _ask_for(spec: Spec, roles: Sequence[str]) -> Ask:
    counts, shapes = Counter(roles), list(spec.shapes.values())
    names = sorted(counts, key=lambda name: shapes.index(spec.shapes[name]))
    return spec.ask([(spec.roles[name], counts[name]) for name in names])


def settle_moves(state: State, actions: Actions, now: float) -> None:
    """A moved job's new room is kept until its old pods have gone, and then it starts there."""
    moves = state.memory.moves
    for job_id, move in list(moves.items()):
        state.patience.exempt(job_id)
        row, run = state.backlog.rows.get(job_id), state.runs.get(job_id)
        is_waiting = (
            row
            and not (run and run.active)
            and all(role in row.bucket.demand.spec.roles for role, _ in move.pods)
        )
        if not (row and is_waiting and now < move.until and _keep_its_room(state, row, move, now)):
            del moves[job_id]
    for job_id, move in list(moves.items()):
        row, run = state.backlog.rows[job_id], state.runs[job_id]
        if row.bucket.asks and all(
            run.startable[name] >= count for name, count in Counter(move.roles).items()
        ):
            state.free_kept_room(run)
            if not _start(state, actions, row, move, now):
                _keep_its_room(state, row, move, now)


def _keep_its_room(state: State, row: Row, move: Move, now: float) -> bool:
    found = _as_planned(state, Unit(state, row, now), move, state.nodes.later(), staying)
    if found:
        keep(state, state.run_of(row.job), found[0], found[1], now)
    return bool(found)


def _start(state: State, actions: Actions, row: Row, move: Move, now: float) -> bool:
    unit = Unit(state, row, now)
    found = _as_planned(state, unit, move, state.nodes.free(), everyone)
    if (
        not found
        or not_allowed_yet(state, unit, found[0])
        or unit.caps_hit(as_placed(state, found[0], found[1].placed))
    ):
        return False
    actions.start(unit, *found)
    for head in move.lenders:
        if head in state.memory.head_since:
            state.memory.loans.lend(head, row.job_id, list(state.runs[row.job_id].active))
    return True


def _as_planned(
    state: State, unit: Unit, move: Move, room: Ints, present: Present
) -> tuple[Ask, Admission] | None:
    """On the very nodes of the plan. Constrained pods are arranged anew among those."""
    nodes, spec = state.nodes, unit.spec.in_cluster(cluster_of(move.pods[0][1]))
    if spec is None or any(name not in nodes.columns for _, name in move.pods):
        return None
    ask, left = _ask_for(spec, move.roles), room.copy()
    placed: list[int] | None = [
        nodes.columns[node] for role, _ in ask.roles for of, node in move.pods if of == role.name
    ]
    if is_constrained(state, unit.job, ask):
        placed = fit(state, unit, ask, room, present, ~nodes.all_but(node for _, node in move.pods))
    for (_, shape), node in zip(ask.pods(), placed or (), strict=False):
        is_open = state.node_set(shape).usable[node] and (unit.open is None or unit.open[node])
        if not (is_open and slots_on(left[:, node].tolist(), shape.needs, 1)):
            return None
        charge(left, shape.needs, (node,))
    if placed is None or (seats := seats_for(state, ask, placed, room, present)) is None:
        return None
    return ask, Admission(placed, (), seats)
