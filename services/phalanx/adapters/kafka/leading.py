"""Runs one task for each partition that the consumer group deals to this worker."""

import asyncio
import time
from collections.abc import Awaitable, Callable, Mapping, Sequence
from dataclasses import dataclass
from typing import Protocol

import structlog

from phalanx.adapters.kafka.consuming import Membership, Partition, Record, joining
from phalanx.adapters.kafka.topics import Topic
from phalanx.adapters.postgres.presence import watch_peers
from phalanx.model.errors import Fenced
from phalanx.runtime import metrics
from phalanx.runtime.service import Service, run_beside

log = structlog.get_logger(__name__)

_POLL_SECONDS = 0.25
_REJOIN_AFTER_SECONDS = 2.5
"""A fenced worker usually hears of its new assignment within a heartbeat or two."""


class Duty(Protocol):
    async def run(self) -> None:
        """Returns when the service stops, and raises `Fenced` when another worker has taken over."""

    def deliver(self, records: Sequence[Record]) -> None:
        """Gets every message that is produced after `run` began."""


@dataclass(slots=True)
class _Term:
    name: str
    duty: Duty
    task: asyncio.Task[None]
    fenced_at: float | None = None


class Leader:
    def __init__(
        self,
        service: Service,
        topic: Topic,
        duties: Callable[[], Awaitable[Mapping[int, str]]],
        take_up: Callable[[str], Duty],
    ) -> None:
        """`duties` gives the name of the duty that each partition stands for."""
        self._service = service
        self._topic = topic.named(service.settings.kafka)
        self._duties = duties
        self._take_up = take_up
        self._terms: dict[Partition, _Term] = {}
        self._next_offsets: dict[Partition, int] = {}

    async def run(self) -> None:
        service = self._service
        while not service.stopping.is_set():
            service.wait_on("group", "joining the consumer group")
            try:
                async with (
                    joining(service.settings.kafka, service.group, [self._topic], sticky=True) as membership,
                    asyncio.TaskGroup() as group,
                ):
                    await run_beside(self._serve(membership, group), [self._expel_the_dead(membership)])
            finally:
                for partition in list(self._terms):
                    self._resign(partition)

    async def _expel_the_dead(self, membership: Membership) -> None:
        """Kafka alone would wait for a whole session. One that is expelled by mistake joins again."""
        service = self._service
        group = f"{service.group} of {self._topic}"
        await service.persist(
            lambda: watch_peers(service.settings, group, lambda: membership.member_id, membership.expel)
        )

    async def _serve(self, membership: Membership, group: asyncio.TaskGroup) -> None:
        generation = 0
        while not self._service.stopping.is_set():
            has_news = generation != membership.generation
            batches = {} if has_news else await membership.poll(_POLL_SECONDS)
            if generation != membership.generation:
                generation, batches = membership.generation, {}
                for partition, term in list(self._terms.items()):
                    membership.seek(partition, self._next_offsets[partition])
                    if term.task.done():
                        self._resign(partition)
            for partition, records in batches.items():
                if partition in self._terms:
                    self._terms[partition].duty.deliver(records)
                    self._next_offsets[partition] = records[-1].offset + 1
            metrics.CONSUMER_LAG.labels(self._service.name).set(membership.lag(self._next_offsets))
            await self._follow_assignment(membership, group)
            if generation and "group" in self._service.waiting:
                # New duties first say what they wait for, so that readiness shows no gap.
                await asyncio.sleep(0)
                self._service.wait_on("group", None)
            overdue = time.monotonic() - _REJOIN_AFTER_SECONDS
            if any(term.fenced_at and term.fenced_at < overdue for term in self._terms.values()):
                for partition in list(self._terms):
                    self._resign(partition)
                return

    async def _follow_assignment(self, membership: Membership, group: asyncio.TaskGroup) -> None:
        duties = {(self._topic, number): name for number, name in (await self._duties()).items()}
        wanted = duties.keys() & membership.assigned
        for partition in self._terms.keys() - wanted:
            self._resign(partition)
        for partition in wanted - self._terms.keys():
            self._next_offsets[partition] = await membership.end_offset(partition)
            membership.seek(partition, self._next_offsets[partition])
            name = duties[partition]
            duty = self._take_up(name)
            self._terms[partition] = _Term(name, duty, group.create_task(self._perform(partition, duty)))
            log.info("taking over", duty=name)

    async def _perform(self, partition: Partition, duty: Duty) -> None:
        try:
            await duty.run()
        except* Fenced:
            if (term := self._terms.get(partition)) is not None and term.duty is duty:
                term.fenced_at = time.monotonic()
                log.warning("fenced by a newer worker", duty=term.name)

    def _resign(self, partition: Partition) -> None:
        term = self._terms.pop(partition)
        del self._next_offsets[partition]
        term.task.cancel()
        log.info("handing over", duty=term.name)
