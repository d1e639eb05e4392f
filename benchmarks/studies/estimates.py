"""How far the start that is estimated when a job arrives is from its real start, on an SWF log."""

from collections import defaultdict
from pathlib import Path
from statistics import fmean, median

import typer

from phalanx.engine import estimate_starts
from phalanx.simulator.clock import Simulation
from phalanx.simulator.measures import percentile
from phalanx.simulator.sources import Options, read_workload

FRONT = 1000


def main(log: Path, every: int = 10, limit: int | None = None) -> None:
    """Of each `every`-th job, those that cannot start at once are asked about."""
    workload = read_workload(log, Options(limit=limit))
    sampled: dict[float, list[int]] = defaultdict(list)
    for arrival in workload.arrivals[::every]:
        sampled[arrival.job.submitted_at].append(arrival.job.id)
    simulation = Simulation(workload, None, None)
    pool = simulation.pool
    estimates: dict[int, float | None] = {}
    while simulation.step():
        waiting = [job_id for job_id in sampled.pop(simulation.now, ()) if not pool.progress(job_id).pods]
        if waiting:
            starts = estimate_starts(pool.fork(FRONT), simulation.now)
            estimates |= {job_id: starts.get(job_id) for job_id in waiting}
    waits, errors = [], []
    for result in simulation.run().jobs:
        if (estimate := estimates.get(result.job.id)) is not None and result.started_at is not None:
            waits.append(result.started_at - result.job.submitted_at)
            errors.append(estimate - result.started_at)
    report(len(estimates), waits, errors)


def report(asked: int, waits: list[float], errors: list[float]) -> None:
    sizes = sorted(map(abs, errors))
    print(f"{len(errors):,} of {asked:,} waiting jobs had an estimate")
    print(f"real wait: median {median(waits):,.0f} s, mean {fmean(waits):,.0f} s")
    print(f"error: median {median(sizes):,.0f} s, mean {fmean(sizes):,.0f} s")
    print(f"90% of errors are at most {percentile(sizes, 0.9):,.0f} s")
    print(f"started no later than estimated: {fmean(error >= 0 for error in errors):.1%}")
    print(f"error within an hour: {fmean(size <= 3600 for size in sizes):.1%}")


if __name__ == "__main__":
    typer.run(main)
