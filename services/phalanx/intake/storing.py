"""Turns messages into jobs, changes or rejections, exactly once each, a batch per transaction."""

import asyncio
from collections import Counter, defaultdict
from collections.abc import Sequence
from functools import partial
from itertools import takewhile

from phalanx.adapters.kafka.consuming import Partition
from phalanx.adapters.postgres.audit import store_entries
from phalanx.adapters.postgres.bookmarks import Bookmark, lock_bookmarks, move_bookmarks
from phalanx.adapters.postgres.editing import Edit
from phalanx.adapters.postgres.store import Store
from phalanx.adapters.queue_directory import QueueDirectory
from phalanx.contract.rejections import rejection_of
from phalanx.contract.senders import Deed, Sender
from phalanx.intake.applying import Applier, PendingCounts, is_simple
from phalanx.intake.auditing import audited
from phalanx.intake.deliveries import Decoded, Delivery, decode, digest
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
    Submit,
)
from phalanx.runtime import metrics
from phalanx.runtime.service import Service

_PART = 1000
_DECODED_AT_ONCE = 10
_PAYLOAD_BYTES = 512 * 1024
"""So much of a rejected message is kept."""


class Storer:
    def __init__(self, service: Service, store: Store) -> None:
        self._service = service
        self._store = store
        self._directory = QueueDirectory(store.database, lambda: service.settings)
        self._pending = PendingCounts()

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
        decoded: list[Decoded] = []
        for count, delivery in enumerate(deliveries, 1):
            decoded.append(decode(delivery, self._service.settings))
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
        commands = [(each.delivery, each.content) for each in batch if isinstance(each.content, Command)]
        if any(isinstance(each.action, Submit) and each.action.queue not in queues for _, each in commands):
            settings, queues = await self._directory.current(max_age_seconds=0)
        handled: list[tuple[Decoded, str]] = []
        async with self._store.editing() as edit:
            locked = await lock_bookmarks(edit.transaction, {each.delivery.partition for each in batch})
            applier = Applier(edit, settings, queues, self._pending)
            await applier.prepare([command for delivery, command in commands if delivery.is_new(locked)])
            count = 0
            for message in edit.while_quick(batch):
                if message.delivery.is_new(locked):
                    if isinstance(message.content, Command) and not applier.can_apply(message.content.action):
                        break
                    handled.append((message, _apply(applier, edit, message)))
                count += 1
            await _conclude(edit, locked, handled)
        marks |= locked
        for result, number in Counter(result for _, result in handled).items():
            metrics.COMMANDS.labels(result).inc(number)
        return count

    async def _store_in_steps(self, decoded: Decoded) -> dict[Partition, Bookmark]:
        """Such a command may cover any number of jobs, so it takes as many transactions as it needs."""
        delivery, sender, command = decoded.delivery, decoded.sender, decoded.content
        assert isinstance(command, Command) and isinstance(command.action, Change)
        settings, queues = await self._directory.current()
        stepper, result = _stepper(command.action, sender, delivery), None
        while result is None:
            async with self._store.editing() as edit:
                marks = await lock_bookmarks(edit.transaction, [delivery.partition])
                if not delivery.is_new(marks):
                    return marks
                try:
                    result = await stepper(
                        Step(edit, settings, queues, sender, delivery.source, command.request_id)
                    )
                except InvalidInput as error:
                    result = _refuse(edit, delivery, rejection_of(error, command))
                await _conclude(edit, marks, [(decoded, result)] if result else [])
        metrics.COMMANDS.labels(result).inc()
        return marks


def _apply(applier: Applier, edit: Edit, message: Decoded) -> str:
    content = message.content
    if content is None:
        return "repeat"
    if isinstance(content, Deed):
        return "accepted"
    if isinstance(content, Rejection):
        return _refuse(edit, message.delivery, content)
    try:
        return applier.apply(content, message.sender, message.delivery)
    except InvalidInput as error:
        return _refuse(edit, message.delivery, rejection_of(error, content))


def _refuse(edit: Edit, delivery: Delivery, why: Rejection) -> str:
    payload = delivery.record.value
    edit.refused.append((delivery.source, payload and payload[:_PAYLOAD_BYTES], why))
    return "rejected"


async def _conclude(
    edit: Edit, marks: dict[Partition, Bookmark], handled: Sequence[tuple[Decoded, str]]
) -> None:
    """`handled` has each message with its result."""
    await store_entries(
        edit.transaction, [entry for each in handled for entry in audited(*each, edit.at.now)]
    )
    last = {message.delivery.partition: message.delivery for message, _ in handled}
    moved = {
        key: Bookmark(one.incarnation, one.record.offset + 1, digest(one.record)) for key, one in last.items()
    }
    digests: defaultdict[Partition, list[bytes]] = defaultdict(list)
    for message, _ in handled:
        digests[message.delivery.partition].append(digest(message.delivery.record))
    await move_bookmarks(edit.transaction, moved, {key: b"".join(each) for key, each in digests.items()})
    marks |= moved


def _may_join_a_batch(decoded: Decoded) -> bool:
    return not isinstance(decoded.content, Command) or is_simple(decoded.content.action)


def _stepper(action: Change, sender: Sender, delivery: Delivery) -> Stepper:
    if isinstance(action, AddWindow | RemoveWindow):
        return partial(change_window, action)
    if isinstance(action, Cancel) and not action.key.name:
        return Sweep(action, sender.caller, delivery.sent_by_ms)
    return NamedChange(action)
