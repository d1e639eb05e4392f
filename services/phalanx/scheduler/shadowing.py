"""Shadow mode: say what the engine would do, on a copy, and do none of it."""

from dataclasses import replace
from itertools import groupby

from phalanx.engine import Pool
from phalanx.model.scheduling.plans import Evict, Report, Start, Wait, WaitingJob, WaitReason


def shadow_report(engine: Pool, now: float, front: int) -> Report:
    """Queue use is the real one. Each waiting job has the reason that it would have after the plan."""
    trial = engine.fork(front)
    decisions = [each for each in trial.schedule(now).decisions if isinstance(each, Start | Evict)]
    answers = {job.job_id: job.wait for job in trial.report(now, front).front}
    for job_id, own in groupby(sorted(decisions, key=lambda each: each.job_id), key=lambda each: each.job_id):
        answers[job_id] = Wait(WaitReason.SHADOW, _would(list(own)))
    real = engine.report(now, front)
    front_jobs: list[WaitingJob] = [
        replace(job, wait=answers.get(job.job_id, job.wait)) for job in real.front
    ]
    return replace(real, front=tuple(front_jobs))


def _would(decisions: list[Start | Evict]) -> str:
    nodes = sorted({pod.node for decision in decisions for pod in decision.pods})
    pods = sum(len(decision.pods) for decision in decisions)
    victims = sum(len(decision.victims) for decision in decisions if isinstance(decision, Evict))
    where = ", ".join(nodes[:5]) + (f" and {len(nodes) - 5} more nodes" if len(nodes) > 5 else "")
    return f"would start {pods} pods on {where}" + (f", after evicting {victims}" if victims else "")
