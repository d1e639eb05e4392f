"""The queries that only the dashboard makes. Counts stop at a bound."""

from collections.abc import Sequence
from dataclasses import dataclass
from datetime import datetime

from phalanx.adapters.postgres.views import SqlViews
from phalanx.adapters.postgres.views_filter import Where
from phalanx.model.clusters import cluster_of, name_of, node_key
from phalanx.views.reads import JobFilter, Row

MOST_COUNTED = 100_000
_FRONT = 1000
"""So many of a queue's jobs have an exact position."""


@dataclass(frozen=True, slots=True)
class Matches:
    jobs: int
    """With the tasks. It stops past `MOST_COUNTED`."""
    tasks: int = 0
    arrays: int = 0


class DashboardViews(SqlViews):
    """Its jobs also have `not_before`. No query here reads a job's name from a view that has no namespace."""

    _OF_ITS_WAIT = SqlViews._OF_ITS_WAIT + ", p.not_before"

    async def jobs_after(self, wanted: JobFilter, most: int, after: int) -> list[Row]:
        """As `jobs`, but oldest first."""
        return await self._listed(wanted, most, after, newest_first=False)

    async def matches(self, wanted: JobFilter) -> Matches:
        where = Where(wanted, await self._families(wanted))
        statement = f"""
            SELECT count(*) AS jobs, count(array_id) AS tasks, count(DISTINCT array_id) AS arrays
            FROM (SELECT array_id FROM jobs WHERE {where.jobs()} LIMIT {MOST_COUNTED + 1}) AS j"""
        return Matches(**(await self._rows(statement, *where.values))[0])

    async def waiting_for_room(self, most: int, hopeless: Sequence[str]) -> list[Row]:
        """Each queue's first, then each one's second, and so on. Jobs with these reasons come last."""
        statement = f"""
            SELECT p.* FROM (SELECT DISTINCT name FROM queues) AS q, LATERAL (
                SELECT *, row_number() OVER (ORDER BY reason = ANY($2), position) AS turn FROM pending_jobs
                WHERE queue = q.name AND position <= {_FRONT} AND NOT blocked ORDER BY turn LIMIT $1) AS p
            ORDER BY p.reason = ANY($2), p.turn, p.job_id LIMIT $1"""
        return await self._rows(statement, most, hopeless)

    async def pod_counts(self, job_id: int) -> dict[str, int]:
        statement = "SELECT state, count(*) FROM (SELECT state FROM pods WHERE job_id = $1 LIMIT $2) AS p"
        rows = await self._rows(f"{statement} GROUP BY 1", job_id, MOST_COUNTED + 1)
        return {row["state"]: row["count"] for row in rows}

    async def pods_failed_first(self, job_id: int, states: Sequence[str], most: int) -> list[Row]:
        """The first to fail in the latest attempt leads. Of the rest, those that are not running yet do."""
        statement = """
            SELECT * FROM pods WHERE job_id = $1 AND ($2::text[] IS NULL OR state = ANY($2))
            ORDER BY state <> 'failed', attempt DESC, CASE state WHEN 'failed' THEN finished_at END,
                     state NOT IN ('pending', 'starting'), role, index, finished_at DESC NULLS FIRST
            LIMIT $3"""
        return await self._rows(statement, job_id, list(states) or None, most)

    async def pods_on(self, node: str, most: int) -> list[Row]:
        statement = """SELECT * FROM pods WHERE node = $1 AND cluster = $2 AND finished_at IS NULL
                       ORDER BY namespace, job, job_id, role, index LIMIT $3"""
        return await self._rows(statement, name_of(node), cluster_of(node), most)

    async def evictions(
        self, most: int, past: tuple[datetime, str] | None = None, *, newest_first: bool = True
    ) -> list[Row]:
        """`past` is the `at` and `pod` to go on from."""
        beyond, way = ("<", "DESC") if newest_first else (">", "ASC")
        statement = f"""SELECT * FROM preemptions
                        WHERE $2::timestamptz IS NULL OR at {beyond}= $2 AND (at, pod) {beyond} ($2, $3)
                        ORDER BY at {way}, pod {way} LIMIT $1"""
        return await self._rows(statement, most, *(past or (None, None)))

    async def evictions_with(self, job: Row, most: int, *, as_asker: bool) -> list[Row]:
        """Newest first. An array has those of its tasks."""
        ids = "SELECT job_id FROM jobs WHERE array_id = $1 AND job_id IS NOT NULL" if job["array"] else "$1"
        statement = f"""SELECT * FROM preemptions WHERE {"for_job_id" if as_asker else "job_id"} IN ({ids})
                        AND at >= $2 ORDER BY at DESC, pod LIMIT $3"""
        return await self._rows(statement, job["job_id"], job["submitted_at"], most)

    async def scheduled_pools(self) -> list[str]:
        return [row["pool"] for row in await self._rows("SELECT DISTINCT pool FROM queues ORDER BY 1")]

    async def node(self, key: str) -> list[Row]:
        return await self._rows(
            "SELECT * FROM nodes WHERE name = $1 AND cluster = $2", name_of(key), cluster_of(key)
        )

    async def gpus_on(self, node: str) -> list[Row]:
        statement = """SELECT node, cluster, gpu, device, device_type, used, foreign_used, free, stranded
                       FROM gpus WHERE node = $1 AND cluster = $2 ORDER BY gpu"""
        return await self._rows(statement, name_of(node), cluster_of(node))

    async def stranded_gpus(self) -> dict[str, float]:
        """By the node's key."""
        rows = await self._rows(
            "SELECT cluster, node, sum(stranded) FROM gpus GROUP BY 1, 2 HAVING sum(stranded) > 0"
        )
        return {node_key(row["cluster"], row["node"]): float(row["sum"]) for row in rows}

    async def recent_span(self, most_pods: int) -> tuple[datetime, datetime]:
        """The time up to now, a day at most, in which no more than so many pods ended."""
        statement = """
            SELECT now(), greatest(
                now() - interval '1 day',
                (SELECT finished_at FROM pods WHERE finished_at IS NOT NULL
                 ORDER BY finished_at DESC OFFSET $1 LIMIT 1),
                coalesce((SELECT submitted_at FROM jobs WHERE job_id IS NOT NULL ORDER BY job_id LIMIT 1),
                         now()) - interval '10 s'
            ) AS since"""
        (row,) = await self._rows(statement, most_pods)
        return row["since"], row["now"]

    async def use_changes(self, resource: str, since: datetime, until: datetime, steps: int) -> list[Row]:
        """By queue and step: the `change` of its use, and the `rise` to when the whole was at its highest.

        Step 0 has the use at the span's start.
        """
        statement = """
            WITH ran AS MATERIALIZED (
                SELECT queue, started_at, finished_at, (requests->>$1)::float8 AS amount FROM pods
                WHERE started_at IS NOT NULL AND (finished_at IS NULL OR finished_at > $2)),
            changes AS MATERIALIZED (
                SELECT queue, at, change, least($4::int, width_bucket(date_part('epoch', at),
                       date_part('epoch', $2), date_part('epoch', $3::timestamptz), $4)) AS step
                FROM ran, LATERAL (VALUES (started_at, amount), (finished_at, -amount)) AS ends(at, change)
                WHERE at IS NOT NULL AND amount > 0),
            peaks AS (
                SELECT DISTINCT ON (step) step, at AS peak_at, rise FROM (
                    SELECT step, at, sum(change) OVER (PARTITION BY step ORDER BY at) AS rise
                    FROM changes) AS c
                ORDER BY step, rise DESC)
            SELECT queue, step, sum(change) AS change,
                   coalesce(sum(change) FILTER (WHERE at <= peak_at AND rise > 0), 0) AS rise
            FROM changes JOIN peaks USING (step) GROUP BY 1, 2"""
        return await self._rows(statement, resource, since, until, steps)
