"""The record of who did what."""

from collections.abc import Mapping, Sequence
from typing import NamedTuple

from phalanx.adapters.postgres import tables
from phalanx.adapters.postgres.database import Transaction
from phalanx.adapters.postgres.mapping import Columns
from phalanx.model.jobs.commands import Source


class Entry(NamedTuple):
    at: float
    topic: str
    partition: int
    offset: int
    caller: str | None
    action: str
    namespace: str
    name: str
    run_id: str
    terms: Mapping[str, object]
    request_id: str
    result: str


_ENTRIES = Columns(tables.audit, Entry._fields)


async def store_entries(transaction: Transaction, entries: Sequence[Entry]) -> None:
    await _ENTRIES.insert(transaction, entries)


async def note_late_refusal(transaction: Transaction, source: Source) -> None:
    """For an update that intake passed on, and that the job's scheduler refused."""
    await transaction.run(
        """UPDATE audit SET result = 'rejected' WHERE id = (
               SELECT id FROM audit WHERE (topic, partition, "offset") = ($1, $2, $3)
               ORDER BY id DESC LIMIT 1)""",
        *source,
    )
