"""What is asked about the tasks of arrays."""

from collections.abc import Sequence
from typing import NamedTuple

from phalanx.adapters.postgres.database import Transaction
from phalanx.model.jobs.indexes import Indexes

_OPEN = "FROM jobs WHERE array_id = a.id AND finished_at IS NULL"
_FREE = f"{_OPEN} AND parked AND NOT held"
_IN_ORDER = "ORDER BY priority DESC, array_index"


class Census(NamedTuple):
    """Of an array's unfinished tasks."""

    running: int
    waiting: list[int]
    """The ids of those in line, in order."""
    parked: int
    """Those on hold aside. It stops counting at the bound."""
    ready: list[int]
    """The first parked ones that wait for nothing else."""
    has_any: bool


async def take_census(transaction: Transaction, array_ids: Sequence[int], bound: int) -> dict[int, Census]:
    rows = await transaction.rows(
        f"""SELECT a.id, (SELECT count(*) {_OPEN} AND NOT parked AND state <> 'pending'),
                   ARRAY(SELECT id {_OPEN} AND NOT parked AND state = 'pending' {_IN_ORDER}),
                   (SELECT count(*) FROM (SELECT {_FREE} {_IN_ORDER} LIMIT $2) AS few),
                   ARRAY(SELECT id {_FREE} AND waiting_for = '[]' {_IN_ORDER} LIMIT $2),
                   (SELECT id {_OPEN} ORDER BY parked, priority DESC, array_index LIMIT 1) IS NOT NULL
            FROM unnest($1::bigint[]) AS a(id)""",
        array_ids,
        bound,
    )
    return {array_id: Census(*counts) for array_id, *counts in rows}


async def count_by_state(transaction: Transaction, array_id: int) -> dict[str, int]:
    rows = await transaction.rows("SELECT state, count(*) FROM jobs WHERE array_id = $1 GROUP BY 1", array_id)
    return {state: count for state, count in rows}


async def find_tasks(
    transaction: Transaction, array_id: int, indexes: Indexes, states: Sequence[str], after_id: int, most: int
) -> list[int]:
    return await transaction.column(
        """SELECT id FROM jobs WHERE array_id = $1 AND id > $2 AND state = ANY($3) AND EXISTS (
               SELECT FROM unnest($4::int[], $5::int[], $6::bigint[]) AS span(first, last, step)
               WHERE array_index BETWEEN first AND last AND mod(array_index - first, step) = 0)
           ORDER BY id LIMIT $7""",
        *(array_id, after_id, states, *map(list, zip(*indexes, strict=True)), most),
    )
