"""Serves the dashboard until the service stops."""

import socket

import structlog
from aiohttp import web

from phalanx.adapters.postgres.views_connection import reading
from phalanx.adapters.postgres.views_dashboard import DashboardViews
from phalanx.model.errors import InvalidInput
from phalanx.runtime.service import Service
from phalanx.web.application import application

log = structlog.get_logger(__name__)

QUERY_SECONDS = 5


async def serve(service: Service) -> None:
    listener = service.settings.web
    async with reading(service.settings.postgres, QUERY_SECONDS) as reader:
        views = DashboardViews(reader)
        runner = web.AppRunner(application(views, listener.host), access_log=None, shutdown_timeout=1)
        await runner.setup()
        try:
            # Several processes may run from one config file, and then share the port.
            site = web.TCPSite(
                runner, listener.host, listener.port, reuse_port=hasattr(socket, "SO_REUSEPORT")
            )
            try:
                await site.start()
            except OSError as error:
                raise InvalidInput("web.port", f"cannot listen there: {error.strerror}") from None
            log.info("serving the dashboard", host=listener.host, port=runner.addresses[0][1])
            probing = service.probing("postgres", views.now)
            service.wait_on("start", None)
            await probing
        finally:
            await runner.cleanup()
