"""`phalanx replay`."""

import math
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

from typer import Argument, Exit, Option

from phalanx.cli.connecting import with_views
from phalanx.cli.options import ConfigOption
from phalanx.cli.printing import Output, OutputOption, print_fields, print_record, print_table
from phalanx.model.errors import InvalidInput

if TYPE_CHECKING:
    from phalanx.config.settings import Settings
    from phalanx.views.reads import Row, Views


def replay(
    trace: Annotated[Path, Argument(help="A Philly trace (CSV).")],
    limit: Annotated[
        int | None, Option(min=1, metavar="N", help="Send only the first N jobs by time.")
    ] = None,
    speed: Annotated[float, Option(metavar="N", help="Divide all times of the trace by N.")] = 10_000,
    namespace: Annotated[str, Option("--namespace", "-n", help="Where the pods run.")] = "default",
    output: OutputOption = Output.TABLE,
    config: ConfigOption = None,
) -> None:
    """Send a trace's jobs through Kafka, and wait for them.

    Their pods ask for GPUs and run `sleep`. Exits 1 unless all succeed. Ctrl-C cancels them.
    """
    from phalanx.adapters.postgres.views_connection import reading
    from phalanx.cli.replaying import Replay
    from phalanx.formats.traces.philly import read_philly

    if not 0.001 <= speed < math.inf:
        raise InvalidInput("--speed", "must be a number from 0.001 up")
    rows = read_philly(trace, limit)

    async def run(settings: "Settings", views: "Views") -> "Row":
        if views.url:
            raise InvalidInput(
                "--config", "must name Kafka and Postgres; a replay does not go through the API"
            )
        async with reading(settings.postgres) as reader:
            return await Replay(rows, speed, namespace, reader).run(settings)

    summary = with_views(config, run)
    if output is Output.TABLE:
        outcomes = ("succeeded", "failed", "cancelled", "rejected", "cannot_run")
        waits = {word: summary[f"{word}_wait_seconds"] for word in ("mean", "median", "p99", "longest")}
        print_fields(
            {
                "Run": summary["run_id"],
                "Jobs": f"{len(rows):,}: "
                + ", ".join(f"{summary[key]:,} {key.replace('_', ' ')}" for key in outcomes if summary[key]),
                "Pods": f"{summary['pods']:,}, of which {summary['evicted_pods']:,} were evicted",
                "Took": f"{summary['elapsed_seconds']:.1f} s, at {speed:,g} times the trace's speed",
                "Wait": ", ".join(f"{word} {s:.2f} s" for word, s in waits.items() if s is not None),
            }
        )
        if problems := summary["problems"]:
            print()
            cells = [[each["jobs"], each["state"], each["reason"], each["message"]] for each in problems]
            print_table(["JOBS", "STATE", "REASON", "EXAMPLE"], cells)
    else:
        print_record(summary, output)
    if summary["succeeded"] < len(rows):
        raise Exit(1)
