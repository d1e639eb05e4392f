"""How a user's command finds its installation, and runs against the views."""

from collections.abc import Awaitable, Callable
from pathlib import Path
from typing import TYPE_CHECKING, TypeVar

if TYPE_CHECKING:
    from phalanx.adapters.postgres.views_connection import Reader
    from phalanx.config.settings import Settings
    from phalanx.views.reads import Views

T = TypeVar("T")

_NO_CONFIG = "there is no config, and no sandbox runs; pass --config FILE, or run `phalanx sandbox up`"


def config_file(config: Path | None) -> Path | None:
    """The flag, else $PHALANX_CONFIG, else the running sandbox's unless variables name the servers."""
    from phalanx.config.loading import config_path, names_servers
    from phalanx.sandbox.finding import running_config

    return config_path(config) or (None if names_servers() else running_config())


def with_views(
    config: Path | None, work: "Callable[[Settings, Views], Awaitable[T]]", timeout_seconds: float = 30
) -> T:
    from phalanx.adapters.postgres.views import SqlViews

    return with_database(config, lambda settings, reader: work(settings, SqlViews(reader)), timeout_seconds)


def with_database(
    config: Path | None, work: "Callable[[Settings, Reader], Awaitable[T]]", timeout_seconds: float = 30
) -> T:
    import asyncio

    from phalanx.adapters.postgres.views_connection import reading
    from phalanx.config.loading import load_settings, names_servers
    from phalanx.model.errors import Unavailable

    path = config_file(config)
    if path is None and not names_servers():
        raise Unavailable("Phalanx", _NO_CONFIG)
    settings = load_settings(path)

    async def run() -> T:
        async with reading(settings.postgres, timeout_seconds) as reader:
            return await work(settings, reader)

    return asyncio.run(run())
