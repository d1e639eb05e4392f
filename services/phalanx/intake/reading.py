"""Reads the command topics from where Postgres says that intake left off.

The group's own offsets are committed for those who watch lag, and never relied on: rewinding them
repeats nothing.
"""

import time
from functools import partial

from phalanx.adapters.kafka.consuming import Partition, Record, joining
from phalanx.adapters.postgres.store import Store
from phalanx.contract.senders import command_topics
from phalanx.intake.deliveries import Delivery
from phalanx.intake.positions import Positions
from phalanx.intake.storing import Storer
from phalanx.runtime import metrics
from phalanx.runtime.service import Service

_COMMIT_SECONDS = 1
_PRUNE_SECONDS = 600
_BATCH = 8000


class Reader:
    def __init__(self, service: Service, store: Store) -> None:
        self._service = service
        self._store = store
        self._storer = Storer(service, store)

    async def run(self) -> None:
        service, kafka = self._service, self._service.settings.kafka
        service.wait_on("group", "joining the consumer group")
        async with joining(kafka, "intake", command_topics(service.settings)) as membership:
            positions = Positions(self._store, membership)
            generation, committed_at, pruned_at = 0, 0.0, time.monotonic()
            committed: dict[Partition, int] = {}
            while not service.stopping.is_set():
                batches = await membership.poll(0.25, _BATCH)
                if generation != membership.generation:
                    generation, committed = membership.generation, {}
                    await positions.resume()
                    service.wait_on("group", None)
                elif batches:
                    await self._store_batches(positions, batches)
                offsets = {partition: mark.next_offset for partition, mark in positions.marks.items()}
                metrics.CONSUMER_LAG.labels(service.name).set(membership.lag(offsets))
                is_time = service.stopping.is_set() or time.monotonic() - committed_at > _COMMIT_SECONDS
                if is_time and offsets != committed:
                    await membership.commit(offsets)
                    committed, committed_at = offsets, time.monotonic()
                if time.monotonic() - pruned_at > _PRUNE_SECONDS:
                    await positions.prune_receipts()
                    pruned_at = time.monotonic()

    async def _store_batches(self, positions: Positions, batches: dict[Partition, list[Record]]) -> None:
        deliveries: list[Delivery] = []
        for partition, records in batches.items():
            deliveries += await positions.deliveries(partition, records)
        if deliveries:
            await self._service.persist(partial(self._store_deliveries, positions, deliveries))

    async def _store_deliveries(self, positions: Positions, deliveries: list[Delivery]) -> None:
        await positions.advance(await self._storer.store(deliveries))
