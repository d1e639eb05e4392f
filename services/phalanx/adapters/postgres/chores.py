"""What a binder asks, besides the jobs that it locks."""

from collections.abc import Collection, Sequence
from dataclasses import dataclass

from phalanx.adapters.postgres.database import Database, Transaction

_SERVED = "ARRAY(SELECT name FROM clusters WHERE state <> 'removed')"


@dataclass(frozen=True, slots=True)
class Leftovers:
    """What a finished job still has in the cluster."""

    job_id: int
    namespace: str
    name: str
    has_service: bool
    pod_names: Sequence[str]
    pod_uids: Sequence[str]


async def due_jobs(database: Database, cluster: str, most: int) -> list[int]:
    """A job that rests may be in no cluster, so any binder ends its rest."""
    rows = await database.rows(
        """SELECT id FROM jobs WHERE due_at <= now() AND (cluster = $1 OR not_before <= now())
           ORDER BY due_at LIMIT $2""",
        *(cluster, most),
    )
    return [job_id for (job_id,) in rows]


async def holders(transaction: Transaction, job_ids: Collection[int]) -> dict[int, bool]:
    """Which of these jobs still have room held for them, and whether their pods have been vetted."""
    if not job_ids:
        return {}
    statement = "SELECT id, vetted FROM jobs WHERE id = ANY($1) AND hold_until IS NOT NULL"
    return {job_id: vetted for job_id, vetted in await transaction.rows(statement, list(job_ids))}


async def victims_of(transaction: Transaction, job_ids: Collection[int]) -> list[int]:
    """The jobs that have evictions pending for these."""
    statement = "SELECT DISTINCT job_id FROM pods WHERE finished_at IS NULL AND for_job_id = ANY($1)"
    return await transaction.column(statement, list(job_ids)) if job_ids else []


async def claim_leftovers(
    database: Database, cluster: str, most: int, archives_logs: bool
) -> list[Leftovers]:
    """They come up again in five minutes, unless `leftovers_removed` is called. Pods wait for the archive."""
    rows = await database.rows(
        f"""WITH claimed AS (
               UPDATE jobs SET cleanup_at = now() + interval '5 minutes' WHERE id IN (
                   SELECT id FROM jobs WHERE cleanup_at <= now() AND NOT live
                       AND (leftovers_in ? $3 OR NOT leftovers_in ?| {_SERVED})
                       AND NOT ($2 AND EXISTS (
                           SELECT FROM pod_logs WHERE job_id = jobs.id AND cluster = $3
                                                  AND due_at IS NOT NULL))
                   LIMIT $1 FOR NO KEY UPDATE SKIP LOCKED)
               RETURNING id, namespace, name, has_service)
           SELECT claimed.*, coalesce(names, '{{}}'), coalesce(uids, '{{}}') FROM claimed, LATERAL (
               SELECT array_agg(name) AS names, array_agg(uid) AS uids FROM pods
               WHERE job_id = claimed.id AND cluster = $3 AND uid IS NOT NULL
                 AND (state <> 'cancelled' OR stop = 'halt' OR NOT stop_sent)
           ) AS kept""",
        most,
        archives_logs,
        cluster,
    )
    return [Leftovers(*row) for row in rows]


async def leftovers_removed(database: Database, cluster: str, job_ids: Sequence[int]) -> None:
    await database.rows(
        f"""UPDATE jobs SET leftovers_in = leftovers_in - $2::text,
                           cleanup_at = CASE WHEN leftovers_in - $2::text ?| {_SERVED} THEN now() END
           WHERE id IN (SELECT id FROM jobs WHERE id = ANY($1) AND NOT live ORDER BY id FOR NO KEY UPDATE)""",
        *(job_ids, cluster),
    )
