"""Pods of ours whose placements the database has lost, and the jobs that they belong to."""

from collections.abc import Collection
from typing import NamedTuple

from phalanx.adapters.postgres import tables
from phalanx.adapters.postgres.database import Transaction
from phalanx.adapters.postgres.mapping import Columns


class Stray(NamedTuple):
    uid: str
    namespace: str
    name: str
    node: str
    phase: str
    job: str
    job_id: int
    array_index: int


_STRAYS = Columns(tables.strays, ["cluster", *Stray._fields])


async def forgotten_placements(transaction: Transaction, era: int, pod_ids: Collection[int]) -> set[int]:
    """Those that this era did not make, and of which no earlier one has left word.

    Held room is no such word: it was given its pod in the part of history that is gone.
    """
    statement = """SELECT given FROM unnest($2::bigint[]) AS given
                   WHERE given NOT BETWEEN $1 AND (SELECT last_value FROM pods_id_seq)
                       AND NOT EXISTS (SELECT FROM pods WHERE id = given AND state <> 'held')
                       AND NOT EXISTS (SELECT FROM withdrawn_pods WHERE id = given)"""
    return set(await transaction.column(statement, era, list(pod_ids)))


async def write_strays(transaction: Transaction, cluster: str, strays: Collection[Stray]) -> None:
    await transaction.run("DELETE FROM strays WHERE cluster = $1", cluster)
    await _STRAYS.insert(transaction, [(cluster, *stray) for stray in strays])


async def jobs_with_strays(transaction: Transaction, job_ids: Collection[int]) -> list[int]:
    """A job that was lost and submitted again has a new id, so there the name must tell."""
    statement = """
        SELECT DISTINCT j.id FROM strays s JOIN jobs j
            ON (j.name, j.namespace, j.array_index, j.origin) = (s.job, s.namespace, s.array_index, '')
        WHERE j.id = ANY($1) AND (j.id = s.job_id OR NOT EXISTS (SELECT FROM jobs WHERE id = s.job_id))"""
    # There are hardly ever any, and Postgres plans the join anew at each call.
    if not (job_ids and await transaction.value("SELECT EXISTS (SELECT FROM strays)")):
        return []
    return await transaction.column(statement, list(job_ids))
