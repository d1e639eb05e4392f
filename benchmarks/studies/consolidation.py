"""What moving jobs gains on Philly, and how much work it throws away."""

from collections import Counter
from dataclasses import replace
from pathlib import Path
from statistics import fmean

import typer

from phalanx.model.pods.resources import GPU
from phalanx.model.scheduling.plans import Ground
from phalanx.model.scheduling.policy import Consolidation
from phalanx.simulator.clock import simulate
from phalanx.simulator.outcome import PodEvent
from phalanx.simulator.sources import Options, read_workload
from phalanx.simulator.workload import Workload

_DAY = 86_400


def main(trace: Path, guarantees: Path | None = None, limit: int | None = None) -> None:
    workload = read_workload(trace, Options(limit=limit, guarantees=guarantees))
    print("moves  wait: multi-node  8 GPUs      all  time to end  pods moved  evicted  GPU-days lost")
    for enabled in (False, True):
        policy = replace(workload.policy, consolidation=Consolidation(enabled))
        print(f"{enabled!s:5}  {measured(replace(workload, policy=policy))}", flush=True)


def measured(workload: Workload) -> str:
    grounds = Counter[bool]()

    def on_event(event: PodEvent) -> None:
        if event.type == "evict":
            grounds[event.ground is Ground.CONSOLIDATE] += 1

    jobs = simulate(workload, on_event).jobs
    gpus = {each.job.id: dict(each.job.gang.roles[0].shape.requests)[GPU] for each in jobs}
    waits = [
        (each.job, each.started_at - each.job.submitted_at) for each in jobs if each.started_at is not None
    ]
    large = fmean(wait for job, wait in waits if job.gang.replicas > 1)
    whole = fmean(wait for job, wait in waits if job.gang.replicas == 1 and gpus[job.id] == 8)
    ends = fmean(each.finished_at - each.job.submitted_at for each in jobs if each.finished_at is not None)
    lost = sum(each.lost_work_seconds * gpus[each.job.id] for each in jobs) / _DAY
    return (
        f"{large:14,.0f} s  {whole:4,.0f} s  {fmean(wait for _, wait in waits):5,.0f} s  {ends:9,.0f} s  "
        f"{grounds[True]:10,}  {grounds[False]:7,}  {lost:13,.0f}"
    )


if __name__ == "__main__":
    typer.run(main)
