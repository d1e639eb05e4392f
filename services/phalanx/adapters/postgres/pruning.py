"""Retention, one small batch per statement, so that no lock is held for long. The outbox empties itself."""

from phalanx.adapters.postgres.database import Database
from phalanx.config.settings import Retention

BATCH = 500

_OLDER = "< now() - make_interval(secs => $1)"
_JOBS = f"""
    WITH old AS (
        SELECT id FROM jobs WHERE finished_at {_OLDER} AND NOT live AND cleanup_at IS NULL
            AND NOT EXISTS (SELECT FROM jobs task WHERE task.array_id = jobs.id)
            AND NOT EXISTS (SELECT FROM jobs whole WHERE whole.id = jobs.array_id
                                                     AND (whole.finished_at {_OLDER}) IS NOT TRUE)
        LIMIT {BATCH} FOR UPDATE SKIP LOCKED),
    their_pods AS (DELETE FROM pods WHERE job_id = ANY(ARRAY(TABLE old))),
    their_logs AS (
        UPDATE pod_logs SET state = 'pruned', due_at = now(), tries = 0 WHERE job_id = ANY(ARRAY(TABLE old))),
    their_templates AS (DELETE FROM templates WHERE job_id = ANY(ARRAY(TABLE old)))
    DELETE FROM jobs WHERE id = ANY(ARRAY(TABLE old)) RETURNING 1"""
_BY_TIME = f"""
    DELETE FROM {{table}} WHERE id IN (
        SELECT id FROM {{table}} WHERE at {_OLDER} LIMIT {BATCH} FOR UPDATE SKIP LOCKED) RETURNING 1"""
_USAGE_KEY = "day, pool, queue, namespace, owner, node_type, resource"
_SUM_USAGE = f"""
    WITH taken AS (
        DELETE FROM usage_deltas WHERE id IN (
            SELECT id FROM usage_deltas WHERE NOT summed LIMIT {BATCH} FOR UPDATE SKIP LOCKED) RETURNING *),
    summed AS (
        INSERT INTO usage_deltas ({_USAGE_KEY}, resource_seconds, summed)
        SELECT {_USAGE_KEY}, sum(resource_seconds), true FROM taken
        GROUP BY {_USAGE_KEY} ORDER BY {_USAGE_KEY}
        ON CONFLICT ({_USAGE_KEY}) WHERE summed
        DO UPDATE SET resource_seconds = usage_deltas.resource_seconds + excluded.resource_seconds)
    SELECT 1 FROM taken"""


async def prune_batch(database: Database, retention: Retention) -> bool:
    """Returns whether there may be more to prune."""
    await database.rows("DELETE FROM workers WHERE last_seen < now() - interval '1 hour'")
    await database.rows(f"DELETE FROM windows WHERE ends_at {_OLDER}", retention.event_seconds)
    batches = [
        await database.rows(_JOBS, retention.job_seconds),
        await database.rows(_BY_TIME.format(table="events"), retention.event_seconds),
        await database.rows(_BY_TIME.format(table="withdrawn_pods"), retention.job_seconds),
        await database.rows(_BY_TIME.format(table="rejections"), retention.rejection_seconds),
        await database.rows(_BY_TIME.format(table="audit"), retention.audit_seconds),
        await database.rows(_SUM_USAGE),
    ]
    return any(len(batch) == BATCH for batch in batches)
