"""The clusters that observers have reported on, and the jobs in those that have gone silent."""

from collections.abc import Collection
from typing import NamedTuple

from phalanx.adapters.postgres.database import Database, Transaction
from phalanx.adapters.postgres.epochs import fence, observer_of
from phalanx.model.clusters import ClusterState

BATCH = 500


class ClusterRow(NamedTuple):
    state: ClusterState
    answers: bool
    """Whether some live worker gets answers from its API server."""


async def read_clusters(database: Database) -> dict[str, ClusterRow]:
    rows = await database.rows(
        """SELECT name, state, EXISTS (
               SELECT FROM workers w WHERE w.clusters ? name AND last_seen > now() - interval '10 seconds')
           FROM clusters"""
    )
    return {name: ClusterRow(ClusterState(state), answers) for name, state, answers in rows}


async def set_state(transaction: Transaction, name: str, state: ClusterState) -> None:
    await transaction.run(
        """INSERT INTO clusters (name, state) VALUES ($1, $2)
           ON CONFLICT (name) DO UPDATE SET state = $2, since = now() WHERE clusters.state <> $2""",
        *(name, state),
    )
    if state is ClusterState.REMOVED:
        # An observer that still runs then starts afresh, and writes these again.
        await fence(transaction, observer_of(name))
        for table in ("nodes", "disruption_budgets", "cluster_queues", "strays"):
            await transaction.run(f"DELETE FROM {table} WHERE cluster = $1", name)


async def give_up_logs(database: Database, removed: Collection[str]) -> None:
    await database.rows(
        """UPDATE pod_logs SET state = 'lost', due_at = NULL
           WHERE due_at IS NOT NULL AND state <> 'pruned' AND cluster = ANY($1)""",
        list(removed),
    )


async def caught_in(database: Database, pool: str, cluster: str, *, is_removed: bool) -> list[int]:
    """Jobs with pods there that are not marked unknown, or may have no pod yet, or are to be written off."""
    rows = await database.rows(
        f"""SELECT j.id FROM pods p JOIN jobs j ON j.id = p.job_id
            WHERE p.finished_at IS NULL AND p.cluster = $2 AND j.pool = $1 GROUP BY j.id
            HAVING j.unknown_since IS NULL OR bool_and(p.uid IS NULL AND p.doubt_until IS NULL)
                   OR ($3 AND bool_or(p.stop IS NOT NULL)) LIMIT {BATCH}""",
        *(pool, cluster, is_removed),
    )
    return [job_id for (job_id,) in rows]


async def unknown_in(database: Database, pool: str, clusters: Collection[str]) -> list[int]:
    rows = await database.rows(
        f"""SELECT id FROM jobs WHERE unknown_since IS NOT NULL AND pool = $1 AND cluster = ANY($2)
            LIMIT {BATCH}""",
        *(pool, list(clusters)),
    )
    return [job_id for (job_id,) in rows]


async def due_to_fail_over(database: Database, pool: str, cluster: str, silent_seconds: float) -> list[int]:
    rows = await database.rows(
        """SELECT j.id FROM jobs j JOIN gangs g ON g.id = gang_id
           WHERE unknown_since IS NOT NULL AND finished_at IS NULL AND pool = $1 AND cluster = $2
             AND (g.spec->>'failover_seconds')::float8 <= $3""",
        *(pool, cluster, silent_seconds),
    )
    return [job_id for (job_id,) in rows]


async def other_names(
    transaction: Transaction, name: str, uid: str, pod_uids: Collection[str]
) -> dict[str, ClusterState]:
    """Those that this very cluster has too. One from before clusters had a UID is known by its pods."""
    await transaction.lock("clusters")
    rows = await transaction.rows(
        """SELECT name, state FROM clusters c WHERE name <> $1 AND CASE WHEN uid IS NOT NULL THEN uid = $2
               ELSE EXISTS (SELECT FROM pods p WHERE p.cluster = c.name AND p.uid = ANY($3)) END""",
        *(name, uid, list(pod_uids)),
    )
    return {other: ClusterState(state) for other, state in rows}


async def register(transaction: Transaction, name: str, uid: str) -> None:
    await transaction.run(
        "INSERT INTO clusters (name, uid) VALUES ($1, $2) ON CONFLICT (name) DO UPDATE SET uid = $2",
        name,
        uid,
    )


async def jobs_in(transaction: Transaction, cluster: str) -> list[int]:
    """The live ones that are tied to it."""
    return await transaction.column(
        """SELECT id FROM jobs j WHERE live AND cluster = $1 AND (origin <> '' OR done <> '[]'
               OR EXISTS (SELECT FROM pods WHERE job_id = j.id AND finished_at IS NULL))""",
        cluster,
    )


async def rename(transaction: Transaction, old: str, new: str) -> None:
    """For all but what `jobs_in` gives, of which schedulers must hear."""
    await transaction.run(
        """UPDATE jobs SET leftovers_in = leftovers_in - $1::text || to_jsonb($2::text)
           WHERE leftovers_in ? $1 AND id IN (SELECT job_id FROM pods WHERE cluster = $1)""",
        *(old, new),
    )
    await transaction.run("UPDATE jobs SET cluster = $2 WHERE cluster = $1 AND NOT live", old, new)
    for table in ("pods", "pod_logs"):
        await transaction.run(f"UPDATE {table} SET cluster = $2 WHERE cluster = $1", old, new)
    await transaction.run("DELETE FROM clusters WHERE name = $1", old)
