"""Moves the outbox to Kafka. Every service runs one, woken by its own commits."""

import asyncio
import time
from collections.abc import Collection, Sequence

from phalanx.adapters.kafka.producing import Message, Producer
from phalanx.adapters.kafka.topics import Topic
from phalanx.adapters.postgres import outbox
from phalanx.adapters.postgres.registry import pool_partitions
from phalanx.adapters.postgres.store import Store
from phalanx.config.settings import KafkaSettings
from phalanx.runtime import metrics
from phalanx.runtime.backoff import wait_for

_BATCH_PER_SHARD = 1000
_POLL_SECONDS = 1
"""Finds what a worker committed just before it died."""
_CONTENDED_SECONDS = 0.003
_EVENT_LINGER_SECONDS = 0.1
"""Events wait this long for company, which keeps them out of the way of the work that they report."""
_WAKE_UPS = [outbox.WAKE_UP_SHARD]
_EVENTS = list(range(outbox.EVENT_SHARDS))


class Relay:
    def __init__(self, store: Store, producer: Producer, settings: KafkaSettings) -> None:
        self._store = store
        self._producer = producer
        self._settings = settings
        self._partitions: dict[str, int] = {}
        self._events_due = asyncio.Event()

    async def send_wake_ups(self) -> None:
        polled_at = float("-inf")
        while True:
            self._store.outbox_filled.clear()
            await self._send_our_own()
            if time.monotonic() - polled_at > _POLL_SECONDS / 2:
                await self._empty(_WAKE_UPS)
                polled_at = time.monotonic()
            self._events_due.set()
            await wait_for(self._store.outbox_filled, _POLL_SECONDS)

    async def send_events(self) -> None:
        while True:
            await wait_for(self._events_due, 2 * _POLL_SECONDS)
            await asyncio.sleep(_EVENT_LINGER_SECONDS)
            self._events_due.clear()
            await self._empty(_EVENTS)

    async def flush(self) -> None:
        await self._empty(_WAKE_UPS + _EVENTS)

    async def _send_our_own(self) -> None:
        if letters := dict(self._store.unsent):
            self._store.unsent.clear()
            await self._send(letters.values())
            await outbox.discard_wake_ups(self._store.database, list(letters))

    async def _send(self, letters: Collection[outbox.Letter]) -> None:
        await self._producer.send([await self._addressed(letter) for letter in letters])
        metrics.RELAYED.inc(len(letters))

    async def _empty(self, shards: Sequence[int]) -> None:
        pause_seconds = _CONTENDED_SECONDS
        while True:
            async with self._store.database.transaction() as transaction:
                letters, contended = await outbox.take(transaction, shards, _BATCH_PER_SHARD)
                if any(letter.topic == Topic.EVENTS for letter in letters):
                    await outbox.await_standby(self._store.database, transaction)
                if letters:
                    await self._send(letters)
            if len(letters) < _BATCH_PER_SHARD:
                if not contended:
                    return
                # The other relay may have read its batch before our commit, so look again after it.
                await asyncio.sleep(pause_seconds)
                pause_seconds = min(2 * pause_seconds, _POLL_SECONDS)

    async def _addressed(self, letter: outbox.Letter) -> Message:
        topic, partition = Topic(letter.topic), None
        if topic is Topic.ACCEPTED:
            if letter.key not in self._partitions:
                self._partitions = await pool_partitions(self._store.database, [letter.key])
            partition = self._partitions[letter.key]
        return Message(topic.named(self._settings), letter.key.encode(), letter.value, partition)
