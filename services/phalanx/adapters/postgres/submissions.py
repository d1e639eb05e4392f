"""What intake asks and stores, besides the jobs themselves."""

from collections.abc import Collection, Mapping, Sequence

from phalanx.adapters.postgres import tables
from phalanx.adapters.postgres.database import Transaction
from phalanx.adapters.postgres.mapping import Columns, to_json
from phalanx.model.jobs.commands import JobKey, Rejection, Submit

_TEMPLATES = Columns(tables.templates, ["job_id", "by_role", "framework"])
_DEPENDENCIES = Columns(tables.dependencies, ["job_id", "name", "namespace", "run_id", "added_at"])
_REJECTIONS = Columns(
    tables.rejections,
    ["at", "topic", "partition", "offset", "payload", "request_id", "namespace", "name", "reason", "message"],
)
_KEYS = "unnest($1::text[], $2::text[], $3::text[]) AS wanted(namespace, name, run_id)"


def _key_arrays(keys: Collection[JobKey]) -> tuple[list[str], ...]:
    return [key.namespace for key in keys], [key.name for key in keys], [key.run_id for key in keys]


async def find_jobs(transaction: Transaction, keys: Collection[JobKey]) -> list[int]:
    """The ids of the jobs from Kafka with these keys."""
    statement = f"""
        SELECT found.id FROM {_KEYS}, LATERAL (
            SELECT id FROM jobs j WHERE (j.name, j.namespace, j.run_id, j.origin)
                = (wanted.name, wanted.namespace, wanted.run_id, '') LIMIT 1) AS found"""
    return await transaction.column(statement, *_key_arrays(keys)) if keys else []


async def find_native_jobs(transaction: Transaction, keys: Collection[JobKey]) -> list[int]:
    """For each key, the id of the latest native job of that name, an unfinished one first."""
    statement = f"""
        SELECT found.id FROM {_KEYS}, LATERAL (
            SELECT id FROM jobs j
            WHERE (j.name, j.namespace, j.run_id) = (wanted.name, wanted.namespace, wanted.run_id)
                AND origin <> ''
            ORDER BY finished_at IS NOT NULL, id DESC LIMIT 1) AS found"""
    return await transaction.column(statement, *_key_arrays(keys)) if keys else []


async def find_labelled(
    transaction: Transaction, key: JobKey, labels: Mapping[str, str], queues: Sequence[str], most: int
) -> list[int]:
    """Jobs from Kafka in the key's namespace, unfinished ones first. Empty `queues` and run id match any."""
    return await transaction.column(
        """SELECT id FROM jobs WHERE namespace = $1 AND origin = '' AND labels @> $2::text::jsonb
               AND $3 IN ('', run_id) AND (cardinality($4::text[]) = 0 OR queue = ANY($4))
           ORDER BY finished_at IS NOT NULL, id LIMIT $5""",
        *(key.namespace, to_json(labels), key.run_id, queues, most),
    )


async def count_pending(transaction: Transaction, queue: str) -> int:
    return int(await transaction.value("SELECT count(*) FROM waits WHERE queue = $1", queue))


async def store_submits(transaction: Transaction, submits: Mapping[int, Submit], now: float) -> None:
    """The parts of new jobs, by id, that their own rows do not hold."""
    await _TEMPLATES.insert(
        transaction, [(job_id, submit.templates, submit.framework) for job_id, submit in submits.items()]
    )
    await _DEPENDENCIES.insert(
        transaction,
        [
            (job_id, name, submit.key.namespace, submit.key.run_id, now)
            for job_id, submit in submits.items()
            for name in set(submit.depends_on)
        ],
    )


async def store_rejections(
    transaction: Transaction, refused: Sequence[tuple[str, int, int, bytes | None, Rejection]], now: float
) -> None:
    """Each is a message's topic, partition, offset and payload, and why it was refused."""
    rows = [
        (now, *source, why.request_id, why.namespace, why.name, why.reason, why.message)
        for *source, why in refused
    ]
    await _REJECTIONS.insert(transaction, rows)


async def dependencies_from(
    transaction: Transaction, keys: Collection[JobKey]
) -> dict[JobKey, tuple[str, ...]]:
    """What these jobs still wait for, and what those wait for, to the end. Locks out other such readers."""
    await transaction.lock("dependencies")
    rows = await transaction.rows(
        f"""WITH RECURSIVE reached(namespace, name, run_id) AS (
                SELECT * FROM {_KEYS} UNION
                SELECT j.namespace, jsonb_array_elements_text(j.waiting_for), j.run_id
                FROM reached JOIN jobs j USING (namespace, name, run_id) WHERE j.finished_at IS NULL)
            SELECT namespace, name, run_id, ARRAY(SELECT jsonb_array_elements_text(j.waiting_for))
            FROM reached JOIN jobs j USING (namespace, name, run_id)
            WHERE j.finished_at IS NULL AND j.origin = ''""",
        *_key_arrays(keys),
    )
    return {JobKey(namespace, name, run_id): tuple(names) for namespace, name, run_id, names in rows}


async def take_decided_dependencies(
    transaction: Transaction, within_seconds: float | None, most: int
) -> list[tuple[int, str, str]]:
    """Removes dependencies on jobs that have ended. Returns the dependent's id, their name and their state.

    `within_seconds` looks only at dependencies that were added, and jobs that ended, so lately.
    """
    ended = """SELECT d.job_id, d.name, j.state
               FROM dependencies d JOIN jobs j USING (namespace, name, run_id)
               WHERE j.finished_at IS NOT NULL AND j.origin = ''"""
    if within_seconds is not None:
        since = f"now() - interval '{float(within_seconds)} seconds'"
        ended = f"{ended} AND j.finished_at > {since} UNION {ended} AND d.added_at > {since}"
    if not await transaction.value("SELECT EXISTS (SELECT FROM dependencies)"):
        return []
    await transaction.lock("dependencies")
    rows = await transaction.rows(
        f"""DELETE FROM dependencies USING ({ended} LIMIT $1) AS ended
            WHERE (dependencies.job_id, dependencies.name) = (ended.job_id, ended.name)
            RETURNING ended.job_id, ended.name, ended.state""",
        most,
    )
    return [(job_id, name, state) for job_id, name, state in rows]
