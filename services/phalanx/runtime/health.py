"""Serves /healthz, /readyz and /metrics for the services of one process."""

from collections.abc import AsyncIterator, Sequence
from contextlib import asynccontextmanager

import structlog
from aiohttp import web
from prometheus_client import CONTENT_TYPE_LATEST, generate_latest

from phalanx.config.settings import Listener
from phalanx.model.errors import InvalidInput
from phalanx.runtime import metrics
from phalanx.runtime.logs import without_passwords
from phalanx.runtime.service import Service

log = structlog.get_logger(__name__)


@asynccontextmanager
async def serving_health(listener: Listener, services: Sequence[Service]) -> AsyncIterator[None]:
    """/healthz is 200 while the event loop turns: a restart cures no outage. /readyz is 503 during one."""

    async def status(request: web.Request) -> web.Response:
        waiting = {
            service.name: {subject: without_passwords(cause) for subject, cause in service.waiting.items()}
            for service in services
            if service.waiting
        }
        ready = not waiting and not any(service.stopping.is_set() for service in services)
        code = 200 if ready or request.path == "/healthz" else 503
        return web.json_response({"ready": ready, "waitingFor": waiting}, status=code)

    async def scrape(_: web.Request) -> web.Response:
        for service in services:
            metrics.READY.labels(service.name).set(not service.waiting)
        return web.Response(body=generate_latest(), headers={"Content-Type": CONTENT_TYPE_LATEST})

    application = web.Application()
    application.add_routes(
        [web.get("/healthz", status), web.get("/readyz", status), web.get("/metrics", scrape)]
    )
    runner = web.AppRunner(application, access_log=None, shutdown_timeout=1)
    await runner.setup()
    try:
        try:
            await web.TCPSite(runner, listener.host, listener.port).start()
        except OSError as error:
            raise InvalidInput("health.port", f"cannot listen there: {error.strerror}") from None
        log.info("serving health", host=listener.host, port=runner.addresses[0][1])
        yield
    finally:
        await runner.cleanup()
