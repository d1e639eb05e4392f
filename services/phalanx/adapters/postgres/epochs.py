"""Fencing. Kafka says who should be the only writer; the epoch makes sure that no earlier one still is."""

import asyncio
from dataclasses import dataclass

from phalanx.adapters.postgres.database import Database, Transaction
from phalanx.adapters.postgres.eras import ERA, EraOver
from phalanx.model.clusters import DEFAULT_CLUSTER
from phalanx.model.errors import Fenced
from phalanx.runtime.service import run_beside

_PATIENCE_SECONDS = 0.5


@dataclass(frozen=True, slots=True)
class Epoch:
    name: str
    number: int
    era: int


def observer_of(cluster: str) -> str:
    """The name of its observers' epoch."""
    return "observer" if cluster == DEFAULT_CLUSTER else f"observer/{cluster}"


async def fence(transaction: Transaction, name: str) -> None:
    """Whoever has the epoch must take over anew."""
    await transaction.run("UPDATE epochs SET epoch = epoch + 1 WHERE name = $1", name)


async def take_over(database: Database, name: str, ours: Epoch | None = None) -> Epoch:
    """When this returns, no transaction of an earlier epoch can commit. Load state only then.

    With `ours`, it shuts out our own unanswered commits, and raises `Fenced` rather than oust a successor.
    """
    async with database.transaction() as transaction:
        ((backend, era),) = await transaction.rows(f"SELECT pg_backend_pid(), {ERA}")
        if era is None:
            raise EraOver()
        bump = """INSERT INTO epochs (name, epoch) VALUES ($1, $2::bigint + 1)
                  ON CONFLICT (name) DO UPDATE SET epoch = greatest(epochs.epoch + 1, excluded.epoch)"""
        await run_beside(transaction.run(bump, name, era), [_end_blockers(database, backend)])
        number = await transaction.value("SELECT epoch FROM epochs WHERE name = $1", name)
        if ours is not None and number != ours.number + 1:
            raise Fenced(name)
        return Epoch(name, number, era)


async def require_epoch(transaction: Transaction, epoch: Epoch) -> float:
    """Keeps a takeover out until the transaction ends. Returns the database's time.

    An epoch ends with its era, since its holder may remember what the database has lost.
    """
    now: float | None = await transaction.value(
        f"""SELECT date_part('epoch', clock_timestamp()) FROM epochs
            WHERE name = $1 AND epoch = $2 AND {ERA} = $3 FOR SHARE""",
        epoch.name,
        epoch.number,
        epoch.era,
    )
    if now is None:
        raise Fenced(epoch.name)
    return now


async def _end_blockers(database: Database, backend: int) -> None:
    while True:
        await asyncio.sleep(_PATIENCE_SECONDS)
        await database.rows("SELECT pg_terminate_backend(unnest(pg_blocking_pids($1)))", backend)
