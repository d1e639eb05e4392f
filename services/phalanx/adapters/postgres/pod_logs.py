"""Which pods' logs are yet to be archived or removed. A row outlives its job until they are removed.

Only a job's own transactions wait for a row's lock. The archiver's statements skip what is locked.
"""

from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass
from enum import StrEnum

from phalanx.adapters.postgres.database import Database, Transaction

LEASE_SECONDS = 6


class LogState(StrEnum):
    LEAVING = "leaving"
    """The pod is being deleted, and its kubelet drops its logs as soon as it has stopped."""
    ENDED = "ended"
    PRUNED = "pruned"
    """Its job is gone, and its logs are to follow."""
    ARCHIVED = "archived"
    LOST = "lost"
    EMPTY = "empty"
    """None of its containers ever ran."""


@dataclass(frozen=True, slots=True)
class Chore:
    state: LogState
    pod_id: int
    job_id: int
    namespace: str
    name: str
    uid: str
    tries: int = 0
    has_started: bool = False
    ended_seconds_ago: float = 0


_LEASE = f"now() + interval '{LEASE_SECONDS} seconds'"
_ADD = """
    INSERT INTO pod_logs (pod_id, job_id, namespace, name, uid, cluster, state, due_at, busy_until)
    SELECT p.id, job_id, namespace, p.name, uid, p.cluster,
           CASE WHEN p.finished_at IS NULL THEN 'leaving' ELSE 'ended' END, now(), {busy_until}
    FROM pods p JOIN jobs j ON j.id = job_id WHERE p.id = ANY($1)
    ON CONFLICT (pod_id) DO UPDATE SET state = excluded.state, due_at = now(), tries = 0,
        busy_until = greatest(pod_logs.busy_until, excluded.busy_until)
    WHERE pod_logs.state = 'leaving'"""
_CLAIM = f"""
    WITH claimed AS (
        UPDATE pod_logs SET busy_until = {_LEASE}, tries = tries + 1 WHERE pod_id = ANY(ARRAY(
            SELECT pod_id FROM unnest($1::text[], $2::int[]) AS wanted(kind, most), LATERAL (
                SELECT pod_id FROM pod_logs
                WHERE state = kind AND due_at <= now() AND coalesce(busy_until <= now(), true)
                  AND (cluster = $3 OR kind = 'pruned')
                ORDER BY due_at LIMIT most FOR UPDATE SKIP LOCKED) AS due))
        RETURNING state, pod_id, job_id, namespace, name, uid, tries)
    SELECT claimed.*, started_at IS NOT NULL, coalesce(date_part('epoch', now() - finished_at), 0)
    FROM claimed LEFT JOIN pods ON id = pod_id"""
_UNLOCKED = "ANY(ARRAY(SELECT pod_id FROM pod_logs WHERE pod_id = ANY($1) FOR UPDATE SKIP LOCKED))"
_RENEW = f"""
    WITH renewed AS (UPDATE pod_logs SET busy_until = {_LEASE} WHERE pod_id = {_UNLOCKED})
    SELECT id FROM pods WHERE id = ANY($1) AND stop IS NULL AND finished_at IS NULL"""
# A row whose state has moved on since its claim is due for that, and one that is archived stays so.
_RECORD = f"""
    UPDATE pod_logs SET busy_until = NULL,
        state = CASE WHEN result IS NULL OR state IN ('pruned', 'archived') THEN state ELSE result END,
        due_at = CASE WHEN result IS NOT NULL AND state <> 'pruned' THEN NULL
                      WHEN state = claimed THEN now() + make_interval(secs => seconds) ELSE due_at END
    FROM unnest($1::bigint[], $2::text[], $3::text[], $4::float8[]) AS outcome(id, claimed, result, seconds)
    WHERE pod_id = id AND pod_id = {_UNLOCKED} RETURNING pod_id"""


@dataclass(frozen=True, slots=True)
class Outcome:
    chore: Chore
    result: LogState | None = None
    """None: it is to be tried again."""
    retry_seconds: float = 0


async def add(transaction: Transaction, pod_ids: Sequence[int], *, claimed: bool = False) -> None:
    """The transaction has their jobs' locks."""
    if pod_ids:
        await transaction.run(_ADD.format(busy_until=_LEASE if claimed else "NULL"), pod_ids)


async def claim(database: Database, cluster: str, most: Mapping[LogState, int]) -> list[Chore]:
    """They come up again after `LEASE_SECONDS`, unless they are renewed."""
    rows = await database.rows(_CLAIM, list(most), list(most.values()), cluster)
    return [Chore(LogState(state), *rest) for state, *rest in rows]


async def renew(database: Database, pod_ids: Collection[int]) -> list[int]:
    """Returns those that are to stay after all."""
    return [pod_id for (pod_id,) in await database.rows(_RENEW, list(pod_ids))] if pod_ids else []


async def record(database: Database, outcomes: Sequence[Outcome]) -> set[int]:
    """Returns the pods whose rows were locked, and are to be recorded later."""
    removed = [each.chore.pod_id for each in outcomes if each.result is LogState.PRUNED]
    others = [
        (each.chore.pod_id, each.chore.state, each.result, each.retry_seconds)
        for each in outcomes
        if each.result is not LogState.PRUNED
    ]
    if removed:
        await database.rows("DELETE FROM pod_logs WHERE pod_id = ANY($1)", removed)
    if not others:
        return set()
    ids, *columns = map(list, zip(*others, strict=True))
    if skipped := set(ids) - {pod_id for (pod_id,) in await database.rows(_RECORD, ids, *columns)}:
        rows = await database.rows("SELECT pod_id FROM pod_logs WHERE pod_id = ANY($1)", list(skipped))
        return {pod_id for (pod_id,) in rows}
    return set()
