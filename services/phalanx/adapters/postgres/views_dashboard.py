"""The queries that only the dashboard makes. Counts stop at a bound."""

from datetime import datetime

from phalanx.adapters.postgres.views import SqlViews
from phalanx.views.reads import Row

MOST_COUNTED = 100_000


class DashboardViews(SqlViews):
    async def job_counts(self) -> Row:
        """Pending and running jobs, and those that ended in the last day. Each stops past `MOST_COUNTED`."""
        statement = """
            SELECT (SELECT count(*) FROM (SELECT FROM pending_jobs LIMIT $1) AS j) AS pending,
                   (SELECT count(*) FROM (
                        SELECT FROM jobs WHERE state IN ('starting', 'running') LIMIT $1) AS j) AS running,
                   (SELECT count(*) FROM (SELECT FROM jobs WHERE state = 'succeeded'
                        AND finished_at > now() - interval '1 day' LIMIT $1) AS j) AS succeeded,
                   (SELECT count(*) FROM (SELECT FROM jobs WHERE state = 'failed'
                        AND finished_at > now() - interval '1 day' LIMIT $1) AS j) AS failed"""
        return (await self._rows(statement, MOST_COUNTED + 1))[0]

    async def evictions(self, most: int, before: tuple[datetime, str] | None = None) -> list[Row]:
        """Newest first. `before` is the last `at` and `pod` of the page before."""
        statement = """SELECT * FROM preemptions
                       WHERE $2::timestamptz IS NULL OR at <= $2 AND (at, pod) < ($2, $3)
                       ORDER BY at DESC, pod DESC LIMIT $1"""
        return await self._rows(statement, most, *(before or (None, None)))

    async def capacity(self) -> list[Row]:
        """By pool and resource, over the nodes that are ready."""
        return await self._rows(
            """SELECT pool, resource, count(*) AS nodes, sum(allocatable) AS allocatable, sum(used) AS used,
                      sum(foreign_used) AS foreign_used
               FROM nodes WHERE ready AND pool IS NOT NULL GROUP BY 1, 2 ORDER BY 1, 2"""
        )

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
        """How each queue's use changed in each of the span's steps. Step 0 has the use at its start."""
        statement = """
            WITH ran AS MATERIALIZED (
                SELECT queue, started_at, finished_at, (requests->>$1)::float8 AS amount FROM pods
                WHERE started_at IS NOT NULL AND (finished_at IS NULL OR finished_at > $2))
            SELECT queue, least($4::int, width_bucket(date_part('epoch', at), date_part('epoch', $2),
                   date_part('epoch', $3::timestamptz), $4)) AS step, sum(change) AS change
            FROM ran, LATERAL (VALUES (started_at, amount), (finished_at, -amount)) AS changes(at, change)
            WHERE at IS NOT NULL AND amount > 0 GROUP BY 1, 2"""
        return await self._rows(statement, resource, since, until, steps)
