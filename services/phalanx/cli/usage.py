"""`phalanx usage`."""

from datetime import date, datetime, timedelta
from enum import StrEnum
from typing import TYPE_CHECKING, Annotated

from typer import Option

from phalanx.cli.connecting import with_views
from phalanx.cli.options import ConfigOption
from phalanx.cli.printing import Output, OutputOption, note, print_records, print_table
from phalanx.model.errors import InvalidInput

if TYPE_CHECKING:
    from phalanx.views.reads import Row, Views

_USAGE_DAYS = 30
_GIB = 2**30


class Key(StrEnum):
    DAY = "day"
    MONTH = "month"
    POOL = "pool"
    QUEUE = "queue"
    NAMESPACE = "namespace"
    USER = "user"
    NODE_TYPE = "node-type"

    @property
    def column(self) -> str:
        return "owner" if self is Key.USER else self.replace("-", "_")


def usage(
    by: Annotated[list[Key] | None, Option(help="What to sum by. Repeatable. Default: queue.")] = None,
    since: Annotated[
        datetime | None,
        Option(formats=["%Y-%m-%d"], help="The first day, in UTC. Default: 30 days, or 12 months."),
    ] = None,
    until: Annotated[
        datetime | None, Option(formats=["%Y-%m-%d"], help="The last day. Default: today.")
    ] = None,
    roll_up: Annotated[bool, Option("--roll-up", help="Also sum by each parent queue.")] = False,
    output: OutputOption = Output.TABLE,
    config: ConfigOption = None,
) -> None:
    """Sum up GPU-hours, core-hours and the like, and their cost if the config has prices."""
    keys = list(dict.fromkeys([*(by or [Key.QUEUE]), *[Key.QUEUE] * roll_up]))
    if since and until and since > until:
        raise InvalidInput("--since", "is after --until")

    async def summed(views: "Views") -> "list[Row]":
        last = (until or await views.now()).date()
        first = last - min(timedelta(_USAGE_DAYS - 1), last - date.min)
        if Key.MONTH in keys:
            first = date(max(1, last.year - (last.month < 12)), last.month % 12 + 1, 1)
        return await views.usage(
            [key.column for key in keys], since.date() if since else first, last, roll_up=roll_up
        )

    rows = with_views(config, lambda _, views: summed(views))
    if output is Output.TABLE:
        _print_usage(rows, keys)
    else:
        print_records(rows, output)


def _print_usage(rows: "list[Row]", keys: list[Key]) -> None:
    from phalanx.formats.people.display import number
    from phalanx.model.pods.quantities import is_bytes
    from phalanx.views.shapes import telling_resources

    if not (resources := telling_resources(rows, ["resource_hours"])):
        note("Nothing ran in these days.")
        return
    groups: dict[tuple[object, ...], dict[str, Row]] = {}
    for row in rows:
        groups.setdefault(tuple(row[key.column] for key in keys), {})[row["resource"]] = row
    has_prices = any(row["cost"] is not None for row in rows)

    def cells(own: "dict[str, Row]") -> list[str | None]:
        hours = {
            name: number(row["resource_hours"] / (_GIB if is_bytes(name) else 1)) for name, row in own.items()
        }
        return [
            *map(hours.get, resources),
            *[f"{sum(row['cost'] or 0 for row in own.values()):,.2f}"] * has_prices,
        ]

    titles = [f"{name.upper()}-{'GiB-' * is_bytes(name)}HOURS" for name in resources] + ["COST"] * has_prices
    print_table([*map(str.upper, keys), *titles], ([*group, *cells(own)] for group, own in groups.items()))
