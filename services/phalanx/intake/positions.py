"""Keeps the bookmarks and the partitions in step, also when Kafka or Postgres has lost history."""

from collections.abc import Mapping, Sequence

import structlog

from phalanx.adapters.kafka.consuming import Membership, Partition, Record
from phalanx.adapters.postgres import bookmarks
from phalanx.adapters.postgres.bookmarks import Bookmark, Handled
from phalanx.adapters.postgres.store import Store
from phalanx.contract.rejections import Refusal
from phalanx.contract.senders import Lane
from phalanx.intake.deliveries import Delivery, digest
from phalanx.model.jobs.commands import Rejection, Source
from phalanx.runtime import metrics

log = structlog.get_logger(__name__)


class Positions:
    def __init__(self, store: Store, membership: Membership, lane: Lane) -> None:
        self.marks: dict[Partition, Bookmark] = {}
        self._store = store
        self._membership = membership
        self._lane = lane
        self._found: dict[Partition, range] = {}
        """The offsets that each partition had when we took it up."""
        self._handled: dict[Partition, Handled] = {}
        for server in ("postgres", "kafka"):
            metrics.HISTORY_LOST.labels(server)

    async def resume(self) -> None:
        membership, partitions = self._membership, set(filter(self._lane.has, self._membership.assigned))
        # Before the bookmarks, which another intake may still move. The offsets come after them.
        committed = await membership.committed(partitions)
        async with self._store.editing() as edit:
            await bookmarks.add_bookmarks(edit.transaction, partitions)
            self.marks = await bookmarks.lock_bookmarks(edit.transaction, partitions)
        self._found, self._handled = await membership.offsets_in(partitions), {}
        for partition, mark in list(self.marks.items()):
            found = self._found[partition]
            if found.stop < mark.next_offset:
                await self._start_over(partition)
                continue
            if mark.next_offset < committed[partition] <= found.stop:
                metrics.HISTORY_LOST.labels("postgres").inc()
                _warn("the database lacks commands that were stored; reading them again", partition)
            await self._report_expired(partition, found.start)
            await self._go_to_bookmark(partition)

    async def deliveries(self, partition: Partition, records: Sequence[Record]) -> list[Delivery]:
        """Those of the records that are past the bookmark."""
        if partition not in self.marks or not await self._continues(partition, records[0]):
            return []
        mark, handled = self.marks[partition], self._handled.get(partition)
        return [
            Delivery(
                partition,
                mark.incarnation,
                record,
                is_late=record.offset < self._found[partition].stop,
                is_repeat=handled is not None and handled.has(digest(record), record.timestamp_ms),
            )
            for record in records
            if record.offset >= mark.next_offset
        ]

    async def advance(self, marks: Mapping[Partition, Bookmark]) -> None:
        if all(key in self.marks and self.marks[key].incarnation == marks[key].incarnation for key in marks):
            self.marks |= marks
        else:
            await self.resume()

    async def prune_receipts(self) -> None:
        for partition, found in (await self._membership.offsets_in(self.marks)).items():
            incarnation = self.marks[partition].incarnation
            await bookmarks.prune_receipts(self._store.database, partition, incarnation, found.start)

    async def _continues(self, partition: Partition, first: Record) -> bool:
        """Whether these records follow on from the bookmark. If not, go to where they will."""
        mark = self.marks[partition]
        last_offset = mark.next_offset - 1
        # A producer's transaction ends in a marker, which takes one offset.
        if last_offset < first.offset <= mark.next_offset + 1:
            return True
        if first.offset == last_offset and digest(first) == mark.digest:
            return True
        found = (await self._membership.offsets_in([partition]))[partition]
        if first.offset > last_offset:
            await self._report_expired(partition, min(found.start, first.offset))
            return True
        if first.offset < last_offset < found.stop:
            self._membership.seek(partition, last_offset)
        else:
            await self._start_over(partition)
        return False

    async def _start_over(self, partition: Partition) -> None:
        _warn("the partition became shorter or was made anew; reading it from its start", partition)
        metrics.HISTORY_LOST.labels("kafka").inc()
        self._found |= await self._membership.offsets_in([partition])
        incarnation = self.marks[partition].incarnation
        async with self._store.editing() as edit:
            marks = await bookmarks.lock_bookmarks(edit.transaction, [partition])
            if marks[partition].incarnation == incarnation:
                marks = {partition: Bookmark(incarnation + 1, self._found[partition].start)}
                await bookmarks.move_bookmarks(edit.transaction, marks, {})
        self.marks |= marks
        await self._go_to_bookmark(partition)

    async def _report_expired(self, partition: Partition, first_offset: int) -> None:
        """Moves the bookmark past what Kafka no longer has, so that it is reported once."""
        mark = self.marks[partition]
        if first_offset <= mark.next_offset:
            return
        async with self._store.editing() as edit:
            stored = (await bookmarks.lock_bookmarks(edit.transaction, [partition]))[partition]
            if stored.incarnation != mark.incarnation or first_offset <= stored.next_offset:
                return
            message = (
                f"Kafka removed offsets {stored.next_offset} to {first_offset - 1} before they were read"
            )
            edit.refused.append(
                (Source(*partition, stored.next_offset), None, Rejection(Refusal.EXPIRED, message))
            )
            moved = {partition: Bookmark(mark.incarnation, first_offset)}
            await bookmarks.move_bookmarks(edit.transaction, moved, {})
        self.marks |= moved
        metrics.EXPIRED.inc(first_offset - stored.next_offset)
        _warn(message, partition)

    async def _go_to_bookmark(self, partition: Partition) -> None:
        """Start one message early, so that the first one read shows whether the topic is still the same."""
        mark = self.marks[partition]
        if mark.incarnation:
            self._handled[partition] = await bookmarks.read_handled(
                self._store.database, partition, mark.incarnation
            )
        self._membership.seek(partition, max(mark.next_offset - 1, 0))


def _warn(what: str, partition: Partition) -> None:
    log.warning(what, topic=partition[0], partition=partition[1])
