"""Whether a job that has its nodes may have a longer time limit."""

from math import inf

from msgspec import structs

from phalanx.engine.backfill.heads import heads_of_last_cycle
from phalanx.engine.placement.allowances import Cost, over_budget
from phalanx.engine.state import updates
from phalanx.engine.state.runs import Run, requests_of
from phalanx.engine.state.state import State
from phalanx.model.life.rules import deadline
from phalanx.model.scheduling.plans import Wait, WaitReason


def objection_to_limit(state: State, run: Run, limit_seconds: float, now: float) -> Wait | None:
    """It must pass every budget, window and promised start again."""
    ends_at, pods = deadline(run.started_at, limit_seconds), [*run.active.values(), *run.held.values()]
    if wait := over_budget(state, [Cost(run.account, requests_of(pods).items(), ends_at - run.ends_at)], now):
        return wait
    for window in state.windows.against(run.account, now):
        if ends_at > window.start and state.windows.nodes_of([window])[[pod.node for pod in pods]].any():
            late = f'would run {ends_at - window.start:.0f} s into the window "{window.name}"'
            return Wait(WaitReason.WINDOW, late)
    job, progress, promised = run.job, run.progress(state.nodes.names), _promises(state, now)
    updates.put_job(state, structs.replace(job, time_limit_seconds=limit_seconds), progress)
    then = _promises(state, now)
    updates.put_job(state, job, progress)
    for job_id, at in promised.items():
        if then.get(job_id, inf) > at and job_id != job.id and (head := state.job(job_id)):
            return Wait(
                WaitReason.RESERVED, f"would delay the promised start of {head.namespace}/{head.name}"
            )
    return None


def _promises(state: State, now: float) -> dict[int, float]:
    heads = heads_of_last_cycle(state, now).all
    return {job_id: head.promise.at for job_id, head in heads.items() if head.promise}
