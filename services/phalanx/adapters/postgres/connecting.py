"""Finds the right server among a URL's hosts, and leaves it once it is demoted or silent."""

import asyncio
import random
import ssl
import time
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from itertools import product
from weakref import WeakSet

import asyncpg

from phalanx.adapters.postgres.sessions import CLIENT_TROUBLE, Session, Standing
from phalanx.adapters.tls import in_words, require_files
from phalanx.config.urls import PostgresUrl, parse_postgres_url
from phalanx.model.errors import InvalidInput, Unavailable

_PATIENCE_SECONDS = 3
"""When calls have waited so long with no answer, a new connection tells a slow server from a lost one."""
_LOOK_SECONDS = 0.5
_PRIMARY = ("primary", "read-write")
_USUAL_CHECK_SECONDS = 5


class _Unfit(Exception):
    """The server answers, but is not of the kind that is wanted."""


class Connector:
    """Makes the connections of one pool. Wrap each use of them in `calling`, and close it when done."""

    def __init__(
        self,
        url: str,
        name: str,
        settings: Mapping[str, str],
        *,
        writes: bool,
        timeout_seconds: float | None,
        field: str = "postgres.url",
    ) -> None:
        self._url = parse_postgres_url(url, field)
        self._field = field
        self._settings = settings
        self._timeout_seconds = timeout_seconds
        self._parameters = {"application_name": name, **self._url.parameters}
        if self._parameters.get("sslrootcert") == "system":
            paths = ssl.get_default_verify_paths()
            self._parameters |= {
                "sslrootcert": paths.cafile or paths.openssl_cafile,
                "sslmode": "verify-full",
            }
        if self._parameters.get("sslmode", "").startswith(("require", "verify")):
            require_files(field, self._parameters, ("sslrootcert", "sslcert", "sslkey", "sslcrl"))
        self._hosts = list(self._url.hosts)
        """The one that answered last comes first, so that a lost host delays only one connection."""
        if self._url.shuffled:
            random.shuffle(self._hosts)
        self._targets = _targets(self._url, writes)
        self._pooled = False
        self._sessions: WeakSet[Session] = WeakSet()
        self._primary_started_at = 0.0
        self._calls = 0
        self._heard_at = 0.0
        self._left_at, self._left_because = 0.0, ""
        self._watch: asyncio.Task[None] | None = None

    async def connect(self) -> Session:
        causes: dict[str, str] = {}
        away = set()
        for target, host in product(self._targets, self._hosts):
            if host in away:
                continue
            try:
                async with asyncio.timeout(self._url.numbers["connect_timeout"] or None):
                    session = await self._session(host, target)
            except (_Unfit, asyncpg.PostgresError, *CLIENT_TROUBLE) as error:
                causes[host] = in_words(error)
                if not isinstance(error, _Unfit):
                    away.add(host)
                if isinstance(error, TimeoutError):
                    self._hosts.sort(key=host.__eq__)
                continue
            self._hosts.sort(key=host.__ne__)
            self._sessions.add(session)
            self.answered()
            return session
        raise Unavailable("postgres", "; ".join(_at(host, causes[host]) for host in self._url.hosts))

    @contextmanager
    def calling(self) -> Iterator[None]:
        began = time.monotonic()
        if not self._calls:
            self._heard_at = began
        if self._watch is None or self._watch.done():
            self._watch = asyncio.create_task(self._keep_watch())
        self._calls += 1
        try:
            yield
            self.answered()
        except Unavailable as outage:
            if outage.server == "postgres" and self._left_at > began:
                raise Unavailable("postgres", self._left_because) from None
            raise
        finally:
            self._calls -= 1

    def answered(self) -> None:
        self._heard_at = time.monotonic()

    def leave(self, cause: str) -> None:
        """Cuts every connection. Calls that are under way fail with this cause."""
        if self._sessions:
            self._cut(_at(self._hosts[0], cause))
            self._hosts.append(self._hosts.pop(0))

    def close(self) -> None:
        if self._watch is not None:
            self._watch.cancel()

    def _cut(self, cause: str) -> None:
        self._left_at, self._left_because = time.monotonic(), cause
        for session in list(self._sessions):
            session.cut()
        self._sessions.clear()

    def _accept(self, standing: Standing, target: str) -> None:
        """There is one primary, so finding another means that all earlier connections lead to a lost one."""
        _require(standing, target)
        if target in _PRIMARY and standing.started_at != self._primary_started_at:
            self._primary_started_at = standing.started_at
            if not all(session.is_closed() for session in self._sessions):
                self._cut("another server has become the primary")

    async def _session(self, host: str, target: str) -> Session:
        pooled = self._pooled
        session = await self._open(host, pooled)
        try:
            standing = await session.standing()
            self._accept(standing, target)
            if pooled or not standing.is_pooled:
                session.keep_alive(self._url.numbers)
                await session.adopt(self._settings, pooled=pooled)
                return session
        except BaseException:
            session.terminate()
            raise
        session.terminate()
        self._pooled = True
        return await self._session(host, target)

    async def _open(self, host: str, pooled: bool) -> Session:
        try:
            session: Session = await asyncpg.connect(
                self._url.of_host(host, **self._parameters),
                timeout=None,
                command_timeout=self._timeout_seconds,
                statement_cache_size=0 if pooled else 300,
                connection_class=Session,
            )
        except OSError:  # A failed check of a certificate is a ValueError too.
            raise
        except (asyncpg.SyntaxOrAccessError, asyncpg.InvalidParameterValueError) as error:
            if isinstance(error, asyncpg.InsufficientPrivilegeError):
                raise
            raise InvalidInput(self._field, f"Postgres refuses one of its parameters: {error}") from None
        except asyncpg.ClientConfigurationError as error:
            raise InvalidInput(self._field, str(error).splitlines()[0]) from None
        except ValueError:
            raise InvalidInput(self._field, "has a host, a port or a TLS version that is not valid") from None
        return session

    async def _keep_watch(self) -> None:
        """The kernel cannot notice a server that hangs, or that is lost behind a proxy."""
        while self._calls:
            heard_at = self._heard_at
            if time.monotonic() - heard_at > _PATIENCE_SECONDS and self._sessions:
                cause = await self._trouble_with(self._hosts[0])
                if cause and self._heard_at == heard_at:
                    self.leave(cause)
                self._heard_at = time.monotonic()
            await asyncio.sleep(_LOOK_SECONDS)

    async def _trouble_with(self, host: str) -> str | None:
        try:
            async with asyncio.timeout(self._url.numbers["connect_timeout"] or _USUAL_CHECK_SECONDS):
                session = await self._open(host, pooled=True)
                try:
                    self._accept(await session.standing(), self._targets[-1])
                finally:
                    session.terminate()
        except (_Unfit, asyncpg.PostgresConnectionError, *CLIENT_TROUBLE) as error:
            return in_words(error)
        except (asyncpg.PostgresError, InvalidInput):
            return None  # A refusal, as for too many connections, is a sign of life.
        return None


def _targets(url: PostgresUrl, writes: bool) -> tuple[str, ...]:
    """The kinds of server that will do, best first."""
    if writes:
        return ("read-write",)
    if url.target == "prefer-standby":
        return "standby", "any"
    if url.target:
        return (url.target,)
    # To a login that is itself read-only, every server seems so.
    return ("read-write", "primary") if len(url.hosts) > 1 else ("any",)


def _require(standing: Standing, target: str) -> None:
    if target in _PRIMARY and standing.is_standby:
        raise _Unfit("it is a standby, and the primary is needed")
    if target == "read-write" and standing.is_read_only:
        raise _Unfit("it is read-only")
    if (target == "standby" and not standing.is_standby) or (
        target == "read-only" and not standing.is_read_only
    ):
        raise _Unfit(f"it is the primary, and target_session_attrs is {target}")


def _at(host: str, cause: str) -> str:
    return f"{host}: {cause}" if host else cause
