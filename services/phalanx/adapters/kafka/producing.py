"""Sends messages in order, and returns only when every replica in sync has them."""

import asyncio
from collections.abc import Iterable

from aiokafka import AIOKafkaProducer
from msgspec import Struct

from phalanx.adapters.kafka.connection import (
    CALLER_HEADER,
    calling_kafka,
    client_options,
    close_quietly,
    start,
)
from phalanx.config.settings import KafkaSettings
from phalanx.model.errors import Unavailable


class Message(Struct, frozen=True, gc=False):
    topic: str
    key: bytes | None
    value: bytes
    partition: int | None = None
    caller: bytes | None = None


class Producer:
    """Connects on first use, and afresh after a failure. Close it when done."""

    def __init__(self, settings: KafkaSettings) -> None:
        self._settings = settings
        self._options = client_options(settings)
        self._producer: AIOKafkaProducer | None = None
        self._connecting = asyncio.Lock()

    async def send(self, messages: Iterable[Message]) -> None:
        """Raises `Unavailable` when any of them may not have arrived."""
        producer = await self._connected()
        acknowledgements: list[asyncio.Future[object]] = []
        try:
            async with calling_kafka():
                for message in messages:
                    await _require_partition(producer, message)
                    headers = message.caller and [(CALLER_HEADER, message.caller)]
                    acknowledgements.append(
                        await producer.send(
                            message.topic, message.value, message.key, message.partition, None, headers
                        )
                    )
                await asyncio.gather(*acknowledgements)
        except Unavailable:
            for acknowledgement in acknowledgements:
                acknowledgement.cancel()
            if self._producer is producer:
                await self.close()
            raise

    async def count_partitions(self, topic: str) -> int:
        producer = await self._connected()
        async with calling_kafka():
            return len(await producer.partitions_for(topic))

    async def ping(self) -> None:
        """After a failure it starts over from the bootstrap servers, which aiokafka never does."""
        producer = await self._connected()
        try:
            async with calling_kafka(3):
                if not await producer.client.force_metadata_update():
                    raise Unavailable("kafka", "no broker answers")
        except Unavailable:
            if self._producer is producer:
                await self.close()
            raise

    async def close(self) -> None:
        producer, self._producer = self._producer, None
        if producer is not None:
            await close_quietly(producer.stop())
            await close_quietly(producer.client.close())

    async def _connected(self) -> AIOKafkaProducer:
        async with self._connecting:
            if self._producer is None:
                producer = AIOKafkaProducer(
                    **self._options,
                    enable_idempotence=True,
                    max_batch_size=256 * 1024,
                    request_timeout_ms=5000,
                )
                try:
                    async with calling_kafka():
                        await start(producer, self._settings)
                except BaseException:
                    await close_quietly(producer.stop())
                    raise
                self._producer = producer
            return self._producer


async def _require_partition(producer: AIOKafkaProducer, message: Message) -> None:
    """aiokafka fails an assertion on a partition that it has not heard of, such as a new pool's."""
    if message.partition is None or message.partition in await producer.partitions_for(message.topic):
        return
    await producer.client.force_metadata_update()
    if message.partition not in await producer.partitions_for(message.topic):
        raise Unavailable("kafka", f"{message.topic} needs {message.partition + 1} partitions, one per pool")
