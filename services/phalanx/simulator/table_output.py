"""A run for people: a row for each queue, then the jobs that still wait."""

import io
import sys

from rich import box
from rich.console import Console
from rich.table import Table

from phalanx.formats.people.display import decimal_duration
from phalanx.simulator.measures import Figures, Measures
from phalanx.simulator.outcome import Outcome

_HEADINGS = (
    "Jobs",
    "Mean\nwait",
    "95%\nwait",
    "Max\nwait",
    "Slow-\ndown",
    "Use",
    "Evicted\npods",
    "Work\nlost",
)
_WAITING_SHOWN = 10


def print_table(outcome: Outcome, measures: Measures) -> None:
    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(errors="backslashreplace")
    table = Table(box=box.SIMPLE_HEAD, show_edge=False, pad_edge=False, collapse_padding=True)
    table.add_column("Queue", overflow="fold")
    for heading in _HEADINGS:
        table.add_column(heading, justify="right", no_wrap=True)
    for name, figures in measures.queues.items():
        table.add_row(name, *_cells(figures))
    if len(measures.queues) != 1:
        table.add_row("(all)", *_cells(measures.total), style="bold")
    console = Console(markup=False, emoji=False, highlight=False)
    console.print(table)
    print(f"\nUse is the mean part of the cluster's {measures.resource}. Work lost is pod time.")
    waiting = [result for result in outcome.jobs if result.state == "pending"]
    if waiting:
        print(f"\nStill waiting at the end: {len(waiting):,}")
    for result in waiting[:_WAITING_SHOWN]:
        print(f"  {result.job.name} ({result.reason}): {result.message}")
    if len(waiting) > _WAITING_SHOWN:
        print("  ... -o json lists them all")


def _cells(figures: Figures) -> list[str]:
    slowdown = figures.mean_bounded_slowdown
    return [
        f"{figures.jobs:,}",
        _duration(figures.mean_wait),
        _duration(figures.p95_wait),
        _duration(figures.max_wait),
        "-" if slowdown is None else f"{slowdown:,.1f}",
        f"{figures.utilization:.1%}",
        f"{figures.evicted_pods:,}",
        _duration(figures.lost_work_seconds),
    ]


def _duration(seconds: float | None) -> str:
    return "-" if seconds is None else decimal_duration(seconds)
