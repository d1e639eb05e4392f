"""The node inventory: written by the observer, read by the schedulers.

A *generation* is one whole write and the changes on top of it, which are numbered. Writer and readers
both name the generation and number that they expect, so a flush, an old snapshot or a second writer is
always noticed. The key `fresh` expires unless the observer keeps confirming that it sees the cluster.
"""

import asyncio
import secrets
from collections.abc import AsyncIterator, Mapping
from contextlib import asynccontextmanager
from copy import copy
from dataclasses import dataclass
from typing import Any

import msgspec

from phalanx.adapters.redis.connection import Connection, open_redis
from phalanx.config.settings import RedisSettings
from phalanx.model.clusters import DEFAULT_CLUSTER
from phalanx.model.errors import Fenced
from phalanx.model.nodes.cluster import Node, Surroundings

_SURROUNDINGS = "/surroundings"
"""Stored among the nodes, under a name that no node can have."""

# KEYS: meta, entries, changes, fresh, channel.
# ARGV: epoch, generation, last number, milliseconds, name, value, ...
_WRITE = """
local meta = redis.call('HMGET', KEYS[1], 'epoch', 'generation', 'number')
if (tonumber(meta[1]) or 0) > tonumber(ARGV[1]) and redis.call('EXISTS', KEYS[4]) == 1 then return -1 end
local number = tonumber(ARGV[3])
if number == 0 then redis.call('DEL', KEYS[2], KEYS[3])
elseif meta[2] ~= ARGV[2] or meta[3] ~= ARGV[3] or redis.call('EXISTS', KEYS[2], KEYS[3]) < 2 then
  return 0
end
local news = #ARGV > 4 or redis.call('EXISTS', KEYS[4]) == 0
if #ARGV > 4 then number = number + 1 end
for i = 5, #ARGV, 2 do
  if ARGV[i + 1] == '' then redis.call('HDEL', KEYS[2], ARGV[i])
  else redis.call('HSET', KEYS[2], ARGV[i], ARGV[i + 1]) end
  redis.call('ZADD', KEYS[3], number, ARGV[i])
end
redis.call('HSET', KEYS[1], 'epoch', ARGV[1], 'generation', ARGV[2], 'number', number)
redis.call('SET', KEYS[4], 1, 'PX', ARGV[4])
if news then redis.call('PUBLISH', KEYS[5], '') end
return number"""

# ARGV: generation, number. Returns generation, number, whole, name, value, ...
_READ = """
if redis.call('EXISTS', KEYS[1], KEYS[2], KEYS[3], KEYS[4]) < 4 then return {} end
local meta = redis.call('HMGET', KEYS[1], 'generation', 'number')
local whole = meta[1] ~= ARGV[1] or tonumber(meta[2]) < tonumber(ARGV[2])
local answer = {meta[1], meta[2], whole and 1 or 0}
for _, name in ipairs(redis.call('ZRANGEBYSCORE', KEYS[3], whole and 0 or '(' .. ARGV[2], '+inf')) do
  answer[#answer + 1] = name
  answer[#answer + 1] = redis.call('HGET', KEYS[2], name) or ''
end
return answer"""


@dataclass(frozen=True, slots=True)
class NodeEntry:
    node: Node
    pool: str | None
    node_type: str


@dataclass(frozen=True, slots=True)
class Cursor:
    generation: str = ""
    number: int = 0


@dataclass(frozen=True, slots=True)
class Changes:
    nodes: Mapping[str, NodeEntry | None]
    """None for a node that is gone."""
    surroundings: Surroundings | None = None
    whole: bool = False
    """All that there is: a node that it does not name is gone."""


_decode_entry = msgspec.msgpack.Decoder(NodeEntry).decode


class Inventory:
    """That of the default cluster. `of` gives any other's, on the same connections."""

    def __init__(self, redis: Connection, settings: RedisSettings, instance: str, era: int) -> None:
        self._era = era
        self._redis = redis
        self._fresh_ms = int(settings.stale_seconds * 1000)
        # The braces put all keys into one slot of a Redis Cluster, as a script needs.
        self._prefix = f"{settings.key_prefix}:{{{instance}}}"
        self._channel = f"{self._prefix}:changed"
        self._keys = self._keys_of(DEFAULT_CLUSTER)

    def of(self, cluster: str) -> "Inventory":
        other = copy(self)
        other._keys = self._keys_of(cluster)
        return other

    def _keys_of(self, cluster: str) -> list[str]:
        return [f"{self._prefix}:{cluster}:{key}" for key in ("meta", "entries", "changes", "fresh")]

    async def ping(self) -> None:
        await self._redis.ping(f"{self._prefix}:probe")

    async def write(self, epoch: int, cursor: Cursor, changes: Changes) -> Cursor | None:
        """Also confirms that the inventory is fresh. None means that it was lost: write it whole."""
        if changes.whole:
            cursor = Cursor(f"{epoch}-{secrets.token_hex(8)}")
        values: list[Any] = [epoch, cursor.generation, cursor.number, self._fresh_ms]
        for name, entry in changes.nodes.items():
            values += name, b"" if entry is None else msgspec.msgpack.encode(entry)
        if changes.surroundings is not None:
            values += _SURROUNDINGS, msgspec.msgpack.encode(changes.surroundings)
        number = await self._redis.run(_WRITE, [*self._keys, self._channel], values)
        if number < 0:
            raise Fenced("observer")
        return Cursor(cursor.generation, number) if number else None

    async def withdraw(self) -> None:
        """It is stale from now until the next write."""
        await self._redis.run("redis.call('DEL', KEYS[1])", self._keys[-1:], [])

    async def read(self, cursor: Cursor) -> tuple[Cursor, Changes] | None:
        """What changed since the cursor. None while the inventory is missing or stale."""
        answer = await self._redis.run(_READ, self._keys, [cursor.generation, cursor.number])
        # One of an earlier era leaves out the pods whose rows the database has lost since.
        if not answer or int(answer[0].partition(b"-")[0]) < self._era:
            return None
        values = {name.decode(): value for name, value in zip(answer[3::2], answer[4::2], strict=True)}
        encoded = values.pop(_SURROUNDINGS, None)
        return Cursor(answer[0].decode(), int(answer[1])), Changes(
            {name: _decode_entry(value) if value else None for name, value in values.items()},
            msgspec.msgpack.decode(encoded, type=Surroundings) if encoded else None,
            whole=bool(answer[2]),
        )

    async def signal_changes(self, changed: asyncio.Event) -> None:
        """Sets the event after each write of any cluster. Readers also poll, so a miss only delays."""
        await self._redis.listen(self._channel, changed.set)


@asynccontextmanager
async def open_inventory(settings: RedisSettings, instance: str, era: int = 0) -> AsyncIterator[Inventory]:
    async with open_redis(settings) as redis:
        yield Inventory(redis, settings, instance, era)
