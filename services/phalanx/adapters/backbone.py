"""What every service runs on: the store, our topics, a relay, and a row in `workers`."""

import asyncio
import contextlib
from collections.abc import Awaitable, Callable

from phalanx.adapters.kafka.producing import Producer
from phalanx.adapters.kafka.topics import ensure_topics
from phalanx.adapters.postgres import registry
from phalanx.adapters.postgres.database import Database
from phalanx.adapters.postgres.eras import EraOver, present_era
from phalanx.adapters.postgres.store import Store
from phalanx.adapters.relay import Relay
from phalanx.config.settings import Settings
from phalanx.model.errors import Unavailable
from phalanx.runtime.service import Service, run_beside

_FAREWELL_SECONDS = 3
_ERA_SECONDS = 1


async def run_on_backbone(service: Service, main: Callable[[Store], Awaitable[None]]) -> None:
    """Wait for Postgres and Kafka, run `main` until it returns, and send what it left in the outbox.

    In each new era `main` starts afresh, so that nothing in memory outlives history that was lost.
    """
    database = Database(service.settings.postgres)
    producer = Producer(service.settings.kafka)
    backbone = _Backbone(service, database, producer)

    async def for_one_era() -> None:
        service.wait_on("start", "starting")
        backbone.store = None
        await service.unless_stopped(service.persist(backbone.open))
        if backbone.store is not None and not service.stopping.is_set():
            await backbone.carry(backbone.store, main)

    try:
        await service.persist(for_one_era)
    finally:
        await producer.close()
        await database.close()


class _Backbone:
    def __init__(self, service: Service, database: Database, producer: Producer) -> None:
        self.store: Store | None = None
        self._service = service
        self._database = database
        self._producer = producer
        self._topics_made_for: Settings | None = None

    async def open(self) -> None:
        service = self._service
        try:
            instance = await registry.installation_id(self._database)
            era = await present_era(self._database)
            if self._topics_made_for is None:
                await self._make_topics()
        except Unavailable as outage:
            service.wait_on("start", str(outage))
            raise
        self.store = Store(self._database, lambda: service.settings, instance, era)

    async def carry(self, store: Store, main: Callable[[Store], Awaitable[None]]) -> None:
        service = self._service
        relay = Relay(store, self._producer, service.settings.kafka)
        background = [
            service.persist(relay.send_wake_ups),
            service.persist(relay.send_events),
            service.probing("postgres", self._be_seen),
            service.probing("kafka", self._check_kafka),
            self._until_era_ends(store.era),
        ]
        service.wait_on("start", None)
        await run_beside(service.persist(lambda: main(store)), background)
        with contextlib.suppress(Unavailable, TimeoutError):
            async with asyncio.timeout(_FAREWELL_SECONDS):
                await registry.worker_left(self._database, service.id, service.name)
                await relay.flush()

    async def _until_era_ends(self, era: int) -> None:
        present = era
        while present == era:
            await asyncio.sleep(_ERA_SECONDS)
            with contextlib.suppress(Unavailable):
                present = await present_era(self._database)
        raise EraOver()

    async def _be_seen(self) -> None:
        service = self._service
        await registry.worker_seen(self._database, service.id, service.name, service.pools, service.clusters)

    async def _check_kafka(self) -> None:
        await self._producer.ping()
        if self._topics_made_for is None or self._topics_made_for.pools != self._service.settings.pools:
            await self._make_topics()

    async def _make_topics(self) -> None:
        settings = self._service.settings
        partitions = await registry.pool_partitions(self._database, [pool.name for pool in settings.pools])
        await ensure_topics(settings, len(partitions))
        self._topics_made_for = settings
