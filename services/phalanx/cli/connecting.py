"""How a user's command finds its installation, and runs against the views."""

from collections.abc import Awaitable, Callable
from pathlib import Path
from typing import TYPE_CHECKING, TypeVar

if TYPE_CHECKING:
    from phalanx.config.logins import Login
    from phalanx.config.settings import Settings
    from phalanx.views.reads import Views

T = TypeVar("T")

_NO_CONFIG = (
    "there is no config, and no sandbox runs; "
    "run `phalanx login URL`, pass --config FILE, or run `phalanx sandbox up`"
)


def config_file(config: Path | None) -> Path | None:
    """The flag, else $PHALANX_CONFIG, else the running sandbox's unless there is another way."""
    from phalanx.config.loading import config_path, names_servers
    from phalanx.config.logins import login_for
    from phalanx.config.settings import Settings
    from phalanx.sandbox.finding import running_config

    return config_path(config) or (
        None if names_servers() or login_for(Settings(), was_named=False) else running_config()
    )


def way_in(config: Path | None) -> "tuple[Settings, Login | None]":
    from phalanx.config.loading import load_settings
    from phalanx.config.logins import login_for

    settings = load_settings(config_file(config))
    return settings, login_for(settings, was_named=config is not None)


def with_views(
    config: Path | None, work: "Callable[[Settings, Views], Awaitable[T]]", timeout_seconds: float = 30
) -> T:
    import asyncio

    from phalanx.adapters.reaching import open_views
    from phalanx.config.loading import names_servers
    from phalanx.model.errors import Unavailable

    settings, login = way_in(config)
    if not (login or names_servers() or config_file(config)):
        raise Unavailable("Phalanx", _NO_CONFIG)

    async def run() -> T:
        async with open_views(settings, login, timeout_seconds) as views:
            return await work(settings, views)

    return asyncio.run(run())
