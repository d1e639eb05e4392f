"""Reads the command topics from where Postgres says that intake left off.

Each *lane* is read by itself, so a backlog or a long command in one delays no other. The group's own offsets
are committed for those who watch lag, and never relied on: rewinding them repeats nothing.
"""

import time
from functools import partial

from phalanx.adapters.kafka.consuming import Membership, Partition, Record, joining
from phalanx.adapters.postgres.store import Store
from phalanx.contract.encoding import kept_bytes
from phalanx.contract.senders import Lane, command_topics, lanes_of
from phalanx.intake.deliveries import Delivery
from phalanx.intake.positions import Positions
from phalanx.intake.storing import Storer
from phalanx.runtime import metrics
from phalanx.runtime.service import Service, together

_COMMIT_SECONDS = 1
_PRUNE_SECONDS = 600
_BATCH = 8000


class Reader:
    def __init__(self, service: Service, store: Store) -> None:
        self._service = service
        self._store = store
        self._storer = Storer(service, store)
        self._lags: dict[Lane, int] = {}
        self._unready: set[Lane] = set()

    async def run(self) -> None:
        service, settings = self._service, self._service.settings
        service.wait_on("group", "joining the consumer group")
        self._unready = set(lanes := lanes_of(settings))
        async with joining(settings.kafka, "intake", command_topics(settings)) as membership:
            await together(*(self._read(membership, lane) for lane in lanes))

    async def _read(self, membership: Membership, lane: Lane) -> None:
        service, positions = self._service, Positions(self._store, membership, lane)
        generation, committed_at, pruned_at = 0, 0.0, time.monotonic()
        committed: dict[Partition, int] = {}
        while not service.stopping.is_set():
            if generation != membership.generation:
                generation, committed = membership.generation, {}
                await positions.resume()
                self._unready.discard(lane)
                if not self._unready:
                    service.wait_on("group", None)
            batches = await membership.poll(
                0.25, _BATCH, positions.marks, kept_bytes(service.settings.limits)
            )
            if batches and generation == membership.generation:
                await self._store_batches(positions, batches)
            offsets = {partition: mark.next_offset for partition, mark in positions.marks.items()}
            self._lags[lane] = membership.lag(offsets)
            metrics.CONSUMER_LAG.labels(service.name).set(sum(self._lags.values()))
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
