"""Messages that commit with the change that they announce, and wait there for a relay."""

from collections import defaultdict
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from operator import attrgetter

from msgspec import Struct

from phalanx.adapters.postgres import tables
from phalanx.adapters.postgres.database import Database, Row, Transaction
from phalanx.adapters.postgres.mapping import Columns
from phalanx.contract.notifications import notifications_of
from phalanx.model.life.records import Event, JobRecord
from phalanx.v1.internal_pb2 import JobsChanged, JobsToBind

EVENT_SHARDS = 4
WAKE_UP_SHARD = EVENT_SHARDS
"""Wake-ups have a shard of their own, so that a backlog of events delays no job."""
_JOBS_PER_MESSAGE = 10_000
_UNSYNCED = "set_config('synchronous_commit', 'off', true)"
"""A removal that is lost in a crash only sends the letters again, so it need not wait for the disk."""

_OUTBOX = Columns(tables.outbox, ["shard", "topic", "key", "value"])
_NOTIFICATIONS = Columns(tables.notifications, ["webhook", "job_id", "seq", "body"])
_EVENT_FIELDS = list(Event.__struct_fields__)
_EVENTS = Columns(tables.events, _EVENT_FIELDS)
_event_row = attrgetter(*_EVENT_FIELDS)

# The shard follows the key, and a job's row lock orders its inserts, so its events leave in order.
_PUBLISH = f"""
    INSERT INTO outbox (shard, topic, key, value)
    SELECT hashtext(name) & {EVENT_SHARDS - 1}, 'events', namespace || '/' || name, convert_to(
        (SELECT to_json(event) FROM (
            SELECT id, job_id AS "jobId", namespace, name, run_id AS "runId", seq, attempt, type, state,
                   reason, message, to_char(at, 'YYYY-MM-DD"T"HH24:MI:SS.US"Z"') AS at,
                   request_id AS "requestId", array_index AS "arrayIndex") AS event)::text, 'UTF8')
    FROM stored ORDER BY id"""

# By row address, because the statistics of a table that keeps emptying lead a join to a quadratic plan.
_TAKE = """
    WITH taken AS (
        DELETE FROM outbox WHERE ctid = ANY(ARRAY(
            SELECT place FROM unnest($1::int[]) AS ours(number),
            LATERAL (SELECT ctid AS place FROM outbox WHERE shard = number ORDER BY id LIMIT $2) AS oldest))
        RETURNING *)
    SELECT topic, key, value FROM taken ORDER BY id"""

_DISCARD = f"""
    WITH discarded AS (
        DELETE FROM outbox WHERE ctid = ANY(ARRAY(
            SELECT ctid FROM outbox WHERE shard = {WAKE_UP_SHARD} AND id = ANY($1) FOR UPDATE SKIP LOCKED)))
    SELECT {_UNSYNCED}"""


class Letter(Struct, frozen=True, gc=False):
    topic: str
    """Without its prefix."""
    key: str
    """For a scheduler, the name of its pool."""
    value: bytes


@dataclass(frozen=True, slots=True)
class Posted:
    wake_ups: Mapping[int, Letter]
    """By id. Their order is of no account, so their writer may send them without reading them back."""
    has_events: bool


async def post(
    transaction: Transaction,
    changed: Mapping[str, Mapping[int, int]],
    to_bind: Mapping[int, str],
    binder_partitions: int,
    events: Sequence[Event],
) -> Posted:
    """`changed` has versions by pool and job, and `to_bind` clusters by job."""
    rows: list[tuple[int, str, str, bytes]] = []
    for pool, versions in changed.items():
        pairs = list(versions.items())
        for first in range(0, len(pairs), _JOBS_PER_MESSAGE):
            message = JobsChanged(versions=dict(pairs[first : first + _JOBS_PER_MESSAGE]))
            rows.append((WAKE_UP_SHARD, "accepted", pool, message.SerializeToString()))
    by_key: defaultdict[tuple[int, str], list[int]] = defaultdict(list)
    for job_id, cluster in to_bind.items():
        by_key[job_id % binder_partitions, cluster].append(job_id)
    for (key, cluster), job_ids in by_key.items():
        wake_up = JobsToBind(job_ids=job_ids, cluster=cluster)
        rows.append((WAKE_UP_SHARD, "placements", str(key), wake_up.SerializeToString()))
    stored: Sequence[Row] = ()
    if rows:
        insertion, values = _OUTBOX.insertion(rows)
        stored = await transaction.rows(f"{insertion} RETURNING id, topic, key, value", *values)
    if events:
        insertion, values = _EVENTS.insertion([_event_row(event) for event in events])
        await transaction.run(f"WITH stored AS ({insertion} RETURNING *) {_PUBLISH}", *values)
    return Posted({number: Letter(*letter) for number, *letter in stored}, bool(events))


async def post_notifications(transaction: Transaction, jobs: Iterable[JobRecord]) -> None:
    """They have a table of their own, where a dead receiver's can wait for a day in nobody's way."""
    rows = [row for job in jobs if job.notify for row in notifications_of(job)]
    await _NOTIFICATIONS.insert(transaction, rows)


async def discard_wake_ups(database: Database, ids: Sequence[int]) -> None:
    """Kafka has these. One that another relay has taken meanwhile is left to it."""
    await database.rows(_DISCARD, ids)


async def await_standby(database: Database, reader: Transaction) -> None:
    """Returns once no failover can undo what `reader` has seen.

    A commit becomes visible before its synchronous standby has it, if its wait is cancelled or the server
    restarts. A later commit waits for both, and locking a row is the least that makes one.
    """
    await database.rows(
        "SELECT FROM installation WHERE current_setting('synchronous_standby_names') <> '' FOR KEY SHARE"
    )
    # This fails if that commit went to a new primary.
    await reader.run("SELECT 1")


async def take(
    transaction: Transaction, shards: Sequence[int], most_per_shard: int
) -> tuple[list[Letter], bool]:
    """The oldest letters of those shards that no other relay has, and whether another relay had any.

    They are deleted when the transaction commits, so commit only once Kafka has them.
    """
    rows = await transaction.rows(
        f"""SELECT number, pg_try_advisory_xact_lock(hashtext(current_schema() || 'outbox'), number),
                  {_UNSYNCED}
           FROM unnest($1::int[]) AS number
           WHERE (SELECT min(id) FROM outbox WHERE shard = number) IS NOT NULL""",
        shards,
    )
    ours = [number for number, locked, _ in rows if locked]
    letters = [Letter(*row) for row in await transaction.rows(_TAKE, ours, most_per_shard)] if ours else []
    return letters, len(ours) < len(rows)
