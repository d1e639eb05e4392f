"""What changes with time alone, and when it next will."""

from collections.abc import Iterator
from itertools import takewhile

from phalanx.engine.actions import Actions
from phalanx.engine.state import State


def end_cooldowns(state: State, now: float) -> None:
    """A job cools down until the first arrival or finish after `cooldownSeconds`."""
    if state.stirred and state.cooling_since:
        seconds = state.policy.reclaim.cooldown_seconds
        for job_id, _ in list(
            takewhile(lambda clock: clock[1] + seconds <= now, state.cooling_since.items())
        ):
            del state.cooling_since[job_id]
            state.requeue(job_id)
    state.stirred = False


def watch_leaving_pods(state: State, now: float) -> None:
    """Nobody counts on the room of a pod that outstays its grace period and a hold."""
    if not state.terminating:
        state.disruptions.clear()
    for run in state.terminating.values():
        for pod in run.leaving:
            if pod.gone_at is None:
                pod.gone_at = now + pod.role.grace_seconds
                state.census.stale[run] = None
            elif not pod.overdue and now >= pod.gone_at + state.policy.preemption.hold_seconds:
                state.book(run, [pod], -1)
                pod.overdue = True
                state.book(run, [pod], 1)
                state.census.stale[run] = None


def release_unrepaired(state: State, actions: Actions, now: float) -> None:
    for run in list(state.broken.values()):
        if run.broken_since is None:
            run.broken_since, run.snapshot = now, None
        if now >= run.broken_since + state.policy.repair_seconds:
            actions.release(run)


def next_timer(state: State, now: float) -> float | None:
    return min((at for at in _timers(state) if at > now), default=None)


def _timers(state: State) -> Iterator[float]:
    policy = state.policy
    yield from (run.hold_until or 0 for run in state.holding.values())
    yield from ((run.broken_since or 0) + policy.repair_seconds for run in state.broken.values())
    yield from (since + policy.backfill.patience_seconds for since in state.head_since.values())
    yield from (since + policy.backfill.drain_seconds for since in state.draining_since.values())
    for run in state.terminating.values():
        yield from ((pod.gone_at or 0) + policy.preemption.hold_seconds for pod in run.leaving)
    if state.backlog.fronts and (shield := policy.preemption.min_runtime_seconds):
        yield from (run.started_at + shield for run in state.runs.values() if run.started_at is not None)
