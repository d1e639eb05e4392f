"""Turns messages into jobs, changes or rejections, exactly once each, a batch per transaction."""

import asyncio
import hashlib
from collections import Counter
from collections.abc import Sequence
from itertools import groupby

from msgspec import Struct

from phalanx.adapters.kafka.consuming import Partition, Record
from phalanx.adapters.postgres import submissions
from phalanx.adapters.postgres.bookmarks import Bookmark, lock_bookmarks, move_bookmarks
from phalanx.adapters.postgres.editing import Edit
from phalanx.adapters.postgres.store import Store
from phalanx.adapters.queue_directory import QueueDirectory
from phalanx.contract.decoding import decode_command
from phalanx.contract.rejections import rejection_of
from phalanx.intake.applying import Applier, PendingCounts
from phalanx.model.errors import InvalidInput
from phalanx.model.jobs.commands import Cancel, Command, Rejection, Submit
from phalanx.model.life.records import Event
from phalanx.runtime import metrics
from phalanx.runtime.service import Service

_PART = 1000
_DECODED_AT_ONCE = 10


class Delivery(Struct, frozen=True, gc=False):
    partition: Partition
    incarnation: int
    record: Record

    def is_new(self, marks: dict[Partition, Bookmark]) -> bool:
        mark = marks[self.partition]
        return mark.incarnation == self.incarnation and self.record.offset >= mark.next_offset


Decoded = tuple[Delivery, Command | Rejection]


def digest(record: Record) -> bytes:
    return hashlib.blake2b(b"%d %b" % (record.timestamp_ms, record.value or b""), digest_size=8).digest()


class Storer:
    def __init__(self, service: Service, store: Store) -> None:
        self._service = service
        self._store = store
        self._directory = QueueDirectory(store.database, lambda: service.settings)
        self._pending = PendingCounts()
        self._topics = {topic.name: topic for topic in service.settings.kafka.intake_topics}

    async def store(self, deliveries: Sequence[Delivery]) -> dict[Partition, Bookmark]:
        """Safe to repeat after any failure. Returns the bookmarks as they then stand."""
        marks: dict[Partition, Bookmark] = {}
        decoded = await self._decode(deliveries[:_PART])
        for first in range(_PART, len(deliveries), _PART):
            async with asyncio.TaskGroup() as group:
                upcoming = group.create_task(self._decode(deliveries[first : first + _PART]))
                marks |= await self._store_part(decoded)
            decoded = upcoming.result()
        return marks | await self._store_part(decoded)

    async def _decode(self, deliveries: Sequence[Delivery]) -> list[Decoded]:
        """In short steps, so that it fills the time in which the part before waits for Postgres."""
        limits = self._service.settings.limits
        decoded: list[Decoded] = []
        for count, delivery in enumerate(deliveries, 1):
            decoded.append((delivery, decode_command(delivery.record.value, limits)))
            if count % _DECODED_AT_ONCE == 0:
                await asyncio.sleep(0)
        return decoded

    async def _store_part(self, decoded: Sequence[Decoded]) -> dict[Partition, Bookmark]:
        marks: dict[Partition, Bookmark] = {}
        for are_sweeps, run in groupby(decoded, key=lambda pair: _is_sweep(pair[1])):
            if are_sweeps:
                for pair in run:
                    marks |= await self._store_sweep(pair)
            else:
                batch = list(run)
                while batch:
                    marks |= await self._store_batch(batch)
                    batch = [pair for pair in batch if pair[0].is_new(marks)]
        return marks

    async def _store_batch(self, batch: Sequence[Decoded]) -> dict[Partition, Bookmark]:
        settings, queues = await self._directory.current()
        submits = [c.action for _, c in batch if isinstance(c, Command) and isinstance(c.action, Submit)]
        if any(submit.queue not in queues for submit in submits):
            settings, queues = await self._directory.current(max_age_seconds=0)
        results: Counter[str] = Counter()
        async with self._store.editing() as edit:
            marks = await lock_bookmarks(edit.transaction, {delivery.partition for delivery, _ in batch})
            new = [pair for pair in batch if pair[0].is_new(marks)]
            applier = Applier(edit, settings, queues, self._pending)
            await applier.prepare([command for _, command in new if isinstance(command, Command)])
            refused: list[tuple[Delivery, Rejection]] = []
            handled: list[Delivery] = []
            for delivery, command in edit.while_quick(new):
                handled.append(delivery)
                if isinstance(command, Rejection):
                    refused.append((delivery, command))
                    continue
                try:
                    results[applier.apply(command, self._topics.get(delivery.partition[0]))] += 1
                except InvalidInput as error:
                    refused.append((delivery, rejection_of(error, command)))
            await _conclude(edit, marks, handled, refused)
        for result, count in (results + Counter(rejected=len(refused))).items():
            metrics.COMMANDS.labels(result).inc(count)
        return marks

    async def _store_sweep(self, decoded: Decoded) -> dict[Partition, Bookmark]:
        """A sweep may cover any number of jobs, so it takes as many transactions as it needs."""
        delivery, command = decoded
        assert isinstance(command, Command)
        settings, queues = await self._directory.current()
        cancelled = 0
        while True:
            async with self._store.editing() as edit:
                marks = await lock_bookmarks(edit.transaction, [delivery.partition])
                if not delivery.is_new(marks):
                    return marks
                applier = Applier(edit, settings, queues, self._pending)
                try:
                    count = await applier.sweep(command, self._topics.get(delivery.partition[0]), cancelled)
                except InvalidInput as error:
                    await _conclude(edit, marks, [delivery], [(delivery, rejection_of(error, command))])
                    metrics.COMMANDS.labels("rejected").inc()
                    return marks
                if count is None:
                    await _conclude(edit, marks, [delivery], [])
                    metrics.COMMANDS.labels("accepted").inc()
                    return marks
                cancelled += count


async def _conclude(
    edit: Edit,
    marks: dict[Partition, Bookmark],
    handled: Sequence[Delivery],
    refused: Sequence[tuple[Delivery, Rejection]],
) -> None:
    now = edit.at.now
    edit.events += [
        Event(
            "rejected",
            now,
            namespace=why.namespace,
            name=why.name,
            run_id=why.run_id,
            reason=why.reason,
            message=why.message,
            request_id=why.request_id,
        )
        for _, why in refused
    ]
    sources = [(*one.partition, one.record.offset, one.record.value, why) for one, why in refused]
    await submissions.store_rejections(edit.transaction, sources, now)
    last = {delivery.partition: delivery for delivery in handled}
    moved = {
        key: Bookmark(one.incarnation, one.record.offset + 1, digest(one.record)) for key, one in last.items()
    }
    await move_bookmarks(edit.transaction, moved)
    marks |= moved


def _is_sweep(command: Command | Rejection) -> bool:
    return isinstance(command, Command) and isinstance(command.action, Cancel) and bool(command.action.labels)
