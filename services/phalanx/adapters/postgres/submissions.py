"""What intake asks and stores, besides the jobs themselves."""

from collections.abc import Collection, Mapping, Sequence

from phalanx.adapters.postgres import tables
from phalanx.adapters.postgres.database import Transaction
from phalanx.adapters.postgres.mapping import Columns, to_json
from phalanx.model.jobs.arrays import NO_INDEX
from phalanx.model.jobs.commands import Cancel, JobKey, Rejection, Source, Submit

_TEMPLATES = Columns(tables.templates, ["job_id", "by_role", "framework", "document", "sent_ms"])
_REJECTIONS = Columns(
    tables.rejections,
    ["at", "topic", "partition", "offset", "payload", "request_id", "namespace", "name", "reason", "message"],
)
KEYS = "unnest($1::text[], $2::text[], $3::text[]) AS wanted(namespace, name, run_id)"
_SELECTED = """FROM jobs WHERE namespace = $1 AND origin = '' AND labels @> $2::text::jsonb
    AND $3 IN ('', owner) AND $4 IN ('', queue) AND (cardinality($5::text[]) = 0 OR queue = ANY($5))"""


def key_arrays(keys: Collection[JobKey]) -> tuple[list[str], ...]:
    return [key.namespace for key in keys], [key.name for key in keys], [key.run_id for key in keys]


async def find_jobs(transaction: Transaction, keys: Collection[JobKey]) -> list[int]:
    """The ids of the jobs and arrays from Kafka with these keys."""
    statement = f"""
        SELECT found.id FROM {KEYS}, LATERAL (
            SELECT id FROM jobs j WHERE (j.name, j.namespace, j.run_id, j.origin, j.array_index)
                = (wanted.name, wanted.namespace, wanted.run_id, '', {NO_INDEX}) LIMIT 1) AS found"""
    return await transaction.column(statement, *key_arrays(keys)) if keys else []


async def find_native_jobs(transaction: Transaction, keys: Collection[JobKey]) -> list[int]:
    """For each key, the id of the latest native job of that name, an unfinished one first."""
    statement = f"""
        SELECT found.id FROM {KEYS}, LATERAL (
            SELECT id FROM jobs j
            WHERE (j.name, j.namespace, j.run_id) = (wanted.name, wanted.namespace, wanted.run_id)
                AND origin > ''
            ORDER BY finished_at IS NOT NULL, id DESC LIMIT 1) AS found"""
    return await transaction.column(statement, *key_arrays(keys)) if keys else []


async def find_selected(
    transaction: Transaction,
    cancel: Cancel,
    queues: Sequence[str],
    sent_by_ms: int | None,
    after_id: int,
    most: int,
) -> list[int]:
    """Unfinished jobs from Kafka, and their arrays. Empty `queues` match any.

    With `sent_by_ms`, only those whose submits had been sent by then.
    """
    return await transaction.column(
        f"""SELECT id {_SELECTED} AND finished_at IS NULL AND id > $6 AND CASE $7 WHEN '' THEN true
                WHEN 'pending' THEN state = 'pending' OR tasks <> 'null'
                ELSE state <> 'pending' AND tasks = 'null' END
                AND ($9::bigint IS NULL OR $9 >= coalesce(
                    (SELECT sent_ms FROM templates WHERE job_id = coalesce(array_id, id)),
                    date_part('epoch', submitted_at) * 1000))
            ORDER BY id LIMIT $8""",
        *(*_selection(cancel, queues), after_id, cancel.state, most, sent_by_ms),
    )


async def has_selected(transaction: Transaction, cancel: Cancel, queues: Sequence[str]) -> bool:
    """In any state."""
    return bool(await transaction.value(f"SELECT EXISTS (SELECT {_SELECTED})", *_selection(cancel, queues)))


def _selection(cancel: Cancel, queues: Sequence[str]) -> tuple[object, ...]:
    return cancel.key.namespace, to_json(cancel.labels), cancel.user, cancel.queue, queues


async def count_pending(transaction: Transaction, queue: str) -> int:
    return int(await transaction.value("SELECT count(*) FROM waits WHERE queue = $1", queue))


async def store_submits(transaction: Transaction, submits: Mapping[int, tuple[Submit, int | None]]) -> None:
    """The parts of new jobs, by id, that their own rows do not hold."""
    await _TEMPLATES.insert(
        transaction,
        [
            (job_id, submit.templates, submit.framework, submit.document, sent_ms)
            for job_id, (submit, sent_ms) in submits.items()
        ],
    )


async def store_rejections(
    transaction: Transaction, refused: Sequence[tuple[Source, bytes | None, Rejection]], now: float
) -> None:
    rows = [
        (now, *source, payload, why.request_id, why.namespace, why.name, why.reason, why.message)
        for source, payload, why in refused
    ]
    await _REJECTIONS.insert(transaction, rows)
