"""The pages of queues and evictions."""

from datetime import datetime
from functools import partial

from aiohttp import web

from phalanx.model.errors import InvalidInput
from phalanx.views.shapes import queue_resources, queue_tree
from phalanx.web.paging import page_of
from phalanx.web.visits import show, views_of


async def queues(request: web.Request) -> web.Response:
    rows = await views_of(request).queues()
    return await show(request, "queues.html", queues=queue_tree(rows), resources=queue_resources(rows))


async def evictions(request: web.Request) -> web.Response:
    read = views_of(request).evictions
    older, newer = _eviction_key(request, "at"), _eviction_key(request, "since")
    page = await page_of(read, partial(read, newest_first=False), older, newer)
    return await show(request, "evictions.html", page=page)


def _eviction_key(request: web.Request, name: str) -> tuple[datetime, str] | None:
    if not (at := request.query.get(name)):
        return None
    try:
        return datetime.fromisoformat(at), request.query.get("pod", "")
    except ValueError:
        raise InvalidInput(name, "is not a time") from None
