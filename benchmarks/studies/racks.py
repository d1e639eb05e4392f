"""How many of Philly's multi-node jobs land in one rack, with and without `topology.preferred`."""

from collections import defaultdict
from dataclasses import replace
from pathlib import Path
from statistics import fmean

import typer
from msgspec import structs

from phalanx.simulator.clock import simulate
from phalanx.simulator.outcome import PodEvent
from phalanx.simulator.sources import Options, read_workload
from phalanx.simulator.traces import RACK_LABEL
from phalanx.simulator.workload import Workload


def main(trace: Path, racks: int = 8, guarantees: Path | None = None, limit: int | None = None) -> None:
    """A job counts by its last placement: the one in which it ran to its end."""
    workload = read_workload(trace, Options(limit=limit, guarantees=guarantees, racks=racks))
    print("preferred  multi-node jobs  in one rack  their mean wait  mean wait of all  evicted pods")
    print(f"{'no':9}  {measured(without_topology(workload))}", flush=True)
    print(f"{'yes':9}  {measured(workload)}")


def without_topology(workload: Workload) -> Workload:
    gangs = {gang: replace(gang, topology=None) for gang in {each.job.gang for each in workload.arrivals}}
    arrivals = (
        replace(each, job=structs.replace(each.job, gang=gangs[each.job.gang])) for each in workload.arrivals
    )
    return replace(workload, arrivals=tuple(arrivals))


def measured(workload: Workload) -> str:
    rack_of = {node.name: dict(node.labels)[RACK_LABEL] for node in workload.nodes}
    racks: dict[int, set[str]] = defaultdict(set)

    def on_event(event: PodEvent) -> None:
        if event.type == "finish" and event.job.gang.replicas > 1:
            racks[event.job.id].add(rack_of[event.node])

    jobs = simulate(workload, on_event).jobs
    waits = {
        each.job.id: each.started_at - each.job.submitted_at for each in jobs if each.started_at is not None
    }
    return (
        f"{len(racks):15,}  {fmean(len(used) == 1 for used in racks.values()):11.1%}  "
        f"{fmean(waits[job_id] for job_id in racks):13,.0f} s  {fmean(waits.values()):14,.0f} s  "
        f"{sum(each.evicted_pods for each in jobs):12,}"
    )


if __name__ == "__main__":
    typer.run(main)
