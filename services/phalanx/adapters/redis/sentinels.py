"""Asks all the sentinels who the master is, and believes the one that knows of the latest failover.

redis-py believes the first that answers, which may be cut off together with the old master.
"""

import asyncio
import contextlib
from collections.abc import Mapping
from typing import Any, NamedTuple

from redis.asyncio import ConnectionPool, Redis
from redis.exceptions import RedisError

from phalanx.adapters.tls import in_words
from phalanx.config.urls import RedisUrl
from phalanx.model.errors import Unavailable

Address = tuple[str, int]

_ANSWER_SECONDS = 1.5


class _Opinion(NamedTuple):
    epoch: int
    master: Address


class Sentinels:
    def __init__(self, url: RedisUrl, options: Mapping[str, Any]) -> None:
        """They share the servers' TLS options, and have a login of their own."""
        self._name = url.master
        own: dict[str, Any] = {
            **options,
            "db": 0,
            "username": url.sentinel_username,
            "password": url.sentinel_password,
        }
        self._clients: dict[str, Any] = {}
        for host, port in url.hosts:
            own.update(host=host, port=port)
            self._clients[f"{host}:{port}"] = Redis.from_pool(ConnectionPool(**own))

    async def master(self) -> Address:
        answers = await asyncio.gather(*map(self._ask, self._clients.values()))
        if opinions := [answer for answer in answers if isinstance(answer, _Opinion)]:
            return max(opinions).master
        causes = "; ".join(f"{name}: {cause}" for name, cause in zip(self._clients, answers, strict=True))
        raise Unavailable("redis", f'no sentinel names the master "{self._name}": {causes}')

    async def have_replaced(self, master: Address | None) -> bool:
        """While none of them answers, the master stays in use."""
        try:
            return await self.master() != master
        except Unavailable:
            return False

    async def close(self) -> None:
        for client in self._clients.values():
            with contextlib.suppress(RedisError, OSError):
                await client.aclose()

    async def _ask(self, client: Any) -> _Opinion | str:
        """Or why it has none. During a failover, only the second command has the new address."""
        try:
            async with asyncio.timeout(_ANSWER_SECONDS):
                state = await client.sentinel_master(self._name)
                host, port = await client.sentinel_get_master_addr_by_name(self._name)
        except (RedisError, OSError, TimeoutError) as error:
            return in_words(error)
        return _Opinion(
            int(state["config-epoch"]), (host.decode() if isinstance(host, bytes) else host, int(port))
        )
