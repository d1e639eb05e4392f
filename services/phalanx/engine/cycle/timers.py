"""What changes with time alone, and when it next will."""

from collections.abc import Iterator
from itertools import takewhile
from math import inf

from phalanx.engine.cycle.actions import Actions
from phalanx.engine.state.state import State


def catch_up(state: State, now: float) -> None:
    if half_life := state.policy.fair_share.half_life_seconds:
        state.memory.past_use.advance(now, half_life)
    state.kinds.learn()
    state.forget_unused_resources()
    if seniority := state.backlog.seniority:
        for job_id in seniority.outdated(now, state.backlog.rows):
            state.requeue(job_id)
    end_cooldowns(state, now)
    watch_leaving_pods(state, now)


def note_use(state: State, now: float) -> None:
    if state.accounts.budgeted:
        state.spending.note_rates(state.accounts, now)
    if state.policy.fair_share.half_life_seconds:
        accounts = state.accounts
        state.memory.past_use.current = {
            name: accounts.share(queue) for name, queue in accounts.named.items()
        }


def end_cooldowns(state: State, now: float) -> None:
    """A job cools down until the first arrival or finish after `cooldownSeconds`."""
    if state.memory.stirred and state.memory.cooling_since:
        seconds = state.policy.reclaim.cooldown_seconds
        for job_id, _ in list(
            takewhile(lambda clock: clock[1] + seconds <= now, state.memory.cooling_since.items())
        ):
            del state.memory.cooling_since[job_id]
            state.requeue(job_id)
    state.memory.stirred = False


def watch_leaving_pods(state: State, now: float) -> None:
    """Nobody counts on the room of a pod that outstays its grace period and a hold."""
    if not state.runs.terminating:
        state.around.disruptions.clear()
    for run in state.runs.terminating.values():
        for pod in run.leaving:
            if pod.gone_at is None:
                pod.gone_at = now + pod.role.grace_seconds
                state.runs.changes.note_one(run)
            elif not pod.overdue and now >= pod.gone_at + state.policy.preemption.hold_seconds:
                state.book(run, [pod], -1)
                pod.overdue = True
                state.book(run, [pod], 1)
                state.runs.changes.note_one(run)


def give_up_repairs(state: State, actions: Actions, now: float) -> None:
    """A gang that is not whole after `repairSeconds` returns to its queue."""
    for run in list(state.runs.broken.values()):
        if run.broken_since is None:
            run.broken_since, run.snapshot = now, None
        if now >= run.broken_since + state.policy.repair_seconds and not run.unknown:
            actions.give_up_repair(run)


def next_timer(state: State, now: float) -> float | None:
    return min((at for at in _timers(state, now) if now < at < inf), default=None)


def _timers(state: State, now: float) -> Iterator[float]:
    policy = state.policy
    yield from (run.hold_until or 0 for run in state.runs.holding.values())
    yield from ((run.broken_since or 0) + policy.repair_seconds for run in state.runs.broken.values())
    yield from (since + policy.backfill.patience_seconds for since in state.memory.head_since.values())
    yield from (since + policy.backfill.drain_seconds for since in state.memory.draining_since.values())
    yield from (move.until for move in state.memory.moves.values())
    yield from (at for window in state.windows.all for at in (window.start, window.end))
    if state.backlog.fronts:
        yield state.backlog.seniority.next_overdue() if state.backlog.seniority else inf
        for queue in state.accounts.budgeted:
            if any(state.spending.left(queue, name, now) < whole for name, whole in queue.budget.items()):
                yield state.spending.period(queue, now)[1]
    for run in state.runs.terminating.values():
        yield from ((pod.gone_at or 0) + policy.preemption.hold_seconds for pod in run.leaving)
    if state.backlog.fronts and (shield := policy.preemption.min_runtime_seconds):
        yield from (run.started_at + shield for run in state.runs.values() if run.started_at is not None)
