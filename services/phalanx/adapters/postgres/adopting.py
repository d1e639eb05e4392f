"""What the observer asks about native jobs, besides the ones that it locks."""

from collections.abc import Sequence
from typing import NamedTuple

from phalanx.adapters.postgres.database import Database, Row, Transaction
from phalanx.adapters.postgres.reading import PODS
from phalanx.model.life.records import PodRecord, Reason
from phalanx.model.native.admitting import Stake
from phalanx.model.native.groups import GroupKey


async def live_jobs(database: Database, cluster: str) -> dict[GroupKey, int]:
    rows = await database.rows(
        "SELECT id, namespace, name, origin FROM jobs WHERE live AND origin <> '' AND cluster = $1", cluster
    )
    return {GroupKey.of_job(namespace, name, origin): job_id for job_id, namespace, name, origin in rows}


async def last_pods(transaction: Transaction, job_ids: Sequence[int]) -> dict[int, list[PodRecord]]:
    """By job: of its pods that failed by themselves, and of the others, the one that ended last."""
    if not job_ids:
        return {}
    rows = await transaction.rows(
        f"""SELECT DISTINCT ON (job_id, state = 'failed' AND NOT lost) {PODS.selected} FROM pods
            WHERE job_id = ANY($1) AND finished_at IS NOT NULL
            ORDER BY job_id, state = 'failed' AND NOT lost, finished_at DESC""",
        job_ids,
    )
    found: dict[int, list[PodRecord]] = {}
    for pod in map(PODS.read, rows):
        found.setdefault(pod.job_id, []).append(pod)
    return found


class NativeWait(NamedTuple):
    key: GroupKey
    queue: str
    reason: str
    message: str
    uids: list[str]
    """The pods that it is true of."""


class Eviction(NamedTuple):
    namespace: str
    name: str
    uid: str
    message: str


async def native_waits(database: Database, cluster: str) -> list[NativeWait]:
    """Why pods have no node, as the views say it, in the order in which each queue will serve them."""
    why = """CASE WHEN p.reason <> '' THEN p.{0}
                  WHEN j.state <> 'pending' THEN coalesce(s.{0}, nullif(j.{0}, ''))
                  WHEN j.blocked THEN j.{0} ELSE coalesce(w.{0}, b.{0}) END"""
    rows = await database.rows(
        f"""SELECT j.namespace, j.name, j.origin, j.queue, {why.format("reason")}, {why.format("message")},
                   array_agg(p.uid ORDER BY p.id)
            FROM jobs j JOIN pods p ON p.job_id = j.id AND p.finished_at IS NULL
                 LEFT JOIN waits w ON w.job_id = j.id
                 LEFT JOIN bucket_waits b ON (b.pool, b.queue, b.gang_id) = (j.pool, j.queue, j.gang_id)
                 LEFT JOIN surplus_waits s ON (s.pool, s.job_id) = (j.pool, j.id)
            WHERE j.live AND j.origin <> '' AND j.cluster = $1 AND p.state IN ('waiting', 'held')
            GROUP BY j.id, 5, 6 ORDER BY j.priority DESC, j.submitted_at, j.id""",
        cluster,
    )
    return [
        NativeWait(GroupKey.of_job(namespace, name, origin), queue, reason, message or "", uids)
        for namespace, name, origin, queue, reason, message, uids in rows
        if reason
    ]


async def queue_use(database: Database) -> dict[str, dict[str, int]]:
    rows = await database.rows(
        """SELECT name, resource, sum(used * CASE resource WHEN 'cpu' THEN 1000 ELSE 1 END)
           FROM queue_resources WHERE used > 0 GROUP BY 1, 2"""
    )
    return _nested(rows)


async def pool_sizes(database: Database, cluster: str) -> dict[str, dict[str, int]]:
    """What each pool's usable nodes have in the cluster, less what foreign pods take."""
    rows = await database.rows(
        """SELECT pool, e->>0, greatest(0, sum(sign * (e->>1)::numeric))
           FROM nodes, LATERAL (VALUES (1, allocatable), (-1, foreign_used)) AS parts(sign, amounts),
                jsonb_array_elements(amounts) AS e
           WHERE ready AND NOT unschedulable AND pool IS NOT NULL AND cluster = $1 GROUP BY 1, 2""",
        cluster,
    )
    return _nested(rows)


async def stakes_in(database: Database, cluster: str, queues: Sequence[str]) -> list[tuple[GroupKey, Stake]]:
    """What each job of these queues takes now, resource by resource. No group has another cluster's key."""
    rows = await database.rows(
        """SELECT j.namespace, j.name, CASE j.cluster WHEN $2 THEN j.origin ELSE '' END, j.queue, j.priority,
                  date_part('epoch', j.submitted_at), e->>0, sum((e->>1)::numeric)
           FROM pods p JOIN jobs j ON j.id = p.job_id, jsonb_array_elements(p.requests) AS e
           WHERE p.finished_at IS NULL AND p.node IS NOT NULL AND j.queue = ANY($1) GROUP BY j.id, 7""",
        *(queues, cluster),
    )
    return [
        (GroupKey.of_job(space, name, origin), Stake(queue, rank, since, ((resource, int(amount)),)))
        for space, name, origin, queue, rank, since, resource, amount in rows
    ]


async def stopped_controllers(
    transaction: Transaction, keys: Sequence[GroupKey]
) -> dict[GroupKey, dict[str, str]]:
    """By group, the controllers of its jobs that we ended, each with the reason."""
    if not keys:
        return {}
    rows = await transaction.rows(
        """SELECT namespace, name, origin, reason, jsonb_array_elements_text(controllers)
           FROM unnest($1::text[], $2::text[]) AS wanted(namespace, name) JOIN jobs USING (namespace, name)
           WHERE origin <> '' AND finished_at IS NOT NULL AND reason = ANY($3) AND controllers <> 'null'""",
        *([key.namespace for key in keys], [key.name for key in keys], [Reason.CANCELLED, Reason.TIME_LIMIT]),
    )
    found: dict[GroupKey, dict[str, str]] = {}
    for namespace, name, origin, reason, controller in rows:
        found.setdefault(GroupKey.of_job(namespace, name, origin), {})[controller] = reason
    return found


async def native_evictions(database: Database, cluster: str, within_seconds: float) -> list[Eviction]:
    rows = await database.rows(
        """SELECT j.namespace, p.name, p.uid,
                  format('Evicted for %s/%s on the ground %s', p.for_namespace, p.for_job, p.ground)
           FROM pods p JOIN jobs j ON j.id = p.job_id
           WHERE p.evicted_at > now() - make_interval(secs => $1) AND j.origin <> '' AND p.cluster = $2""",
        *(within_seconds, cluster),
    )
    return [Eviction(*row) for row in rows]


def _nested(rows: Sequence[Row]) -> dict[str, dict[str, int]]:
    found: dict[str, dict[str, int]] = {}
    for name, resource, amount in rows:
        found.setdefault(name, {})[resource] = int(amount)
    return found
