"""Serves an application on its configured port, over TLS if it has a certificate."""

import asyncio
import logging
import socket
import ssl
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager, suppress

import structlog
from aiohttp import web
from aiohttp.http import HttpProcessingError

from phalanx.config.settings import Site
from phalanx.model.errors import InvalidInput

log = structlog.get_logger(__name__)

_RENEW_SECONDS = 60
_HEADER_BYTES = 32 * 1024
"""A token that lists many groups is long."""
_BACKLOG = 2048


@asynccontextmanager
async def listening(application: web.Application, site: Site, section: str, what: str) -> AsyncIterator[None]:
    context = ssl.create_default_context(ssl.Purpose.CLIENT_AUTH) if site.cert_file else None
    if context:
        _load(context, site, section)
    runner = web.AppRunner(
        application,
        access_log=None,
        logger=_Discreet(__name__),
        shutdown_timeout=1,
        max_field_size=_HEADER_BYTES,
        handler_cancellation=True,
        auto_decompress=False,
    )
    await runner.setup()
    renewing = asyncio.create_task(_renew(context, site, section))
    try:
        # Several processes may run from one config file, and then share the port.
        shared = hasattr(socket, "SO_REUSEPORT")
        try:
            await web.TCPSite(
                runner, site.host, site.port, ssl_context=context, backlog=_BACKLOG, reuse_port=shared
            ).start()
        except OSError as error:
            raise InvalidInput(f"{section}.port", f"cannot listen there: {error.strerror}") from None
        log.info(f"serving {what}", host=site.host, port=runner.addresses[0][1], tls=bool(context))
        yield
    finally:
        renewing.cancel()
        await runner.cleanup()


class _Discreet(logging.Logger):
    """aiohttp quotes a header that it cannot parse, and that may be a token."""

    def handle(self, record: logging.LogRecord) -> None:
        error = record.exc_info[1] if record.exc_info else None
        if record.levelno >= logging.ERROR and not isinstance(error, HttpProcessingError):
            log.error("a request failed", exc_info=error)


def _load(context: ssl.SSLContext, site: Site, section: str) -> None:
    try:
        context.load_cert_chain(site.cert_file or "", site.key_file)
    except OSError as error:
        raise InvalidInput(f"{section}.certFile", f"cannot be used with its key: {error.strerror}") from None


async def _renew(context: ssl.SSLContext | None, site: Site, section: str) -> None:
    """A pair that is half written is tried on a spare context, so the one in use stays whole."""
    while context:
        await asyncio.sleep(_RENEW_SECONDS)
        with suppress(InvalidInput):
            _load(ssl.create_default_context(ssl.Purpose.CLIENT_AUTH), site, section)
            _load(context, site, section)
