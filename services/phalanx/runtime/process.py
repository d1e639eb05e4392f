"""Runs services in one process, until a signal asks them to finish their work and stop."""

import asyncio
import signal
import sys
from collections.abc import Awaitable, Callable, Mapping
from pathlib import Path

import structlog
import uvloop

from phalanx.config.loading import config_path, load_settings
from phalanx.config.settings import Settings
from phalanx.model.errors import InvalidInput
from phalanx.runtime.health import serving_health
from phalanx.runtime.heap import promote_all
from phalanx.runtime.logs import configure_logs
from phalanx.runtime.reloading import follow_config
from phalanx.runtime.service import Service, first_error, run_beside

log = structlog.get_logger(__name__)

Serve = Callable[[Service], Awaitable[None]]

DRAIN_SECONDS = 20
"""Within Kubernetes's default grace period. Work that is cut off then is recovered as after a crash."""


def run_process(serves: Mapping[str, Serve], config: Path | None) -> None:
    settings = load_settings(config)
    configure_logs(settings.log_level)
    promote_all()
    # While a thread computes, the event loop waits this long for the interpreter after each I/O call.
    sys.setswitchinterval(0.001)
    try:
        uvloop.run(_run(serves, settings, config_path(config)))
    except ExceptionGroup as errors:
        if isinstance(error := first_error(errors), InvalidInput):
            raise error from None
        log.critical("stopped by an error", exc_info=True)
        sys.exit(1)


async def _run(serves: Mapping[str, Serve], settings: Settings, path: Path | None) -> None:
    stopping = asyncio.Event()
    services = [Service(name, settings, stopping) for name in serves]

    async def serve(service: Service) -> None:
        structlog.contextvars.bind_contextvars(service=service.name)
        log.info("started", worker=service.id)
        await serves[service.name](service)
        log.info("stopped")

    async def serve_all() -> None:
        async with asyncio.TaskGroup() as group:
            tasks = [group.create_task(serve(service)) for service in services]
            await stopping.wait()
            for late in (await asyncio.wait(tasks, timeout=DRAIN_SECONDS))[1]:
                log.warning("cut off before it had drained")
                late.cancel()

    for number in (signal.SIGTERM, signal.SIGINT):
        asyncio.get_running_loop().add_signal_handler(number, stopping.set)
    async with serving_health(settings.health, services):
        await run_beside(serve_all(), [follow_config(path, services)] if path else [])
