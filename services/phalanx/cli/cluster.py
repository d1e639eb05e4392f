"""`phalanx queues`, `clusters` and `nodes`."""

from typing import TYPE_CHECKING, Annotated

from typer import Option

from phalanx.cli.connecting import with_views
from phalanx.cli.options import ConfigOption
from phalanx.cli.printing import Output, OutputOption, note, print_records, print_table, say

if TYPE_CHECKING:
    from datetime import datetime

    from phalanx.views.reads import Row, Views


def queues(output: OutputOption = Output.TABLE, config: ConfigOption = None) -> None:
    """Show each queue's use and demand, its guarantees and caps, and what is left of its budget."""
    from phalanx.formats.people.display import amount, number
    from phalanx.views.shapes import limit_columns, queue_resources, queue_tree

    rows = with_views(config, lambda _, views: views.queues())
    if output is not Output.TABLE:
        print_records(rows, output)
        return
    columns, resources = ("used", "pending", "min", "max"), queue_resources(rows)
    further = limit_columns(rows)
    lines = []
    for queue in queue_tree(rows):
        for resource in resources:
            if row := queue["resources"].get(resource):
                amounts = [None if row[name] is None else amount(resource, row[name]) for name in columns]
                name, more = (
                    "  " * queue["depth"] + queue["name"],
                    [text_of(row) for text_of in further.values()],
                )
                lines.append([name, queue["pool"], resource, *amounts, number(row["weight"]), *more])
    if lines:
        print_table(
            [
                "QUEUE",
                "POOL",
                "RESOURCE",
                "USED",
                "PENDING",
                "MIN",
                "MAX",
                "WEIGHT",
                *map(str.upper, further),
            ],
            lines,
        )
    else:
        note("No queues: no scheduler has run yet.")


def clusters(output: OutputOption = Output.TABLE, config: ConfigOption = None) -> None:
    """Show whether each cluster is open, draining or silent."""
    from phalanx.formats.people.display import duration

    async def read(views: "Views") -> "tuple[list[Row], datetime]":
        return await views.clusters(), await views.now()

    rows, now = with_views(config, lambda _, views: read(views))
    if output is not Output.TABLE:
        print_records(rows, output)
    elif rows:
        print_table(
            ["CLUSTER", "STATE", "FOR", "NODES", "PODS"],
            (
                [
                    row["name"],
                    row["state"],
                    duration((now - row["since"]).total_seconds()),
                    row["nodes"],
                    row["pods"],
                ]
                for row in rows
            ),
        )
    else:
        note("No clusters: no scheduler or observer has run yet.")


def nodes(
    gpus: Annotated[bool, Option("--gpus", help="A line for each GPU, with the jobs on it.")] = False,
    output: OutputOption = Output.TABLE,
    config: ConfigOption = None,
) -> None:
    """Show how much of each node is taken.

    4+1/8 means that our jobs take 4, and other pods 1, of 8.
    """
    from phalanx.views.shapes import gpu_summary

    async def read(views: "Views") -> "tuple[list[Row], list[Row]]":
        return await views.nodes(), await views.gpus()

    rows, each_gpu = with_views(config, lambda _, views: read(views))
    if output is not Output.TABLE:
        print_records(each_gpu if gpus else rows, output)
        return
    if gpus:
        _print_gpus(each_gpu)
    else:
        _print_nodes(rows, each_gpu)
    if each_gpu:
        note(f"{gpu_summary(each_gpu)}.")


def _print_gpus(gpus: "list[Row]") -> None:
    from phalanx.formats.people.display import number
    from phalanx.views.shapes import node_of, users_of

    if not gpus:
        note("No GPUs.")
        return
    print_table(
        ["NODE", "GPU", "TYPE", "USED", "FREE", "STRANDED", "USED BY"],
        (
            [node_of(gpu), (gpu["device"] or str(gpu["gpu"])).rpartition("/")[2], gpu["device_type"]]
            + [number(each) for each in (gpu["used"] + gpu["foreign_used"], gpu["free"], gpu["stranded"])]
            + [users_of(gpu)]
            for gpu in gpus
        ),
    )


def _print_nodes(rows: "list[Row]", gpus: "list[Row]") -> None:
    from phalanx.views.shapes import node_of, node_resources, whole_nodes

    if rows:
        resources, whole = node_resources(rows), whole_nodes(rows, gpus)
        types = {node_of(gpu): gpu["device_type"] for gpu in gpus if gpu["device_type"]}
        print_table(
            ["NODE", "POOL", "STATUS", "TYPE", *map(str.upper, resources), *["GPU TYPE"] * bool(types)],
            (
                [node["name"], node["pool"], node["status"], node["node_type"]]
                + [_taken(node["resources"].get(resource)) for resource in resources]
                + [types.get(node["name"])] * bool(types)
                for node in whole
            ),
        )
        for node in whole:
            if until := node.get("quarantined_until"):
                when = f"{until:%Y-%m-%d %H:%M %Z}"
                say(f"{node['name']} is in quarantine until {when}: {node['quarantine_cause']}")
    else:
        note("No nodes.")


def _taken(row: "Row | None") -> str | None:
    from phalanx.formats.people.display import amount

    if row is None or not row["allocatable"]:
        return None
    used, foreign, offered = (
        amount(row["resource"], row[key]) for key in ("used", "foreign_used", "allocatable")
    )
    return f"{used}{f'+{foreign}' if row['foreign_used'] else ''}/{offered}"
