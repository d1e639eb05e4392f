"""Reads the command topics from where Postgres says that intake left off.

The group's own offsets are committed for those who watch lag, and never relied on: rewinding them
repeats nothing.
"""

import time
from functools import partial

import structlog

from phalanx.adapters.kafka.consuming import Membership, Partition, Record, joining
from phalanx.adapters.postgres.bookmarks import Bookmark, add_bookmarks, lock_bookmarks, move_bookmarks
from phalanx.adapters.postgres.store import Store
from phalanx.contract.senders import command_topics
from phalanx.intake.deliveries import Delivery, digest
from phalanx.intake.storing import Storer
from phalanx.runtime import metrics
from phalanx.runtime.service import Service

log = structlog.get_logger(__name__)

_COMMIT_SECONDS = 1
_BATCH = 8000


class Reader:
    def __init__(self, service: Service, store: Store) -> None:
        self._service = service
        self._store = store
        self._storer = Storer(service, store)
        self._marks: dict[Partition, Bookmark] = {}

    async def run(self) -> None:
        service, kafka = self._service, self._service.settings.kafka
        service.wait_on("group", "joining the consumer group")
        async with joining(kafka, "intake", command_topics(service.settings)) as membership:
            generation, committed_at = 0, 0.0
            committed: dict[Partition, int] = {}
            while not service.stopping.is_set():
                batches = await membership.poll(0.25, _BATCH)
                if generation != membership.generation:
                    generation, committed = membership.generation, {}
                    await self._resume(membership)
                    service.wait_on("group", None)
                elif batches:
                    await self._store_batches(membership, batches)
                offsets = {partition: mark.next_offset for partition, mark in self._marks.items()}
                metrics.CONSUMER_LAG.labels(service.name).set(membership.lag(offsets))
                is_time = service.stopping.is_set() or time.monotonic() - committed_at > _COMMIT_SECONDS
                if is_time and offsets != committed:
                    await membership.commit(offsets)
                    committed, committed_at = offsets, time.monotonic()

    async def _resume(self, membership: Membership) -> None:
        """Start one message early, so that the first one read shows whether the topic is still the same."""
        async with self._store.database.transaction() as transaction:
            await add_bookmarks(transaction, membership.assigned)
            self._marks = await lock_bookmarks(transaction, membership.assigned)
        for partition, mark in list(self._marks.items()):
            if mark.next_offset and await membership.end_offset(partition) < mark.next_offset:
                await self._start_over(membership, partition, mark)
            else:
                membership.seek(partition, max(mark.next_offset - 1, 0))

    async def _store_batches(self, membership: Membership, batches: dict[Partition, list[Record]]) -> None:
        deliveries: list[Delivery] = []
        for partition, records in batches.items():
            mark = self._marks.get(partition)
            if mark is not None and await self._continues(membership, partition, mark, records[0]):
                deliveries += [
                    Delivery(partition, mark.incarnation, record)
                    for record in records
                    if record.offset >= mark.next_offset
                ]
        if deliveries:
            await self._service.persist(partial(self._store_deliveries, membership, deliveries))

    async def _store_deliveries(self, membership: Membership, deliveries: list[Delivery]) -> None:
        marks = await self._storer.store(deliveries)
        if any(mark.incarnation != self._marks[partition].incarnation for partition, mark in marks.items()):
            await self._resume(membership)
        else:
            self._marks |= marks

    async def _continues(
        self, membership: Membership, partition: Partition, mark: Bookmark, first: Record
    ) -> bool:
        """Whether these records follow on from the bookmark. If not, go to where they will."""
        last_offset = mark.next_offset - 1
        if first.offset > last_offset or (first.offset == last_offset and digest(first) == mark.digest):
            return True
        if first.offset < last_offset < await membership.end_offset(partition):
            membership.seek(partition, last_offset)
        else:
            await self._start_over(membership, partition, mark)
        return False

    async def _start_over(self, membership: Membership, partition: Partition, mark: Bookmark) -> None:
        log.warning(
            "the topic was made anew; reading it from its start", topic=partition[0], partition=partition[1]
        )
        async with self._store.database.transaction() as transaction:
            stored = (await lock_bookmarks(transaction, [partition]))[partition]
            if stored.incarnation == mark.incarnation:
                stored = Bookmark(mark.incarnation + 1)
                await move_bookmarks(transaction, {partition: stored})
        self._marks[partition] = stored
        membership.seek(partition, max(stored.next_offset - 1, 0))
