"""How far intake has come in each partition. A bookmark moves in the transaction that stores the commands."""

from collections.abc import Collection, Mapping
from dataclasses import dataclass

from phalanx.adapters.postgres import tables
from phalanx.adapters.postgres.database import Transaction
from phalanx.adapters.postgres.mapping import Columns

Partition = tuple[str, int]

_COLUMNS = Columns(tables.bookmarks, list(tables.bookmarks.c.keys()))


@dataclass(frozen=True, slots=True)
class Bookmark:
    incarnation: int = 0
    """Rises when the topic is deleted and made again, so that its offsets start over."""
    next_offset: int = 0
    digest: bytes = b""
    """Of the message before `next_offset`. Another message there shows a new incarnation."""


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


async def move_bookmarks(transaction: Transaction, moved: Mapping[Partition, Bookmark]) -> None:
    rows = [
        (*partition, mark.incarnation, mark.next_offset, mark.digest) for partition, mark in moved.items()
    ]
    await _COLUMNS.update(transaction, rows)
