"""Connections and transactions. Statements name tables without their schema, which is a setting."""

from collections.abc import AsyncIterator, Iterator, Sequence
from contextlib import asynccontextmanager, contextmanager
from typing import Any

import asyncpg
from sqlalchemy.exc import DBAPIError
from sqlalchemy.exc import TimeoutError as PoolTimeoutError
from sqlalchemy.ext.asyncio import AsyncConnection, AsyncEngine, create_async_engine

from phalanx.config.settings import PostgresSettings
from phalanx.model.errors import InvalidInput, Unavailable

Row = Sequence[Any]

# Connection, transaction state, login, missing database, deadlock, resources, lock, shutdown and I/O.
# Then a right that is yet to be granted, and a duplicate key: two intakes met the same job, and the
# loser's retry will find it stored.
_PASSING_TROUBLE = ("08", "25", "28", "3D", "40", "53", "55", "57", "58", "42501", "23505")


class Transaction:
    """Values always travel as parameters, `$1` and on, and never in the text of a statement."""

    def __init__(self, connection: AsyncConnection) -> None:
        self.connection = connection

    async def run(self, statement: str, *values: object) -> None:
        await self.connection.exec_driver_sql(statement, [values])

    async def rows(self, statement: str, *values: object) -> Sequence[Row]:
        return (await self.connection.exec_driver_sql(statement, [values])).all()

    async def fetch(self, cursor: str, most: int) -> Sequence[Row]:
        """A cursor's next rows as the driver has them, since wrapping each would cost half as much again."""
        driver: Any = (await self.connection.get_raw_connection()).driver_connection
        rows: Sequence[Row] = await driver.fetch(f"FETCH {most} FROM {cursor}")
        return rows

    async def column(self, statement: str, *values: object) -> list[Any]:
        return [row[0] for row in await self.rows(statement, *values)]

    async def value(self, statement: str, *values: object) -> Any:
        return next(iter(await self.column(statement, *values)), None)

    async def lock(self, name: str) -> None:
        """Wait for an advisory lock of this installation, which is held until the transaction ends."""
        await self.run("SELECT pg_advisory_xact_lock(hashtext(current_schema() || $1), 0)", name)


class Database:
    """Every call raises `Unavailable` when the server is away. A commit's result is then unknown."""

    def __init__(self, settings: PostgresSettings, *, timeout_seconds: float | None = 60) -> None:
        self.settings = settings
        self._timeout_seconds = timeout_seconds
        self._engine: AsyncEngine = create_async_engine(
            "postgresql+asyncpg://",
            async_creator=self._connect,
            hide_parameters=True,
            pool_size=4,
            max_overflow=16,
            pool_use_lifo=True,
        )
        self._single = self._engine.execution_options(isolation_level="AUTOCOMMIT")
        self._snapshot = self._engine.execution_options(isolation_level="REPEATABLE READ")

    async def close(self) -> None:
        await self._engine.dispose()

    @asynccontextmanager
    async def transaction(self, *, snapshot: bool = False) -> AsyncIterator[Transaction]:
        """With `snapshot`, all its statements see the same instant."""
        with _translating_errors():
            async with (self._snapshot if snapshot else self._engine).begin() as connection:
                yield Transaction(connection)

    async def rows(self, statement: str, *values: object) -> Sequence[Row]:
        """One statement on its own."""
        with _translating_errors():
            async with self._single.connect() as connection:
                result = await connection.exec_driver_sql(statement, [values])
                return result.all() if result.returns_rows else ()

    async def _connect(self) -> Any:
        try:
            return await asyncpg.connect(
                self.settings.url.replace("postgresql+asyncpg:", "postgresql:", 1),
                timeout=10,
                command_timeout=self._timeout_seconds,
                server_settings={
                    "application_name": "phalanx",
                    "search_path": quoted(self.settings.table_schema),
                    "timezone": "UTC",
                    # A paused worker must not keep its locks.
                    "idle_in_transaction_session_timeout": "10s",
                    # Tables go from empty to a million rows faster than cached plans are renewed.
                    "plan_cache_mode": "force_custom_plan",
                    "jit": "off",
                },
            )
        except ValueError:
            raise InvalidInput(
                "postgres.url", "is not a URL like postgresql://user:password@host/db"
            ) from None


def quoted(identifier: str) -> str:
    return '"' + identifier.replace('"', '""') + '"'


@contextmanager
def _translating_errors() -> Iterator[None]:
    try:
        yield
    except DBAPIError as error:
        code = getattr(error.orig, "sqlstate", None) or ""
        if error.connection_invalidated or code.startswith(_PASSING_TROUBLE):
            raise Unavailable("postgres", error.orig) from None
        raise
    except asyncpg.PostgresError as error:
        if (error.sqlstate or "").startswith(_PASSING_TROUBLE):
            raise Unavailable("postgres", error) from None
        raise
    except (
        OSError,
        TimeoutError,
        PoolTimeoutError,
        asyncpg.InterfaceError,
        asyncpg.InternalClientError,
    ) as error:
        raise Unavailable("postgres", error) from None
