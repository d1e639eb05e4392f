"""The front page: what is taken now, use over time, the queues, and who is next."""

from collections import Counter, defaultdict
from collections.abc import Mapping, Sequence
from datetime import datetime, timedelta
from functools import partial
from itertools import accumulate

from aiohttp import web

from phalanx.adapters.postgres.views_connection import TooSlow
from phalanx.adapters.postgres.views_dashboard import DashboardViews
from phalanx.model.scheduling.plans import HOPELESS
from phalanx.views.reads import Row
from phalanx.views.shapes import queue_tree
from phalanx.web.charts import COLOURS, Chart, stacked
from phalanx.web.fleet import total_room
from phalanx.web.jobs import JobQuery, matches_of
from phalanx.web.nodes import fleet_of
from phalanx.web.visits import recent, show, views_of

_STEPS = 140
_DAYS = 30
_MOST_PODS = 20_000
_QUEUES = 12
_NEXT = 8
_TILES = {
    "Running": JobQuery(state="running"),
    "Starting": JobQuery(state="starting"),
    "Pending": JobQuery(state="pending"),
    "Succeeded, 24 h": JobQuery(state="succeeded", ended="24h"),
    "Failed, 24 h": JobQuery(state="failed", ended="24h"),
}


async def front(request: web.Request) -> web.Response:
    views = views_of(request)
    queues, fleet = queue_tree(await views.queues()), await fleet_of(request)
    resource = fleet.chosen(request.query.get("resource", ""))
    rooms = {name: total_room(fleet.nodes, name) for name in fleet.resources}
    try:
        charts = await _charts(request, resource, rooms[resource].allocatable)
    except TooSlow:
        charts = None
    return await show(
        request,
        "overview.html",
        tiles=[(label, query, await matches_of(request, query)) for label, query in _TILES.items()],
        rooms=rooms,
        resource=resource,
        charts=charts,
        queues=queues[:_QUEUES],
        more_queues=len(queues) > _QUEUES,
        waiting=await recent(request, "next", partial(views.waiting_for_room, _NEXT, HOPELESS)),
    )


async def _charts(request: web.Request, resource: str, capacity: float) -> tuple[Chart, Chart]:
    views = views_of(request)
    since, until, changes = await recent(request, ("use", resource), partial(_read_use, views, resource))
    usage = await recent(request, "usage", partial(_read_usage, views))
    usage = [row for row in usage if row["resource"] == resource]
    hours: Counter[str] = Counter()
    for row in usage:
        hours[row["queue"]] += row["resource_hours"]
    largest = sorted(name for name, _ in hours.most_common(COLOURS))
    colours = {name: colour for colour, name in enumerate(largest)}
    return (
        _use_chart(changes, since, until, colours, resource, capacity),
        _daily_chart(usage, until, colours, resource),
    )


async def _read_use(views: DashboardViews, resource: str) -> tuple[datetime, datetime, list[Row]]:
    since, until = await views.recent_span(_MOST_PODS)
    since = min(since, until - timedelta(seconds=1))
    return since, until, await views.use_changes(resource, since, until, _STEPS)


async def _read_usage(views: DashboardViews) -> list[Row]:
    today = (await views.now()).date()
    return await views.usage(["day", "queue"], today - timedelta(_DAYS - 1))


def _use_chart(
    changes: Sequence[Row],
    since: datetime,
    until: datetime,
    colours: Mapping[str, int],
    resource: str,
    capacity: float,
) -> Chart:
    """Each step shows the moment of its highest use, so a burst shorter than a step stays in sight."""
    steps: defaultdict[str, list[float]] = defaultdict(lambda: [0.0] * (_STEPS + 1))
    for row in changes:
        steps[row["queue"]][row["step"]] += row["change"]
    series = {queue: list(accumulate(values))[:-1] for queue, values in steps.items()}
    for row in changes:
        if row["step"]:
            series[row["queue"]][row["step"] - 1] += row["rise"]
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
