"""The routes that read the cluster, and the accounts."""

from datetime import date
from typing import Any

from phalanx.access.door import Visit
from phalanx.adapters.postgres.views_access import AccessViews
from phalanx.api.routing import Cursor, Gives, Limit, Routes
from phalanx.views.reads import UsageKey
from phalanx.views.wire import page_json

Page = dict[str, Any]

routes = Routes()


@routes.add("GET", "/v1/me", Gives.OBJECT)
async def me(visit: Visit, *, namespace: str | None = None) -> dict[str, Any]:
    """Who your token says that you are, what you `may` do with jobs in a namespace, and the time."""
    who, verbs = visit.who, ("create", "get", "list", "update", "delete") if namespace else ()
    may = [verb for verb in verbs if await visit.door.rights.has(who, verb, namespace or "")]
    return {
        "user": who.user,
        "groups": who.groups,
        "may": may,
        "now": await AccessViews(visit.reader(())).now(),
    }


@routes.add("GET", "/v1/queues")
async def queues(visit: Visit) -> Page:
    """A row for each queue and resource."""
    return page_json(await AccessViews(await visit.listing()).queues())


@routes.add("GET", "/v1/nodes")
async def nodes(visit: Visit) -> Page:
    """A row for each node and resource."""
    return page_json(await AccessViews(await visit.listing()).nodes())


@routes.add("GET", "/v1/clusters")
async def clusters(visit: Visit) -> Page:
    """A row for each cluster."""
    return page_json(await AccessViews(await visit.listing()).clusters())


@routes.add("GET", "/v1/gpus")
async def gpus(visit: Visit) -> Page:
    """A row for each GPU. It names only the jobs that you may list."""
    return page_json(await AccessViews(await visit.listing()).gpus())


@routes.add("GET", "/v1/windows")
async def windows(visit: Visit) -> Page:
    """The windows that have not ended."""
    return page_json(await AccessViews(await visit.listing()).windows())


@routes.add("GET", "/v1/pools")
async def pools(visit: Visit) -> Page:
    """The pools' names."""
    return page_json([{"name": name} for name in await AccessViews(await visit.listing()).pools()])


@routes.add("GET", "/v1/workers")
async def workers(visit: Visit) -> Page:
    """The workers that were seen in the last 15 seconds."""
    return page_json(await AccessViews(await visit.listing()).workers())


@routes.add("GET", "/v1/usage")
async def usage(
    visit: Visit,
    *,
    since: date,
    until: date | None = None,
    by: tuple[UsageKey, ...] = (),
    roll_up: bool = False,
) -> Page:
    """Resource-hours and their cost, in the namespaces that you may list. Both days count."""
    return page_json(await AccessViews(await visit.listing()).usage(by, since, until, roll_up=roll_up))


@routes.add("GET", "/v1/audit")
async def audit(
    visit: Visit, *, caller: str | None = None, limit: Limit = 500, cursor: Cursor | None = None
) -> Page:
    """Who did what, newest first. For administrators."""
    await visit.door.rights.require_administrator(visit.who)
    found = await AccessViews(visit.reader(None)).audit(caller, limit + 1, cursor)
    return page_json(found[:limit], found[limit - 1]["id"] if len(found) > limit else None)
