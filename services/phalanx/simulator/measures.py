"""The figures of a run, for each queue and for all of them."""

from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass
from math import ceil
from statistics import fmean

from phalanx.simulator.history import History
from phalanx.simulator.outcome import JobOutcome, Outcome
from phalanx.simulator.workload import Arrival, Workload

_SLOWDOWN_BOUND_SECONDS = 10


@dataclass(frozen=True, slots=True)
class Figures:
    """A wait ends with the job's first pod. Waits and slowdown are None where no job has one."""

    jobs: int
    never_started: int
    mean_wait: float | None
    p95_wait: float | None
    max_wait: float | None
    mean_bounded_slowdown: float | None
    utilization: float
    evicted_pods: int
    lost_work_seconds: float


@dataclass(frozen=True, slots=True)
class Measures:
    resource: str
    """The one that `utilization` is about."""
    total: Figures
    queues: dict[str, Figures]


def measure(workload: Workload, outcome: Outcome, history: History) -> Measures:
    resource = history.busiest_resource(outcome.ended_at)
    used = history.utilization(resource, outcome.ended_at)
    runs = list(zip(workload.arrivals, outcome.jobs, strict=True))
    by_queue = defaultdict(list)
    for run in runs:
        by_queue[run[0].job.queue].append(run)
    queues = {queue: _figures(by_queue[queue], used.get(queue, 0)) for queue in sorted(by_queue)}
    return Measures(resource, _figures(runs, sum(used.values())), queues)


def percentile(ordered: Sequence[float], part: float) -> float:
    """By nearest rank."""
    return ordered[ceil(part * len(ordered)) - 1]


def _figures(runs: list[tuple[Arrival, JobOutcome]], utilization: float) -> Figures:
    waits = sorted(r.started_at - r.job.submitted_at for _, r in runs if r.started_at is not None)
    slowdowns = [slowdown for run in runs if (slowdown := _bounded_slowdown(*run)) is not None]
    return Figures(
        jobs=len(runs),
        never_started=len(runs) - len(waits),
        mean_wait=fmean(waits) if waits else None,
        p95_wait=percentile(waits, 0.95) if waits else None,
        max_wait=waits[-1] if waits else None,
        mean_bounded_slowdown=fmean(slowdowns) if slowdowns else None,
        utilization=round(utilization, 9),
        evicted_pods=sum(result.evicted_pods for _, result in runs),
        lost_work_seconds=sum(result.lost_work_seconds for _, result in runs),
    )


def _bounded_slowdown(arrival: Arrival, result: JobOutcome) -> float | None:
    """Against an undisturbed run, so work that an eviction threw away counts as waiting."""
    ends = [end for end in (arrival.runtime_seconds, arrival.job.time_limit_seconds) if end is not None]
    if result.started_at is None or result.finished_at is None or not ends:
        return None
    return max(1, (result.finished_at - arrival.job.submitted_at) / max(min(ends), _SLOWDOWN_BOUND_SECONDS))
