"""One connection to Postgres, which works the same straight to the server and through a pooler.

A pooler in transaction mode lends a session for one transaction. So there, our settings are made anew in
each, and no prepared statement has a name. Nothing else that we do outlives a transaction: advisory locks
and cursors end with theirs, and nobody listens.
"""

import socket
from collections.abc import AsyncIterator, Awaitable, Mapping, Sequence
from contextlib import asynccontextmanager, suppress
from typing import Any, NamedTuple

import asyncpg

CLIENT_TROUBLE = (OSError, TimeoutError, asyncpg.InterfaceError, asyncpg.InternalClientError)

_SOCKET_OPTIONS = {
    "keepalives_idle": "TCP_KEEPIDLE",
    "keepalives_interval": "TCP_KEEPINTVL",
    "keepalives_count": "TCP_KEEPCNT",
    "tcp_user_timeout": "TCP_USER_TIMEOUT",
}
_PARTING_SECONDS = 2
_STANDING = """SELECT date_part('epoch', pg_postmaster_start_time()), pg_is_in_recovery(),
                      current_setting('transaction_read_only') = 'on', pg_backend_pid()"""


class Standing(NamedTuple):
    started_at: float
    """Tells one server from another behind the same address."""
    is_standby: bool
    is_read_only: bool
    is_pooled: bool


class Session(asyncpg.Connection):  # type: ignore[misc]
    opening: str | None = None
    """Behind a pooler, the statement that each transaction must begin with."""
    _is_cut = False

    async def standing(self) -> Standing:
        """A pooler gives itself away by greeting us with a process id that is not the server's."""
        started_at, is_standby, is_read_only, backend = await (
            await self.prepare(_STANDING, name="")
        ).fetchrow()
        return Standing(started_at, is_standby, is_read_only, backend != self.get_server_pid())

    async def adopt(self, settings: Mapping[str, str], *, pooled: bool) -> None:
        """`pooled` needs a connection with no statement cache, which parses a statement at each use."""
        statement = "SELECT " + ", ".join(
            f"set_config('{name}', $value${value}$value$, {pooled})" for name, value in settings.items()
        )
        if pooled:
            self.opening = statement
            # Else asyncpg sets `jit` for the whole session whenever it looks up a type.
            self._server_caps: Any = self._server_caps._replace(jit=False)
        else:
            await self.execute(statement)

    async def prepare(self, query: str, *, name: str | None = None, **options: Any) -> Any:
        return await super().prepare(query, name="" if self.opening else name, **options)

    async def rows(self, statement: str, values: Sequence[object]) -> Sequence[Sequence[Any]]:
        rows: Sequence[Sequence[Any]] = await self._answer(self.fetch(statement, *values))
        return rows

    @asynccontextmanager
    async def begun(self, *, snapshot: bool) -> AsyncIterator[None]:
        """A transaction. Whatever ends it, the session is then outside one, or closed."""
        level = "REPEATABLE READ" if snapshot else "READ COMMITTED"
        try:
            await self._answer(self.execute(f"BEGIN ISOLATION LEVEL {level}; {self.opening or ''}"))
            yield
        except BaseException:
            if not self.is_closed():
                with suppress(asyncpg.PostgresError, *CLIENT_TROUBLE):
                    await self._answer(self.execute("ROLLBACK", timeout=_PARTING_SECONDS))
            raise
        await self._answer(self.execute("COMMIT"))

    async def _answer(self, call: Awaitable[Any]) -> Any:
        """After a cancellation or a time-out, closing makes the server stop and free the locks."""
        try:
            return await call
        except asyncpg.PostgresError:
            raise
        except BaseException:
            with suppress(asyncpg.PostgresError, *CLIENT_TROUBLE):
                await self.close(timeout=_PARTING_SECONDS)
            raise

    async def read(self, statement: str, values: Sequence[object], timeout_seconds: float) -> Any:
        """The rows of one query on its own."""
        if not self.opening:
            return await self.fetch(statement, *values, timeout=timeout_seconds)
        try:
            await self.execute(f"BEGIN READ ONLY; {self.opening}", timeout=timeout_seconds)
            rows = await self.fetch(statement, *values, timeout=timeout_seconds)
            await self.execute("COMMIT", timeout=timeout_seconds)
        except BaseException:
            self.terminate()
            raise
        return rows

    def keep_alive(self, numbers: Mapping[str, int]) -> None:
        """Has the kernel notice a peer that is gone. asyncpg has no public way to its socket."""
        line = self._transport.get_extra_info("socket")
        if line is None or line.family not in (socket.AF_INET, socket.AF_INET6) or not numbers["keepalives"]:
            return
        line.setsockopt(socket.SOL_SOCKET, socket.SO_KEEPALIVE, 1)
        for name, option in _SOCKET_OPTIONS.items():
            if numbers[name] and hasattr(socket, option):
                line.setsockopt(socket.IPPROTO_TCP, getattr(socket, option), numbers[name])

    def cut(self) -> None:
        """Ends it as a reset would. Unlike `terminate`, that is safe while another task uses it."""
        if not self.is_closed():
            self._is_cut = True
            self._transport.abort()

    def is_closed(self) -> bool:
        return self._is_cut or bool(super().is_closed())
