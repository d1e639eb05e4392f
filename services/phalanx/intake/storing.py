"""Turns messages into jobs, changes or rejections, exactly once each, a batch per transaction."""

import asyncio
import hashlib
from collections import Counter
from collections.abc import Sequence
from functools import partial
from itertools import takewhile

from msgspec import Struct

from phalanx.adapters.kafka.consuming import Partition, Record
from phalanx.adapters.postgres.bookmarks import Bookmark, lock_bookmarks, move_bookmarks
from phalanx.adapters.postgres.editing import Edit
from phalanx.adapters.postgres.store import Store
from phalanx.adapters.queue_directory import QueueDirectory
from phalanx.contract.decoding import decode_command
from phalanx.contract.rejections import rejection_of
from phalanx.intake.applying import Applier, PendingCounts, is_simple
from phalanx.intake.naming import NamedChange
from phalanx.intake.selecting import Sweep
from phalanx.intake.steps import Step, Stepper
from phalanx.intake.windows import change_window
from phalanx.model.errors import InvalidInput
from phalanx.model.jobs.commands import (
    AddWindow,
    Cancel,
    Change,
    Command,
    Rejection,
    RemoveWindow,
    Source,
    Submit,
)
from phalanx.runtime import metrics
from phalanx.runtime.service import Service

_PART = 1000
_DECODED_AT_ONCE = 10


class Delivery(Struct, frozen=True, gc=False):
    partition: Partition
    incarnation: int
    record: Record

    @property
    def source(self) -> Source:
        return Source(*self.partition, self.record.offset)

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
        done, most = 0, len(decoded)
        while done < len(decoded):
            batch = list(takewhile(_may_join_a_batch, decoded[done : done + most]))
            count = await self._store_batch(batch, marks) if batch else 0
            if not count:
                marks |= await self._store_in_steps(decoded[done])
            # All that a batch reads is read again if one of its commands turns out to be for an array.
            done, most = done + max(1, count), 2 * count + 1
        return marks

    async def _store_batch(self, batch: Sequence[Decoded], marks: dict[Partition, Bookmark]) -> int:
        """Returns how many of the first it has dealt with, and brings `marks` up to date."""
        settings, queues = await self._directory.current()
        submits = [c.action for _, c in batch if isinstance(c, Command) and isinstance(c.action, Submit)]
        if any(submit.queue not in queues for submit in submits):
            settings, queues = await self._directory.current(max_age_seconds=0)
        results: Counter[str] = Counter()
        async with self._store.editing() as edit:
            locked = await lock_bookmarks(edit.transaction, {delivery.partition for delivery, _ in batch})
            applier = Applier(edit, settings, queues, self._pending)
            await applier.prepare([c for one, c in batch if isinstance(c, Command) and one.is_new(locked)])
            handled: list[Delivery] = []
            count = 0
            for delivery, command in edit.while_quick(batch):
                if delivery.is_new(locked):
                    if isinstance(command, Command) and not applier.can_apply(command.action):
                        break
                    results[self._apply(applier, edit, delivery, command)] += 1
                    handled.append(delivery)
                count += 1
            await _conclude(edit, locked, handled)
        marks |= locked
        for result, number in results.items():
            metrics.COMMANDS.labels(result).inc(number)
        return count

    def _apply(self, applier: Applier, edit: Edit, delivery: Delivery, command: Command | Rejection) -> str:
        if isinstance(command, Rejection):
            return _refuse(edit, delivery, command)
        try:
            return applier.apply(command, self._topics.get(delivery.partition[0]))
        except InvalidInput as error:
            return _refuse(edit, delivery, rejection_of(error, command))

    async def _store_in_steps(self, decoded: Decoded) -> dict[Partition, Bookmark]:
        """Such a command may cover any number of jobs, so it takes as many transactions as it needs."""
        delivery, command = decoded
        assert isinstance(command, Command) and isinstance(command.action, Change)
        settings, queues = await self._directory.current()
        stepper, topic, result = _stepper(command.action), self._topics.get(delivery.partition[0]), None
        while result is None:
            async with self._store.editing() as edit:
                marks = await lock_bookmarks(edit.transaction, [delivery.partition])
                if not delivery.is_new(marks):
                    return marks
                try:
                    result = await stepper(
                        Step(edit, settings, queues, topic, delivery.source, command.request_id)
                    )
                except InvalidInput as error:
                    result = _refuse(edit, delivery, rejection_of(error, command))
                await _conclude(edit, marks, [delivery] if result else [])
        metrics.COMMANDS.labels(result).inc()
        return marks


def _refuse(edit: Edit, delivery: Delivery, why: Rejection) -> str:
    edit.refused.append((delivery.source, delivery.record.value, why))
    return "rejected"


async def _conclude(edit: Edit, marks: dict[Partition, Bookmark], handled: Sequence[Delivery]) -> None:
    last = {delivery.partition: delivery for delivery in handled}
    moved = {
        key: Bookmark(one.incarnation, one.record.offset + 1, digest(one.record)) for key, one in last.items()
    }
    await move_bookmarks(edit.transaction, moved)
    marks |= moved


def _may_join_a_batch(decoded: Decoded) -> bool:
    return not isinstance(decoded[1], Command) or is_simple(decoded[1].action)


def _stepper(action: Change) -> Stepper:
    if isinstance(action, AddWindow | RemoveWindow):
        return partial(change_window, action)
    return Sweep(action) if isinstance(action, Cancel) and not action.key.name else NamedChange(action)
