"""A user's two ways to an installation: through its API, or straight to its servers.

Each way imports only its own libraries.
"""

from collections.abc import AsyncIterator, Mapping, Sequence
from contextlib import asynccontextmanager
from typing import TYPE_CHECKING, Any, Protocol, cast

from phalanx.config.logins import Login
from phalanx.config.settings import Settings
from phalanx.model.errors import InvalidInput
from phalanx.views.reads import Row, Views

if TYPE_CHECKING:
    from phalanx.adapters.http.remote import Remote
    from phalanx.adapters.postgres.views import SqlViews


class Asker(Protocol):
    async def ask(self, commands: Sequence[Mapping[str, Any]]) -> list[Row]:
        """The `accepted`, `duplicate` or `rejected` event of each. Sends none unless all are valid."""


@asynccontextmanager
async def open_views(
    settings: Settings, login: Login | None, timeout_seconds: float = 30
) -> AsyncIterator[Views]:
    if login:
        from phalanx.adapters.http.remote import Remote
        from phalanx.adapters.http.requests import requesting

        async with requesting(login, timeout_seconds) as requests:
            yield Remote(requests, settings.limits)
    else:
        from phalanx.adapters.postgres.views import SqlViews
        from phalanx.adapters.postgres.views_connection import reading

        async with reading(settings.postgres, timeout_seconds) as reader:
            yield SqlViews(reader)


def api_of(views: Views) -> "Remote | None":
    return cast("Remote", views) if views.url else None


@asynccontextmanager
async def asking(settings: Settings, views: Views, topic: str | None) -> AsyncIterator[Asker]:
    """Commands go the way that the views are read."""
    if api := api_of(views):
        if topic:
            raise InvalidInput(
                "--topic", "has no meaning after a login, since the API has a topic of its own"
            )
        yield api
    else:
        from phalanx.adapters.commanding import commanding

        async with commanding(settings, cast("SqlViews", views), topic) as commander:
            yield commander
