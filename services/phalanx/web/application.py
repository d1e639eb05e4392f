"""The routes, and what holds for every answer: its headers, and how an error is shown."""

import ipaddress
from pathlib import Path

import structlog
from aiohttp import web
from aiohttp.typedefs import Handler, Middleware

from phalanx.access.door import Door
from phalanx.access.shares import TooBusy
from phalanx.adapters.postgres.views_connection import TooSlow
from phalanx.adapters.postgres.views_dashboard import DashboardViews
from phalanx.model.errors import Denied, InvalidInput, NoSuchJob, Unavailable
from phalanx.web import actions, jobs, nodes, overview, pages
from phalanx.web.caching import Answers
from phalanx.web.keys import ANSWERS, LOG_LINK, VIEWS
from phalanx.web.logins import Logins
from phalanx.web.rendering import render

log = structlog.get_logger(__name__)

_HEADERS = {
    "Content-Security-Policy": "default-src 'none'; style-src 'self'; script-src 'self'; img-src 'self'; "
    "connect-src 'self'; form-action 'self'; base-uri 'none'; frame-ancestors 'none'",
    "X-Content-Type-Options": "nosniff",
    # With no referrer at all, a form's own Origin would be null.
    "Referrer-Policy": "same-origin",
    "Cache-Control": "no-store",
}


def application(views: DashboardViews, host: str, log_link: str | None = None) -> web.Application:
    """With no login, everyone reads all, and changes nothing."""
    app = _pages([*([_loopback_names_only] if _is_loopback(host) else []), _explaining], log_link)
    app[VIEWS] = views
    return app


def application_with_a_login(door: Door) -> web.Application:
    logins, job = Logins(door), "/jobs/{id:[0-9]{1,18}}"
    app = _pages([_explaining, logins.gate], door.service.settings.logs.url_template)
    app.add_routes(
        [
            *logins.routes(),
            web.post(job + "/{verb:cancel|hold|release|retry}", actions.change),
            web.get(job + "/logs/{pod}", actions.output),
        ]
    )
    return app


def _pages(middlewares: list[Middleware], log_link: str | None) -> web.Application:
    app = web.Application(middlewares=middlewares)
    app[ANSWERS], app[LOG_LINK] = Answers(), log_link or ""
    app.add_routes(
        [
            web.get("/", overview.front),
            web.get("/jobs", jobs.listing),
            web.get("/jobs/{id:[0-9]{1,18}}", jobs.by_id),
            web.get("/jobs/{namespace}/{name}", jobs.by_name),
            web.get("/queues", pages.queues),
            web.get("/nodes", nodes.listing),
            web.get("/nodes/{name:.+}", nodes.by_name),
            web.get("/evictions", pages.evictions),
            web.static("/static", Path(__file__).with_name("static")),
        ]
    )
    app.on_response_prepare.append(_add_headers)
    return app


def _is_loopback(host: str | None) -> bool:
    try:
        return host == "localhost" or ipaddress.ip_address(host or "").is_loopback
    except ValueError:
        return False


async def _add_headers(_: web.Request, response: web.StreamResponse) -> None:
    response.headers.update(_HEADERS)


@web.middleware
async def _loopback_names_only(request: web.Request, handler: Handler) -> web.StreamResponse:
    """Otherwise a site could point its own name at 127.0.0.1, and read the pages through a visitor."""
    name = request.host.rpartition("]")[0].lstrip("[") or request.host.partition(":")[0]
    if not _is_loopback(name.lower()):
        raise web.HTTPMisdirectedRequest(text="The dashboard listens on loopback; open it as localhost.\n")
    return await handler(request)


@web.middleware
async def _explaining(request: web.Request, handler: Handler) -> web.StreamResponse:
    try:
        return await handler(request)
    except web.HTTPNotFound:
        status, message = 404, "There is no such page."
    except NoSuchJob as error:
        status, message = 404, f"Not found: {error}."
    except InvalidInput as error:
        status, message = 400, f"The address is not valid: {error}."
    except Denied as error:
        status, message = 403, f"Not allowed: {error}."
    except TooBusy as error:
        status, message = 429, f"You have sent too many requests: {error}."
    except TooSlow:
        status, message = 503, "The query took too long. Narrow the search, or try again."
    except Unavailable as error:
        log.warning("a page failed", cause=str(error))
        what = (
            "The database cannot be read" if error.server == "postgres" else f"No answer from {error.server}"
        )
        status, message = 503, f"{what}. The dashboard's log says why."
    return render(request, "problem.html", status=status, message=message)
