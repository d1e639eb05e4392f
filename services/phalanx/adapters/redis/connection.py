"""Reaches the Redis that takes writes: one server, the master that sentinels name, or a cluster.

After any failure the client is made anew. That asks the sentinels, the cluster or DNS again, so no
connection to a demoted server is used twice.
"""

import asyncio
import contextlib
import inspect
from collections.abc import AsyncIterator, Callable, Sequence
from contextlib import asynccontextmanager
from dataclasses import dataclass
from typing import Any

from redis.asyncio import ConnectionPool, Redis, RedisCluster
from redis.asyncio.cluster import ClusterNode
from redis.asyncio.connection import SSLConnection, parse_url
from redis.asyncio.retry import Retry
from redis.backoff import NoBackoff
from redis.exceptions import (
    AskError,
    NoPermissionError,
    ReadOnlyError,
    RedisClusterException,
    RedisError,
)

from phalanx.adapters.redis.sentinels import Address, Sentinels
from phalanx.adapters.tls import in_words, require_files
from phalanx.config.settings import RedisSettings
from phalanx.config.urls import RedisKind, parse_redis_url
from phalanx.model.errors import InvalidInput, Unavailable

_TROUBLE = (RedisError, RedisClusterException, OSError, TimeoutError)
_USUAL_OPTIONS = {"socket_timeout": 5, "socket_connect_timeout": 2, "socket_keepalive": True}
_PROBE_MILLISECONDS = 10_000


@dataclass(slots=True)
class _Link:
    client: Redis | RedisCluster
    master: Address | None = None
    users: int = 0


class Connection:
    """Connects on first use. Every call raises `Unavailable` when Redis is away."""

    def __init__(self, settings: RedisSettings) -> None:
        self._url = parse_redis_url(settings.url)
        self._options = _options_of(self._url.plain, self._url.kind)
        self._sentinels = (
            Sentinels(self._url, self._options) if self._url.kind is RedisKind.SENTINEL else None
        )
        self._link: _Link | None = None
        self._linking = asyncio.Lock()

    async def run(self, script: str, keys: Sequence[str], values: Sequence[Any]) -> Any:
        """The keys must share a hash tag. A script is sent whole, since a new master may not know it."""
        async with self._linked() as link:
            return await _execute(link, "EVAL", script, len(keys), *keys, *values)

    async def ping(self, key: str) -> None:
        """Writes the key, because a demoted server still answers all else."""
        async with self._linked() as link:
            if self._sentinels and await self._sentinels.have_replaced(link.master):
                raise ReadOnlyError
            await _execute(link, "SET", key, 1, "PX", _PROBE_MILLISECONDS)

    async def listen(self, channel: str, heard: Callable[[], object]) -> None:
        """Calls `heard` after each message, until the server is lost or replaced."""
        async with self._linked() as link, contextlib.AsyncExitStack() as stack:
            client = link.client
            if isinstance(client, RedisCluster):
                node = (await client.initialize()).get_node_from_key(channel)
                assert node is not None
                client = self._server((node.host, int(node.port)))
                stack.push_async_callback(_close, client)
            listener = await stack.enter_async_context(client.pubsub(ignore_subscribe_messages=True))
            await listener.subscribe(channel)
            while link is self._link:
                if await listener.get_message(timeout=1):
                    heard()
        raise Unavailable("redis", "the connection was replaced")

    async def close(self) -> None:
        link, self._link = self._link, None
        if link is not None:
            await _close(link.client)
        if self._sentinels:
            await self._sentinels.close()

    @asynccontextmanager
    async def _linked(self) -> AsyncIterator[_Link]:
        """A client that has failed is closed by its last user, since redis-py cannot close one in use."""
        async with self._linking:
            link = self._link = self._link or await self._new_link()
        link.users += 1
        try:
            yield link
        except _TROUBLE as error:
            if self._link is link:
                self._link = None
            raise Unavailable("redis", _cause(error)) from None
        finally:
            link.users -= 1
            if link is not self._link and not link.users:
                await _close(link.client)

    async def _new_link(self) -> _Link:
        if self._sentinels:
            master = await self._sentinels.master()
            return _Link(self._server(master), master)
        if self._url.kind is RedisKind.SINGLE:
            return _Link(Redis.from_pool(ConnectionPool(**self._options)))
        options = {key: value for key, value in self._options.items() if key not in ("host", "port")}
        return _Link(
            RedisCluster(
                startup_nodes=[ClusterNode(*address) for address in self._url.hosts],
                require_full_coverage=False,
                ssl=options.pop("connection_class", None) is SSLConnection,
                **options,
            )
        )

    def _server(self, address: Address) -> Redis:
        options: dict[str, Any] = self._options | {"host": address[0], "port": address[1]}
        return Redis.from_pool(ConnectionPool(**options))


@asynccontextmanager
async def open_redis(settings: RedisSettings) -> AsyncIterator[Connection]:
    connection = Connection(settings)
    try:
        yield connection
    finally:
        await connection.close()


def _options_of(url: str, kind: RedisKind) -> dict[str, Any]:
    """redis-py would find a wrong one only at the first call, and raise a TypeError."""
    try:
        options: dict[str, Any] = {**_USUAL_OPTIONS, **parse_url(url), "retry": Retry(NoBackoff(), 0)}
        ConnectionPool(**options).make_connection()  # type: ignore[no-untyped-call]
    except (ValueError, TypeError, RedisError) as error:
        cause = str(error).rpartition("() ")[2].replace("got an unexpected keyword argument", "there is no")
        raise InvalidInput("redis.url", f"has an option that cannot be used: {cause}") from None
    if kind is RedisKind.CLUSTER:
        for name in options.keys() - {"connection_class", *inspect.signature(RedisCluster).parameters}:
            raise InvalidInput("redis.url", f"has the option {name}, which cannot be used with a cluster")
    require_files("redis.url", options, ("ssl_ca_certs", "ssl_certfile", "ssl_keyfile"))
    return options


async def _execute(link: _Link, *command: object) -> Any:
    client: Any = link.client
    return await client.execute_command(*command)


async def _close(client: Redis | RedisCluster) -> None:
    with contextlib.suppress(*_TROUBLE):
        await client.aclose()


def _cause(error: Exception) -> str:
    if isinstance(error, ReadOnlyError):
        return "the server is no longer the master"
    if isinstance(error, AskError):
        return "the server is part of a Redis Cluster; start redis.url with redis+cluster://"
    if isinstance(error, NoPermissionError):
        return f"its ACL is too narrow: {error}"
    return in_words(error)
