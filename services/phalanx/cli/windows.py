"""`phalanx window add`, `list` and `remove`."""

from datetime import datetime, timedelta
from pathlib import Path
from typing import Annotated, Any

from typer import Argument, Option, Typer

from phalanx.cli.changes import ask, conclude
from phalanx.cli.connecting import with_views
from phalanx.cli.naming import NodeSelectorOption, TopicOption, selector_of
from phalanx.cli.options import ConfigOption
from phalanx.cli.printing import Output, OutputOption, note, print_records, print_table
from phalanx.formats.people.display import timestamp
from phalanx.formats.people.moments import parse_duration, parse_moment
from phalanx.model.errors import InvalidInput

app = Typer(
    no_args_is_help=True, rich_markup_mode=None, help="Take nodes for maintenance, or for some queues."
)
_Name = Annotated[str, Argument(metavar="NAME", help="The window's name.")]


@app.command()
def add(
    name: _Name,
    start: Annotated[str, Option(metavar="TIME", help="Such as 2030-01-31T08:00, 18:00 or now+2h.")] = "now",
    end: Annotated[str | None, Option(metavar="TIME", help="When the nodes are given back.")] = None,
    duration: Annotated[
        str | None, Option("--duration", metavar="DURATION", help="In place of --end, such as 4h.")
    ] = None,
    node_selector: NodeSelectorOption = None,
    all_nodes: Annotated[bool, Option("--all-nodes", help="In place of --node-selector.")] = False,
    queue: Annotated[
        list[str] | None,
        Option("--queue", "-q", metavar="NAME", help="It may use them. Repeatable. Default: none."),
    ] = None,
    output: OutputOption = Output.TABLE,
    topic: TopicOption = None,
    config: ConfigOption = None,
) -> None:
    """Add a window, or replace the one of this name. A time with no zone is in yours."""
    if bool(node_selector) == all_nodes:
        raise InvalidInput("", "give either --node-selector KEY=VALUE or --all-nodes")
    if (end is None) == (duration is None):
        raise InvalidInput("", "give either --end or --duration")
    now = datetime.now().astimezone()
    begins = parse_moment(start, "--start", now)
    ends = (
        parse_moment(end, "--end", now, after=begins)
        if end
        else begins + timedelta(0, parse_duration(duration or "", "--duration"))
    )
    window = {"name": name, "nodeSelector": selector_of(node_selector, "--node-selector"), "queues": queue}
    _send(
        {"addWindow": window | {"start": begins.isoformat(), "end": ends.isoformat()}}, output, topic, config
    )


@app.command()
def remove(
    name: _Name, output: OutputOption = Output.TABLE, topic: TopicOption = None, config: ConfigOption = None
) -> None:
    """Remove a window, which ends it at once."""
    _send({"removeWindow": {"name": name}}, output, topic, config)


@app.command("list")
def list_windows(output: OutputOption = Output.TABLE, config: ConfigOption = None) -> None:
    """Show the windows that have not ended."""
    from phalanx.views.shapes import window_cells

    rows = with_views(config, lambda _, views: views.windows())
    if output is not Output.TABLE:
        print_records(rows, output)
    elif rows:
        lines = (
            [row["name"], timestamp(row["start"]), timestamp(row["end"]), *window_cells(row)] for row in rows
        )
        print_table(["NAME", "START", "END", "NODES", "SELECTOR", "FOR"], lines)
    else:
        note("No windows.")


def _send(command: dict[str, Any], output: Output, topic: str | None, config: Path | None) -> None:
    answers = with_views(config, lambda settings, views: ask(settings, views, topic, [command]))
    conclude(answers, output, lambda answer: f"{answer['name']}: {answer['message']}")
