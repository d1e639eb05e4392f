"""What every handler goes through: the visitor's views, the kept answers, and the frame of a page."""

from collections.abc import Awaitable, Callable, Hashable, Sequence
from typing import TypeVar

from aiohttp import web

from phalanx.adapters.postgres.views_dashboard import DashboardViews
from phalanx.views.reads import Row
from phalanx.web.keys import ANSWERS, OWN_VIEWS, VIEWS
from phalanx.web.rendering import render

T = TypeVar("T")

_WITHOUT = {
    "scheduler": "No job gets room, and the reasons, promised starts and queues' use shown are out of date.",
    "observer": "The states of jobs, pods and nodes shown are out of date.",
    "binder": "No pod is started or stopped.",
    "intake": "New jobs and commands wait in Kafka.",
}
_FOR_EACH_POOL = ("scheduler", "observer")


def views_of(request: web.Request) -> DashboardViews:
    """The only way from a handler to the database."""
    return request.app[VIEWS] if VIEWS in request.app else request[OWN_VIEWS]


async def recent(request: web.Request, key: Hashable, load: Callable[[], Awaitable[T]]) -> T:
    """Shared among the visitors who have the same views object."""
    return await request.app[ANSWERS].get(views_of(request), key, load)


async def recent_for_all(request: web.Request, key: Hashable, load: Callable[[], Awaitable[T]]) -> T:
    """Only for what names no namespace, and does not differ by namespace."""
    answers = request.app[ANSWERS]
    return await answers.get(answers, key, load)


async def show(request: web.Request, template: str, **values: object) -> web.Response:
    """A page with `now`, and with a warning for each service that is missing."""
    views = views_of(request)
    warnings = _warnings(await views.workers(), await views.scheduled_pools())
    return render(request, template, 200, now=await views.now(), warnings=warnings, **values)


def _warnings(workers: Sequence[Row], pools: Sequence[str]) -> dict[str, str]:
    """By what is missing: what follows from it."""
    warnings = {}
    for service, effect in _WITHOUT.items():
        running = [worker for worker in workers if worker["service"] == service]
        idle = [pool for pool in pools if not any(pool in worker["pools"] for worker in running)]
        if not running:
            warnings[f"No {service} is running."] = effect
        elif idle and service in _FOR_EACH_POOL:
            warnings[f"No {service} works for the pool {', '.join(idle)}."] = effect
    return warnings
