"""The webhooks' part of the outbox. Only a job's oldest notification to a webhook is ever handed out."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass

from phalanx.adapters.postgres.database import Database

_FREE = "coalesce(busy_until <= now(), true)"
# Written so that Postgres expects many rows to pass, and walks the index even when its statistics are old.
_CLAIM = f"""
    UPDATE notifications SET tries = tries + 1, busy_until = now() + make_interval(secs => $3)
    WHERE ctid = ANY(ARRAY(
        SELECT place FROM unnest($1::text[], $2::int[]) AS wanted(name, most), LATERAL (
            SELECT ctid AS place FROM notifications n WHERE webhook = name AND due_at <= now() AND {_FREE}
                AND (SELECT min(seq) = n.seq FROM notifications
                     WHERE webhook = n.webhook AND job_id = n.job_id)
            ORDER BY due_at LIMIT most FOR UPDATE SKIP LOCKED) AS due))
    RETURNING webhook, job_id, seq, tries, body"""
_REMOVE = """
    DELETE FROM notifications
    WHERE (webhook, job_id, seq) IN (SELECT * FROM unnest($1::text[], $2::bigint[], $3::bigint[]))"""
# The job's later ones move too, so that no claim has to look past them. A late answer changes nothing.
_POSTPONE = """
    UPDATE notifications n SET due_at = now() + make_interval(secs => seconds), busy_until = NULL
    FROM unnest($1::text[], $2::bigint[], $3::bigint[], $4::int[], $5::float8[])
         AS failed(webhook, job_id, seq, tries, seconds)
         JOIN notifications USING (webhook, job_id, seq, tries)
    WHERE (n.webhook, n.job_id) = (failed.webhook, failed.job_id)"""
_GIVE_UP = f"""
    DELETE FROM notifications WHERE ctid = ANY(ARRAY(
        SELECT ctid FROM notifications WHERE at < now() - make_interval(secs => $1) AND {_FREE}
        ORDER BY at LIMIT 1000 FOR UPDATE SKIP LOCKED))
    RETURNING webhook, job_id, seq, tries"""


@dataclass(frozen=True, slots=True)
class Notification:
    webhook: str
    job_id: int
    seq: int
    tries: int
    body: bytes = b""


async def claim(database: Database, most: Mapping[str, int], seconds: float) -> list[Notification]:
    """`most` is by webhook. They come up again after `seconds`, unless they are removed or postponed."""
    rows = await database.rows(_CLAIM, list(most), list(most.values()), seconds) if most else ()
    return [Notification(*row) for row in rows]


async def remove(database: Database, done: Sequence[Notification]) -> None:
    if done:
        await database.rows(_REMOVE, *_keys(done))


async def postpone(database: Database, seconds: Mapping[Notification, float]) -> None:
    if seconds:
        tries = [each.tries for each in seconds]
        await database.rows(_POSTPONE, *_keys(list(seconds)), tries, list(seconds.values()))


async def give_up(database: Database, age_seconds: float) -> list[Notification]:
    """Removes some that are older, and returns them without their bodies."""
    return [Notification(*row) for row in await database.rows(_GIVE_UP, age_seconds)]


def _keys(some: Sequence[Notification]) -> tuple[list[str], list[int], list[int]]:
    return [each.webhook for each in some], [each.job_id for each in some], [each.seq for each in some]
