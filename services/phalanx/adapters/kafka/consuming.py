"""Membership of a consumer group: which partitions are ours, and their messages."""

import asyncio
import contextlib
from collections.abc import AsyncIterator, Collection, Iterable, Iterator, Mapping, Sequence
from typing import TypeVar

import structlog
from aiokafka import AIOKafkaConsumer, ConsumerRebalanceListener, TopicPartition
from aiokafka.coordinator.assignors.roundrobin import RoundRobinPartitionAssignor
from aiokafka.coordinator.assignors.sticky.sticky_assignor import StickyPartitionAssignor
from aiokafka.protocol.group import LeaveGroupRequest
from google.protobuf.message import DecodeError, Message
from msgspec import Struct

from phalanx.adapters.kafka.connection import CALLER_HEADER, calling_kafka, client_options, close_quietly
from phalanx.adapters.kafka.unpacking import KEPT_BYTES, unpack_as_streams
from phalanx.config.settings import KafkaSettings
from phalanx.model.errors import Unavailable

log = structlog.get_logger(__name__)

M = TypeVar("M", bound=Message)
Partition = tuple[str, int]
"""A topic and a partition number."""

_NO_PARTITION = "", 0
"""To aiokafka, asking for none means all."""
_POLL_BYTES = 16 * 2**20
_AT_ONCE = 8
"""A poll may pass its size by so many messages."""


class Record(Struct, frozen=True, gc=False):
    offset: int
    timestamp_ms: int
    value: bytes | None
    caller: bytes | None = None


def wake_ups(kind: type[M], records: Iterable[Record]) -> Iterator[M]:
    """A message that someone sent to one of our own topics by mistake is passed over."""
    for record in records:
        try:
            yield kind.FromString(record.value or b"")
        except DecodeError:
            log.warning("ignored a message that is not ours", offset=record.offset)


class Membership(ConsumerRebalanceListener):  # type: ignore[misc]
    """`assigned` may be out of date, as after a pause. Whoever needs certainty checks in Postgres."""

    def __init__(self, consumer: AIOKafkaConsumer) -> None:
        self._consumer = consumer
        self.assigned: frozenset[Partition] = frozenset()
        self.generation = 0
        """Counts assignments, so 0 means not yet joined. Each one resets the positions."""

    @property
    def member_id(self) -> str:
        """Kafka's name for this worker. It is empty, and then changes, when the group has dropped it."""
        return str(self._consumer._coordinator.member_id)

    async def expel(self, member_id: str) -> None:
        """Leaves the group in another's name. If this fails, that member's session still runs out."""
        coordinator = self._consumer._coordinator
        with contextlib.suppress(Unavailable):
            async with calling_kafka(2):
                await coordinator.ensure_coordinator_known()
                # Not on the group's own connection, where a join may be waiting for that very member.
                request = LeaveGroupRequest(coordinator.group_id, member_id)
                if not (await self._consumer._client.send(coordinator.coordinator_id, request)).error_code:
                    log.warning("expelled a worker that has died", member=member_id)

    def on_partitions_revoked(self, revoked: Iterable[TopicPartition]) -> None:
        """A rebalance revokes everything, and mostly gives it back, so only the assignment counts."""

    def on_partitions_assigned(self, assigned: Iterable[TopicPartition]) -> None:
        self.assigned = frozenset((topic, number) for topic, number in assigned)
        self.generation += 1

    async def poll(
        self,
        timeout_seconds: float,
        most: int = 2000,
        among: Collection[Partition] | None = None,
        kept_bytes: int | None = None,
    ) -> dict[Partition, list[Record]]:
        """Several tasks may poll at once, each `among` its own partitions. See `unpacking` for the last."""
        wanted = [] if among is None else [TopicPartition(*each) for each in among or [_NO_PARTITION]]
        found: dict[Partition, list[Record]] = {}
        size, wait_ms = 0, int(timeout_seconds * 1000)
        KEPT_BYTES.set(kept_bytes or KEPT_BYTES.get())
        # A rebalance holds this call up for as long as the slowest member takes.
        async with calling_kafka(timeout_seconds + 60):
            while most > 0 and size < _POLL_BYTES:
                batches = await self._consumer.getmany(*wanted, timeout_ms=wait_ms, max_records=_AT_ONCE)
                count = sum(map(len, batches.values()))
                for (topic, number), records in batches.items():
                    for each in records:
                        caller = dict(each.headers).get(CALLER_HEADER)
                        size += each.serialized_value_size + len(caller or b"")
                        record = Record(each.offset, each.timestamp, each.value, caller)
                        found.setdefault((topic, number), []).append(record)
                most, wait_ms = most - count if count == _AT_ONCE else 0, 0
        return found

    def seek(self, partition: Partition, offset: int) -> None:
        """An offset that the partition does not have leads to its first message."""
        if TopicPartition(*partition) in self._consumer.assignment():
            self._consumer.seek(TopicPartition(*partition), offset)

    async def end_offset(self, partition: Partition) -> int:
        async with calling_kafka():
            ends = await self._consumer.end_offsets([TopicPartition(*partition)])
        return int(ends[TopicPartition(*partition)])

    async def offsets_in(self, partitions: Collection[Partition]) -> dict[Partition, range]:
        """From the first that each partition still has to its end."""
        wanted = [TopicPartition(*partition) for partition in partitions]
        if not wanted:
            return {}
        async with calling_kafka():
            starts, ends = await asyncio.gather(
                self._consumer.beginning_offsets(wanted), self._consumer.end_offsets(wanted)
            )
        return {(each.topic, each.partition): range(starts[each], ends[each]) for each in wanted}

    async def committed(self, partitions: Collection[Partition]) -> dict[Partition, int]:
        async with calling_kafka():
            return {key: await self._consumer.committed(TopicPartition(*key)) or 0 for key in partitions}

    async def commit(self, next_offsets: Mapping[Partition, int]) -> None:
        """A failure is let pass: no service depends on these offsets to avoid loss or repeats."""
        ours = {TopicPartition(*key): offset for key, offset in next_offsets.items() if key in self.assigned}
        if ours:
            with contextlib.suppress(Unavailable):
                async with calling_kafka(2):
                    await self._consumer.commit(ours)

    def lag(self, next_offsets: Mapping[Partition, int]) -> int:
        return sum(
            max(0, (self._consumer.highwater(partition) or 0) - next_offsets[partition])
            for partition in self._consumer.assignment()
            if partition in next_offsets
        )


@contextlib.asynccontextmanager
async def joining(
    settings: KafkaSettings, group: str, topics: Sequence[str], *, sticky: bool = False
) -> AsyncIterator[Membership]:
    """`sticky` keeps partitions where they are when members come and go, and is quicker to take them up."""
    unpack_as_streams()
    session_ms = int(settings.session_timeout_seconds * 1000)
    # The sticky assignor keeps its memory in the class, so each membership needs a class of its own.
    assignor = type("Sticky", (StickyPartitionAssignor,), {}) if sticky else RoundRobinPartitionAssignor
    consumer = AIOKafkaConsumer(
        **client_options(settings),
        group_id=f"{settings.topic_prefix}.{group}",
        enable_auto_commit=False,
        auto_offset_reset="earliest",
        isolation_level="read_committed",
        session_timeout_ms=session_ms,
        # A member hears of a rebalance by its heartbeat, and other requests queue behind a fetch.
        heartbeat_interval_ms=250,
        fetch_max_wait_ms=200 if sticky else 500,
        request_timeout_ms=session_ms + 5000,
        metadata_max_age_ms=5000,
        partition_assignment_strategy=[assignor],
    )
    membership = Membership(consumer)
    consumer.subscribe(topics, listener=membership)
    try:
        async with calling_kafka(settings.session_timeout_seconds + 20):
            await consumer.start()
        yield membership
    finally:
        await close_quietly(consumer.stop())
