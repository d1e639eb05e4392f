"""A message as it came from Kafka, and what it says."""

import hashlib
from dataclasses import replace

from msgspec import Struct

from phalanx.adapters.kafka.consuming import Partition, Record
from phalanx.adapters.postgres.bookmarks import Bookmark
from phalanx.config.settings import Settings
from phalanx.contract.decoding import decode_command
from phalanx.contract.rejections import rejection_of
from phalanx.contract.senders import ANYONE, Deed, Sender, sender_of
from phalanx.model.errors import InvalidInput
from phalanx.model.jobs.commands import Command, Rejection, Source


class Delivery(Struct, frozen=True, gc=False):
    partition: Partition
    incarnation: int
    record: Record
    is_late: bool = False
    """It waited for an intake, so that later messages of other partitions may have been applied before it."""
    is_repeat: bool = False
    """It was handled in an earlier incarnation."""

    @property
    def source(self) -> Source:
        return Source(*self.partition, self.record.offset)

    @property
    def sent_by_ms(self) -> int | None:
        """If set, it must spare the jobs that came later.

        Senders' clocks differ, so they are compared only where the order of arrival says nothing.
        """
        return self.record.timestamp_ms if self.is_late and self.record.timestamp_ms > 0 else None

    def is_new(self, marks: dict[Partition, Bookmark]) -> bool:
        mark = marks[self.partition]
        return mark.incarnation == self.incarnation and self.record.offset >= mark.next_offset


class Decoded(Struct, frozen=True, gc=False):
    delivery: Delivery
    sender: Sender
    content: Command | Rejection | Deed | None
    """None for a repeat."""


def digest(record: Record) -> bytes:
    return hashlib.blake2b(b"%d %b" % (record.timestamp_ms, record.value or b""), digest_size=8).digest()


def decode(delivery: Delivery, settings: Settings) -> Decoded:
    if delivery.is_repeat:
        return Decoded(delivery, ANYONE, None)
    value = delivery.record.value
    try:
        sender = sender_of(delivery.partition[0], delivery.record.caller, settings)
    except InvalidInput as error:
        return Decoded(delivery, ANYONE, rejection_of(error, decode_command(value, settings.limits)))
    if (caller := sender.caller) is None:
        return Decoded(delivery, sender, decode_command(value, settings.limits))
    if caller.deed:
        return Decoded(delivery, sender, caller.deed)
    content = decode_command(value, settings.limits, caller.user)
    return Decoded(delivery, sender, replace(content, request_id=content.request_id or caller.request_id))
