"""Connections and transactions. Statements name tables without their schema, which is a setting.

SQLAlchemy pools the connections, and statements go straight to the driver, at a third of the cost.
"""

import asyncio
from collections.abc import AsyncIterator, Callable, Iterator, Sequence
from contextlib import AbstractContextManager, asynccontextmanager, contextmanager
from typing import Any, cast

import asyncpg
from sqlalchemy import event
from sqlalchemy.exc import DBAPIError, DisconnectionError
from sqlalchemy.exc import TimeoutError as PoolTimeoutError
from sqlalchemy.ext.asyncio import AsyncConnection, AsyncEngine, create_async_engine

from phalanx.adapters.postgres.connecting import Connector
from phalanx.adapters.postgres.sessions import CLIENT_TROUBLE, Session
from phalanx.config.settings import PostgresSettings
from phalanx.model.errors import Unavailable

Row = Sequence[Any]

# Connection, transaction state, login, missing database, deadlock, resources, lock, shutdown and I/O.
# Then a right that is yet to be granted, and a duplicate key: two intakes met the same job, and the
# loser's retry will find it stored.
_PASSING_TROUBLE = ("08", "25", "28", "3D", "40", "53", "55", "57", "58", "42501", "23505")
_READ_ONLY = "25006"
_FAREWELL_SECONDS = 2


class Transaction:
    """Values always travel as parameters, `$1` and on, and never in the text of a statement."""

    def __init__(
        self, connection: AsyncConnection, asking: Callable[[], AbstractContextManager[None]]
    ) -> None:
        self.connection = connection
        self._session = _session(connection)
        self._asking = asking

    async def run(self, statement: str, *values: object) -> None:
        await self.rows(statement, *values)

    async def rows(self, statement: str, *values: object) -> Sequence[Row]:
        with self._asking():
            return await self._session.rows(statement, values)

    async def column(self, statement: str, *values: object) -> list[Any]:
        return [row[0] for row in await self.rows(statement, *values)]

    async def value(self, statement: str, *values: object) -> Any:
        return next(iter(await self.column(statement, *values)), None)

    async def lock(self, name: str) -> None:
        """Wait for an advisory lock of this installation, which is held until the transaction ends."""
        await self.run("SELECT pg_advisory_xact_lock(hashtext(current_schema() || $1), 0)", name)


class Database:
    """Every call raises `Unavailable` when the server is away. A commit's result is then unknown."""

    def __init__(
        self,
        settings: PostgresSettings,
        *,
        timeout_seconds: float | None = 60,
        writes: bool = True,
        field: str = "postgres.url",
    ) -> None:
        self.settings = settings
        session = {
            "search_path": quoted(settings.table_schema),
            "timezone": "UTC",
            # A paused worker must not keep its locks.
            "idle_in_transaction_session_timeout": "10s",
            # Tables go from empty to a million rows faster than cached plans are renewed.
            "plan_cache_mode": "force_custom_plan",
            "jit": "off",
        }
        self._connector = Connector(
            settings.url, "phalanx", session, writes=writes, timeout_seconds=timeout_seconds, field=field
        )
        self._engine: AsyncEngine = create_async_engine(
            "postgresql+asyncpg://",
            async_creator=self._connector.connect,
            hide_parameters=True,
            isolation_level="AUTOCOMMIT",
            pool_reset_on_return=None,
            pool_size=4,
            max_overflow=16,
            pool_use_lifo=True,
        )
        event.listen(self._engine.sync_engine, "checkout", _replace_if_closed)

    async def close(self) -> None:
        self._connector.close()
        try:
            async with asyncio.timeout(_FAREWELL_SECONDS):
                await self._engine.dispose()
        except TimeoutError:
            self._connector.leave("no answer in time")

    @asynccontextmanager
    async def transaction(self, *, snapshot: bool = False) -> AsyncIterator[Transaction]:
        """With `snapshot`, all its statements see the same instant."""
        with self._connector.calling(), self._translating_errors():
            async with self._engine.connect() as connection, _session(connection).begun(snapshot=snapshot):
                yield Transaction(connection, self._asking)

    async def rows(self, statement: str, *values: object) -> Sequence[Row]:
        """One statement on its own."""
        with self._connector.calling(), self._translating_errors():
            async with self._engine.connect() as connection:
                if not (session := _session(connection)).opening:
                    return await session.rows(statement, values)
        async with self.transaction() as transaction:
            return await transaction.rows(statement, *values)

    @contextmanager
    def _asking(self) -> Iterator[None]:
        """Around each statement, since a task group would hide its error from the transaction's end."""
        with self._translating_errors():
            yield
        self._connector.answered()

    @contextmanager
    def _translating_errors(self) -> Iterator[None]:
        try:
            yield
        except (DBAPIError, asyncpg.PostgresError) as error:
            cause = getattr(error, "orig", error)
            code = getattr(cause, "sqlstate", None) or ""
            if code == _READ_ONLY:
                self._connector.leave("it has become read-only")
            if _is_about_the_connection(error) or code.startswith(_PASSING_TROUBLE):
                raise Unavailable("postgres", cause) from None
            raise
        except (PoolTimeoutError, *CLIENT_TROUBLE) as error:
            if isinstance(error, asyncpg.InterfaceError) and isinstance(error, ValueError):
                raise
            raise Unavailable("postgres", error) from None


def quoted(identifier: str) -> str:
    return '"' + identifier.replace('"', '""') + '"'


def _session(connection: AsyncConnection) -> Session:
    assert connection.sync_connection is not None
    return cast(Session, connection.sync_connection.connection.driver_connection)


def _is_about_the_connection(error: Exception) -> bool:
    """SQLAlchemy wraps the driver's own errors too, and knows only some of them for a lost connection."""
    if not isinstance(error, DBAPIError):
        return False
    inner = error.orig and error.orig.__cause__
    return error.connection_invalidated or (
        isinstance(inner, CLIENT_TROUBLE) and not isinstance(inner, ValueError)
    )


def _replace_if_closed(connection: Any, *_: object) -> None:
    """One that was lost while it idled fails no call."""
    if connection.driver_connection.is_closed():
        raise DisconnectionError
