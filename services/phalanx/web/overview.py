"""The front page: what is taken now, use over time, the queues, and who is next."""

from collections import Counter, defaultdict
from collections.abc import Mapping, Sequence
from datetime import datetime, timedelta
from functools import partial
from itertools import accumulate

from aiohttp import web

from phalanx.adapters.postgres.views_connection import TooSlow
from phalanx.adapters.postgres.views_dashboard import DashboardViews
from phalanx.model.pods.resources import CPU
from phalanx.views.reads import Row
from phalanx.views.shapes import queue_tree, telling_resources
from phalanx.web.caching import Recent
from phalanx.web.charts import COLOURS, Chart, stacked
from phalanx.web.rendering import render

_STEPS = 140
_DAYS = 30
_MOST_PODS = 20_000
_QUEUES = 12
_NEXT = 8
_SERVICES = ("intake", "scheduler", "binder", "observer")


class Overview:
    def __init__(self, views: DashboardViews) -> None:
        self._views = views
        self._capacity = Recent(views.capacity)
        self._counts = Recent(views.job_counts)
        self._usage = Recent(self._read_usage)
        self._recent_use: dict[str, Recent[tuple[datetime, datetime, list[Row]]]] = {}

    async def page(self, request: web.Request) -> web.Response:
        views, capacity = self._views, await self._capacity.get()
        now, queues = await views.now(), await views.queues()
        resources = telling_resources(capacity, ["allocatable"]) or [CPU]
        resource = asked if (asked := request.query.get("resource")) in resources else resources[0]
        assert resource is not None
        totals = {
            name: {
                column: sum(row[column] for row in capacity if row["resource"] == name)
                for column in ("allocatable", "used", "foreign_used")
            }
            for name in resources
        }
        try:
            charts = await self._charts(resource, float(totals[resource]["allocatable"]), now)
        except TooSlow:
            charts = None
        running = {worker["service"] for worker in await views.workers()}
        return render(
            request,
            "overview.html",
            now=now,
            missing=[name for name in _SERVICES if name not in running],
            counts=await self._counts.get(),
            totals=totals,
            resource=resource,
            charts=charts,
            queues=queue_tree(queues)[:_QUEUES],
            more_queues=len({row["name"] for row in queues}) > _QUEUES,
            waiting=(await views.next_in_line(_NEXT))[:_NEXT],
        )

    async def _charts(self, resource: str, capacity: float, now: datetime) -> tuple[Chart, Chart]:
        recent = self._recent_use.setdefault(resource, Recent(partial(self._read_use, resource)))
        since, until, changes = await recent.get()
        usage = [row for row in await self._usage.get() if row["resource"] == resource]
        hours: Counter[str] = Counter()
        for row in usage:
            hours[row["queue"]] += row["resource_hours"]
        largest = sorted(name for name, _ in hours.most_common(COLOURS))
        colours = {name: colour for colour, name in enumerate(largest)}
        return (
            _use_chart(changes, since, until, colours, resource, capacity),
            _daily_chart(usage, now, colours, resource),
        )

    async def _read_use(self, resource: str) -> tuple[datetime, datetime, list[Row]]:
        since, until = await self._views.recent_span(_MOST_PODS)
        since = min(since, until - timedelta(seconds=1))
        return since, until, await self._views.use_changes(resource, since, until, _STEPS)

    async def _read_usage(self) -> list[Row]:
        today = (await self._views.now()).date()
        return await self._views.usage(["day", "queue"], today - timedelta(_DAYS - 1))


def _use_chart(
    changes: Sequence[Row],
    since: datetime,
    until: datetime,
    colours: Mapping[str, int],
    resource: str,
    capacity: float,
) -> Chart:
    steps: defaultdict[str, list[float]] = defaultdict(lambda: [0.0] * (_STEPS + 1))
    for row in changes:
        steps[row["queue"]][row["step"]] += row["change"]
    series = {queue: list(accumulate(values))[1:] for queue, values in steps.items()}
    span = until - since
    clock = "%H:%M" if span > timedelta(minutes=20) else "%H:%M:%S"
    ticks = [(place, format(since + span * place, clock)) for place in (0, 0.25, 0.5, 0.75, 1)]
    return stacked(series, colours, resource, ticks, capacity=capacity)


def _daily_chart(usage: Sequence[Row], now: datetime, colours: Mapping[str, int], resource: str) -> Chart:
    days = [now.date() - timedelta(ago) for ago in reversed(range(_DAYS))]
    hours = {(row["queue"], row["day"]): row["resource_hours"] for row in usage}
    series = {
        queue: [hours.get((queue, day), 0.0) for day in days] for queue in {queue for queue, _ in hours}
    }
    ticks = [((index + 0.5) / _DAYS, f"{days[index]:%b %d}") for index in range(_DAYS - 1, -1, -7)]
    return stacked(series, colours, resource, ticks, gap=0.25)
