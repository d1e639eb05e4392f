"""What a pool's scheduler asks about nodes and about other pools' jobs."""

from collections.abc import Collection, Sequence

from phalanx.adapters.postgres.database import Database, Transaction
from phalanx.adapters.postgres.gangs import Gangs
from phalanx.adapters.postgres.reading import read_jobs
from phalanx.model.clusters import cluster_of, name_of, node_key
from phalanx.model.life.records import JobRecord


async def hold_nodes(transaction: Transaction, pool: str, keys: Collection[str]) -> dict[str, str]:
    """The type of each of these nodes that is still in the pool. It stays there until the commit.

    The observer moves a node here before it does in Redis, so a pool that finds a new node in its
    inventory can already see every placement that the node's old pool will ever make on it.
    """
    if not keys:
        return {}
    rows = await transaction.rows(
        """SELECT cluster, name, node_type FROM nodes WHERE name = ANY($1) AND cluster = ANY($2)
           AND pool = $3 ORDER BY cluster, name FOR SHARE""",
        *(list(map(name_of, keys)), list(set(map(cluster_of, keys))), pool),
    )
    return {node_key(cluster, name): node_type for cluster, name, node_type in rows}


async def read_guests(transaction: Transaction, gangs: Gangs, pool: str) -> list[JobRecord]:
    """The jobs of other pools that have pods on this pool's nodes."""
    if not await transaction.value("SELECT EXISTS (SELECT FROM pools WHERE name <> $1)", pool):
        return []
    ending = """WHERE pool <> $1 AND id IN (
                    SELECT job_id FROM pods
                        JOIN nodes ON (nodes.name, nodes.cluster) = (pods.node, pods.cluster)
                    WHERE nodes.pool = $1 AND pods.finished_at IS NULL)"""
    return await read_jobs(transaction, gangs, ending, pool)


async def native_versions(database: Database, pool: str) -> dict[int, int]:
    rows = await database.rows("SELECT id, version FROM jobs WHERE live AND origin <> '' AND pool = $1", pool)
    return {job_id: version for job_id, version in rows}


async def find_strayed(transaction: Transaction, pool: str, queues: Sequence[str], most: int) -> list[int]:
    """Live jobs of these queues that are still filed under another pool."""
    others = await transaction.column("SELECT name FROM pools WHERE name <> $1", pool)
    statement = "SELECT id FROM jobs WHERE live AND pool = ANY($1) AND queue = ANY($2) LIMIT $3"
    return await transaction.column(statement, others, queues, most) if others else []


async def read_usage(
    database: Database, queues: Sequence[str], resources: Collection[str], since: float
) -> list[tuple[float, str, str, int]]:
    """Each day's start, a queue, a resource, and its amounts times seconds."""
    columns = "SELECT day, queue, resource, resource_seconds"
    rows = await database.rows(
        f"""SELECT date_part('epoch', day::timestamp), queue, resource,
                   sum(resource_seconds) * CASE resource WHEN 'cpu' THEN 1000 ELSE 1 END
            FROM ({columns} FROM usage_deltas
                  UNION ALL {columns} FROM pod_usage WHERE finished_at IS NULL) AS used
            WHERE queue = ANY($1) AND resource = ANY($2)
              AND day >= (to_timestamp($3) AT TIME ZONE 'UTC')::date
            GROUP BY 1, 2, 3""",
        *(queues, list(resources), since),
    )
    return [(day, queue, resource, amount) for day, queue, resource, amount in rows]


async def read_run_times(database: Database, pool: str, most: int) -> list[tuple[str, str, float]]:
    """The namespace, the user and the seconds of the jobs that ended last, the latest first."""
    rows = await database.rows(
        """SELECT namespace, owner, date_part('epoch', finished_at - started_at) FROM jobs
           WHERE finished_at IS NOT NULL AND started_at IS NOT NULL AND pool = $1 AND tasks = 'null'
           ORDER BY finished_at DESC LIMIT $2""",
        *(pool, most),
    )
    return [(namespace, owner, seconds) for namespace, owner, seconds in rows]
