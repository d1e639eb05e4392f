"""Read-only connections that see the views alone, so the reader role is enough.

This is asyncpg without SQLAlchemy, which would double the time that a command takes to start.
"""

import json
import time
from collections.abc import AsyncIterator, Sequence
from contextlib import asynccontextmanager

import asyncpg

from phalanx.adapters.postgres.connecting import Connector
from phalanx.adapters.postgres.sessions import CLIENT_TROUBLE, Session
from phalanx.config.settings import PostgresSettings
from phalanx.model.errors import InvalidInput, Unavailable
from phalanx.views.reads import Row

_CONNECT_SECONDS = 5
_RENEW_SECONDS = 15
"""A demoted server refuses no read, and may fall behind. Only a new connection finds its successor."""
_GRACE_SECONDS = 2
"""A server that has not even stopped a query so long after its time limit is taken to be away."""


class TooSlow(Unavailable):
    """Postgres stopped a query at its time limit."""


class Reader:
    namespaces = None
    """It sees all."""

    def __init__(
        self, pool: asyncpg.Pool, connector: Connector, settings: PostgresSettings, timeout_seconds: float
    ) -> None:
        self._pool = pool
        self._connector = connector
        self._settings = settings
        self._timeout_seconds = timeout_seconds
        self._renewed_at = time.monotonic()

    async def rows(self, statement: str, *values: object) -> list[Row]:
        """Values always travel as parameters. Raises `Unavailable`."""
        if time.monotonic() - self._renewed_at > _RENEW_SECONDS:
            self._renewed_at = time.monotonic()
            await self._pool.expire_connections()
        with self._connector.calling():
            return await self._rows(statement, values)

    async def _rows(self, statement: str, values: Sequence[object]) -> list[Row]:
        seconds, settings = self._timeout_seconds, self._settings
        try:
            async with self._pool.acquire(timeout=seconds + _CONNECT_SECONDS) as connection:
                return await self._fetch(connection, statement, values)
        except asyncpg.QueryCanceledError:
            raise TooSlow("postgres", f"a query took more than {seconds:g} s") from None
        except (
            asyncpg.UndefinedTableError,
            asyncpg.UndefinedColumnError,
            asyncpg.InsufficientPrivilegeError,
        ):
            cause = (
                f'this login sees no views in the schema "{settings.view_schema}"; '
                f"it needs the role {settings.reader_role}, and the database needs `phalanx db upgrade`"
            )
            raise Unavailable("postgres", cause) from None
        except asyncpg.DataError as error:
            raise InvalidInput("", f"a value cannot be looked up: {error}") from None
        except (asyncpg.PostgresError, *CLIENT_TROUBLE) as error:
            raise Unavailable("postgres", error) from None

    async def _fetch(self, session: Session, statement: str, values: Sequence[object]) -> list[Row]:
        try:
            rows = await session.read(statement, values, self._timeout_seconds + _GRACE_SECONDS)
        except TimeoutError:
            # Else the pool waits for the silent server to confirm a cancel, and then tries each idle one.
            self._connector.leave("no answer in time")
            raise
        return [dict(row) for row in rows]


@asynccontextmanager
async def reading(
    settings: PostgresSettings, timeout_seconds: float = 30, connections: int = 4
) -> AsyncIterator[Reader]:
    """Connects on first use, and again after an outage."""
    session = {
        "search_path": '"' + settings.view_schema.replace('"', '""') + '"',
        "timezone": "UTC",
        "default_transaction_read_only": "on",
        "statement_timeout": str(int(timeout_seconds * 1000)),
        # A filter that is null drops out of the plan only when the plan is made for its values.
        "plan_cache_mode": "force_custom_plan",
        "jit": "off",
    }
    connector = Connector(
        settings.url,
        "phalanx-reader",
        session,
        writes=False,
        timeout_seconds=timeout_seconds + _CONNECT_SECONDS,
    )
    pool = await asyncpg.create_pool(
        min_size=0,
        max_size=connections,
        connect=lambda *_, **__: connector.connect(),
        init=_decode_json,
        reset=_keep_as_it_is,
    )
    try:
        yield Reader(pool, connector, settings, timeout_seconds)
    finally:
        connector.close()
        pool.terminate()


async def _decode_json(connection: asyncpg.Connection) -> None:
    await connection.set_type_codec("jsonb", schema="pg_catalog", encoder=json.dumps, decoder=json.loads)


async def _keep_as_it_is(_: asyncpg.Connection) -> None:
    """No query here changes its session, so a connection needs no reset between them."""
