"""`phalanx simulate`."""

from pathlib import Path
from typing import Annotated

from typer import Argument, Option

from phalanx.cli.options import TableOrJson


def simulate(
    file: Annotated[Path, Argument(help="A scenario (YAML or JSON), an export of sacct, or a trace.")],
    output: Annotated[
        TableOrJson, Option("--output", "-o", help="json lists every job.")
    ] = TableOrJson.TABLE,
    events: Annotated[
        Path | None, Option(metavar="FILE", help="Write each pod event as a JSON line.")
    ] = None,
    plot: Annotated[Path | None, Option(metavar="FILE", help="Draw use and backlog over time.")] = None,
    config: Annotated[
        Path | None, Option(metavar="FILE", help="Take `scheduling` and `queues` from this config file.")
    ] = None,
    limit: Annotated[int | None, Option(min=1, metavar="N", help="Run only the first N jobs.")] = None,
    nodes: Annotated[
        int | None, Option(min=1, max=200_000, metavar="N", help="Philly: 8-GPU nodes. Default: 100.")
    ] = None,
    guarantees: Annotated[
        Path | None,
        Option(metavar="FILE", help="Philly: each team's nodes, scaled to the cluster as its min."),
    ] = None,
    racks: Annotated[
        int | None, Option(min=1, metavar="N", help="Philly: racks of N nodes; a gang prefers one rack.")
    ] = None,
    cluster: Annotated[
        Path | None, Option(metavar="FILE", help="sacct: a scenario with the real nodes and queues.")
    ] = None,
) -> None:
    """Run the scheduling engine on a virtual clock, with no services."""
    from phalanx.simulator.running import run
    from phalanx.simulator.sources import Options

    run(
        file,
        Options(config, limit, nodes, guarantees, racks, cluster),
        output is TableOrJson.JSON,
        events,
        plot,
    )
