"""Applies a changed config file to the running services. A bad change leaves the old one in force."""

import asyncio
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path

import structlog

from phalanx.config.loading import load_settings
from phalanx.model.errors import InvalidInput
from phalanx.runtime import metrics
from phalanx.runtime.service import Service

log = structlog.get_logger(__name__)

POLL_SECONDS = 0.5
NEED_A_RESTART = (
    "kafka",
    "postgres",
    "redis",
    "kubernetes",
    "adoption",
    "logs",
    "health",
    "web",
    "api",
    "logins",
    "log_level",
)


async def follow_config(path: Path, services: Sequence[Service]) -> None:
    """Compares contents, not times, because a ConfigMap changes by swapping a link.

    A change counts once it has read the same twice, so that a half-written file is never applied.
    """
    if not path.is_file():
        # A pipe reads as empty the second time, which would put every setting back to its default.
        return
    applied = previous = None
    while True:
        content = _content(path)
        if content == previous != applied:
            applied = content
            _reload(path, services)
        previous = content
        await asyncio.sleep(POLL_SECONDS)


def _content(path: Path) -> bytes | None:
    try:
        return path.read_bytes()
    except OSError:
        return None


def _reload(path: Path, services: Sequence[Service]) -> None:
    try:
        loaded = load_settings(path)
    except InvalidInput as error:
        metrics.CONFIG_VALID.set(0)
        log.error("config refused; the old one stays in force", cause=str(error))
        return
    metrics.CONFIG_VALID.set(1)
    old = services[0].settings
    fixed = {
        name: getattr(old, name) for name in NEED_A_RESTART if getattr(loaded, name) != getattr(old, name)
    }
    if fixed:
        log.warning("these config sections change only with a restart", sections=sorted(fixed))
    if (settings := replace(loaded, **fixed)) != old:
        for service in services:
            service.settings = settings
        log.info("config reloaded")
