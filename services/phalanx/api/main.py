"""Serves the API until the service stops."""

import inspect

from aiohttp import web
from aiohttp.typedefs import Handler

from phalanx.access.door import Door, open_door
from phalanx.adapters.postgres.views import SqlViews
from phalanx.api import changes, cluster, entering, jobs, streams
from phalanx.api.answers import explaining, json_answer
from phalanx.api.openapi import document
from phalanx.api.routing import Route
from phalanx.contract.encoding import BATCH_BYTES
from phalanx.model.errors import InvalidInput
from phalanx.runtime import metrics
from phalanx.runtime.listening import listening
from phalanx.runtime.service import Service, run_beside

ROUTES = [*changes.routes, *jobs.routes, *streams.routes, *entering.routes, *cluster.routes]
_QUERY_SECONDS = 20


async def serve(service: Service) -> None:
    if not service.settings.api.enabled:
        cause = "is false, so intake would not read what the API sends; set it for all services"
        raise InvalidInput("api.enabled", cause)
    async with (
        open_door(service, _QUERY_SECONDS) as door,
        listening(application(door), service.settings.api, "api", "the API"),
    ):
        probing = service.probing("postgres", SqlViews(door.reader).now)
        service.wait_on("start", None)
        await run_beside(probing, [door.run()])


def application(door: Door) -> web.Application:
    settings = door.service.settings
    described = document(ROUTES, settings.logins.oidc)

    async def openapi(_: web.Request) -> web.Response:
        return json_answer(described)

    most = max(BATCH_BYTES, 2 * settings.limits.message_bytes)
    app = web.Application(middlewares=[_counting, explaining], client_max_size=most)
    app.router.add_route("GET", "/openapi.json", openapi)
    for route in ROUTES:
        app.router.add_route(route.method, route.path, _behind(door, route))
    return app


def _behind(door: Door, route: Route) -> Handler:
    takes_the_request = "request" in inspect.signature(route.handler).parameters

    async def handle(request: web.Request) -> web.StreamResponse:
        scheme, _, token = request.headers.get("Authorization", "").partition(" ")
        async with door.visit(token.strip() if scheme.lower() == "bearer" else "") as visit:
            result = await route.handler(visit, *[request] * takes_the_request, **route.arguments(request))
        return result if isinstance(result, web.StreamResponse) else json_answer(result)

    return handle


@web.middleware
async def _counting(request: web.Request, handler: Handler) -> web.StreamResponse:
    response, resource = await handler(request), request.match_info.route.resource
    metrics.API_REQUESTS.labels(resource.canonical if resource else "", response.status).inc()
    return response
