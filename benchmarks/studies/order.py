"""What the order `smallest` gains on an SWF log, and what it costs the large jobs."""

from dataclasses import replace
from pathlib import Path
from statistics import fmean

import typer

from phalanx.model.scheduling.policy import Backfill, BackfillOrder, Order, OrderBy, Policy
from phalanx.simulator.clock import simulate
from phalanx.simulator.history import History
from phalanx.simulator.measures import measure
from phalanx.simulator.sources import Options, read_workload

POLICIES = {
    "age": Policy(),
    "smallest": Policy(order=Order(OrderBy.SMALLEST)),
    "predicted": Policy(order=Order(OrderBy.SMALLEST), backfill=Backfill(order=BackfillOrder.PREDICTED)),
}


def main(log: Path, limit: int | None = None) -> None:
    """A large job takes a quarter of the machine or more."""
    workload = read_workload(log, Options(limit=limit))
    print("order      slowdown  mean wait  longest wait  mean wait of large jobs  evicted pods")
    for name, policy in POLICIES.items():
        outcome = simulate(replace(workload, policy=policy))
        total = measure(workload, outcome, History(workload)).total
        large = [each for each in outcome.jobs if 4 * each.job.gang.replicas >= len(workload.nodes)]
        waited = fmean((each.started_at or 0) - each.job.submitted_at for each in large)
        waits = f"{total.mean_wait:7,.0f} s  {(total.max_wait or 0) / 3600:10.0f} h  {waited:21,.0f} s"
        print(f"{name:9}  {total.mean_bounded_slowdown:8.2f}  {waits}  {total.evicted_pods:12}", flush=True)


if __name__ == "__main__":
    typer.run(main)
