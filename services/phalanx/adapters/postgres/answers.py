"""Where a scheduler writes why jobs wait and what queues use. None of it locks a job."""

from collections.abc import Mapping, Sequence
from decimal import Decimal
from typing import NamedTuple

from phalanx.adapters.postgres import tables
from phalanx.adapters.postgres.database import Row, Transaction
from phalanx.adapters.postgres.mapping import Columns
from phalanx.model.pods.quantities import is_bytes
from phalanx.model.pods.resources import CPU, Amount


class WaitRow(NamedTuple):
    position: int | None = None
    reason: str | None = None
    message: str | None = None
    promised_start: float | None = None
    estimated_start: float | None = None


_TERMS = ("user_max", "user_max_running_jobs", "budget_hours", "budget_hours_left", "budget_renews_at")
_PRICES = Columns(tables.prices, ["resource", "of_a_second"])
_WAITS = Columns(tables.waits, ["job_id", *WaitRow._fields])
_BUCKETS = Columns(tables.bucket_waits, tables.bucket_waits.c.keys())
_SURPLUS = Columns(tables.surplus_waits, tables.surplus_waits.c.keys())
_QUEUES = Columns(
    tables.queue_resources,
    ["pool", "name", "resource", "parent", "weight", "share", "min", "max", "used", "pending", *_TERMS],
)

Keyed = Mapping[tuple[object, ...], tuple[object, ...]]


async def write_waits(transaction: Transaction, rows: Mapping[int, WaitRow]) -> set[int]:
    """Returns the jobs that it wrote. It passes over any whose row is gone or being changed."""
    if not rows:
        return set()
    free = await transaction.column(
        "SELECT job_id FROM waits WHERE job_id = ANY($1) FOR UPDATE SKIP LOCKED", list(rows)
    )
    await _WAITS.update(transaction, [(job_id, *rows[job_id]) for job_id in free])
    return set(free)


async def read_front(transaction: Transaction, queues: Sequence[str], front: int) -> list[int]:
    return await transaction.column(
        "SELECT job_id FROM waits WHERE queue = ANY($1) AND position <= $2", queues, front
    )


async def renumber_tail(transaction: Transaction, queue: str, front: int, most: int) -> int:
    """Corrects the positions behind the front that are missing or off by over 2%. Returns how many."""
    changed = await transaction.column(
        """WITH ranked AS (
               SELECT job_id, position,
                      row_number() OVER (
                          ORDER BY priority DESC, coalesce(queued_at, submitted_at), id) AS place
               FROM waits JOIN jobs ON id = job_id WHERE waits.queue = $1),
           wrong AS (
               SELECT job_id, place FROM ranked
               WHERE place > $2 AND (position IS NULL OR position > $2 AND abs(position - place) > place / 50)
               LIMIT $3),
           free AS (SELECT job_id, place FROM waits JOIN wrong USING (job_id) FOR UPDATE OF waits SKIP LOCKED)
           UPDATE waits SET position = place FROM free WHERE waits.job_id = free.job_id RETURNING 1""",
        *(queue, front, most),
    )
    return len(changed)


async def write_buckets(transaction: Transaction, pool: str, old: Keyed | None, new: Keyed) -> None:
    """By queue and gang id: the reason and the message."""
    await _replace(transaction, _BUCKETS, pool, old, new)


async def write_surplus(transaction: Transaction, pool: str, old: Keyed | None, new: Keyed) -> None:
    """By job id: the reason and the message."""
    await _replace(transaction, _SURPLUS, pool, old, new)


async def write_queues(transaction: Transaction, pool: str, old: Keyed | None, new: Keyed) -> None:
    """By queue and resource: parent, weight, share, min, max, used, pending, and then `_TERMS`."""
    await _replace(transaction, _QUEUES, pool, old, new)


async def write_prices(transaction: Transaction, prices: Mapping[str, float]) -> None:
    """The config's are for an hour of a core, a device or a GiB."""
    await transaction.lock("prices")
    await transaction.run("DELETE FROM prices")
    rows = [(name, price / 3600 / (2**30 if is_bytes(name) else 1)) for name, price in prices.items()]
    await _PRICES.insert(transaction, rows)


def exact_units(resource: str, amount: Amount | None) -> Decimal | None:
    if amount is None:
        return None
    return Decimal(amount) / 1000 if resource == CPU else Decimal(str(amount))


async def forget_pools_but(transaction: Transaction, pools: Sequence[str]) -> None:
    for table in (tables.queue_resources, tables.bucket_waits, tables.surplus_waits):
        await transaction.run(f"DELETE FROM {table.name} WHERE pool <> ALL($1)", pools)


async def read_memory(transaction: Transaction, pool: str) -> str | None:
    memory: str | None = await transaction.value("SELECT memory::text FROM pools WHERE name = $1", pool)
    return memory


async def write_memory(transaction: Transaction, pool: str, memory: str) -> None:
    await transaction.run("UPDATE pools SET memory = $2::text::json WHERE name = $1", pool, memory)


async def _replace(
    transaction: Transaction, columns: Columns, pool: str, old: Keyed | None, new: Keyed
) -> None:
    """Make the pool's rows equal `new`. `old` is what they are now, or None if that is unknown."""
    if old is None:
        await transaction.run(f"DELETE FROM {columns.table.name} WHERE pool = $1", pool)
        old = {}
    await columns.delete(transaction, [(pool, *key) for key in old.keys() - new.keys()])
    rows: list[Row] = [(pool, *key, *value) for key, value in new.items() if old.get(key) != value]
    await columns.upsert(transaction, rows)
