"""How far intake has come in each partition, and which messages it has had.

A bookmark moves in the transaction that stores the commands. That also leaves a *receipt*, with a digest of
each message, by which they are known again if the partition's offsets ever lose their meaning.
"""

from array import array
from bisect import bisect_left
from collections.abc import Collection, Mapping
from dataclasses import dataclass

from phalanx.adapters.postgres import tables
from phalanx.adapters.postgres.database import Database, Transaction
from phalanx.adapters.postgres.mapping import Columns

Partition = tuple[str, int]

_PLACE = ["topic", "partition", "incarnation", "next_offset"]
_COLUMNS = Columns(tables.bookmarks, [*_PLACE, "digest"])
_RECEIPTS = Columns(tables.receipts, [*_PLACE, "digests"])
_OURS = "topic = $1 AND partition = $2"
_OLD = "at < now() - interval '7 days'"


@dataclass(frozen=True, slots=True)
class Bookmark:
    incarnation: int = 0
    """Rises when the partition has become shorter or was made anew, so that its offsets come again."""
    next_offset: int = 0
    digest: bytes = b""
    """Of the message before `next_offset`. Another message there shows a new incarnation."""


class Handled:
    """The messages of a partition's earlier incarnations, at eight bytes each."""

    def __init__(self, digests: bytes, receipts_since_ms: int | None) -> None:
        self._digests = array("Q", sorted(array("Q", digests)))
        self._receipts_since_ms = receipts_since_ms or 0

    def has(self, digest: bytes, timestamp_ms: int) -> bool:
        """For a message from before there were receipts, its time must tell."""
        (wanted,) = array("Q", digest)
        place = bisect_left(self._digests, wanted)
        return wanted in self._digests[place : place + 1] or 0 < timestamp_ms < self._receipts_since_ms


async def add_bookmarks(transaction: Transaction, partitions: Collection[Partition]) -> None:
    rows = [(*partition, 0, 0, b"") for partition in sorted(partitions)]
    await _COLUMNS.insert(transaction, rows, "ON CONFLICT DO NOTHING")


async def lock_bookmarks(
    transaction: Transaction, partitions: Collection[Partition]
) -> dict[Partition, Bookmark]:
    rows = await transaction.rows(
        f"""SELECT {_COLUMNS.selected} FROM bookmarks
            WHERE (topic, partition) IN (SELECT * FROM unnest($1::text[], $2::int[]))
            ORDER BY topic, partition FOR UPDATE""",
        [topic for topic, _ in partitions],
        [number for _, number in partitions],
    )
    return {(row[0], row[1]): Bookmark(*row[2:]) for row in rows}


async def move_bookmarks(
    transaction: Transaction, moved: Mapping[Partition, Bookmark], digests: Mapping[Partition, bytes]
) -> None:
    """`digests` has those of the messages that each has moved past, in order. The last is the bookmark's."""
    if not moved:
        return
    receipts, values = _RECEIPTS.insertion(
        [(*key, mark.incarnation, mark.next_offset, digests.get(key, b"")) for key, mark in moved.items()]
    )
    await transaction.run(
        f"""WITH given AS ({receipts} RETURNING *)
            UPDATE bookmarks b SET incarnation = given.incarnation, next_offset = given.next_offset,
                                   digest = substring(digests FROM length(digests) - 7)
            FROM given WHERE (b.topic, b.partition) = (given.topic, given.partition)""",
        *values,
    )


async def read_handled(database: Database, partition: Partition, incarnation: int) -> Handled:
    ((digests, receipts_since_ms),) = await database.rows(
        f"""SELECT (SELECT string_agg(digests, '') FROM receipts WHERE {_OURS} AND incarnation < $3),
                   CASE WHEN receipts_since_incarnation < $3 THEN receipts_since_ms END
            FROM bookmarks WHERE {_OURS}""",
        *(*partition, incarnation),
    )
    return Handled(digests or b"", receipts_since_ms)


async def prune_receipts(
    database: Database, partition: Partition, incarnation: int, first_offset: int
) -> None:
    """One stays a week, and while Kafka has its messages. Earlier incarnations' go a week into this one."""
    await database.rows(
        f"""DELETE FROM receipts WHERE {_OURS} AND (incarnation, next_offset) <= ($3, $4) AND {_OLD}
                AND (SELECT {_OLD} FROM receipts WHERE {_OURS} AND incarnation = $3
                     ORDER BY next_offset LIMIT 1)""",
        *(*partition, incarnation, first_offset),
    )
