"""The queries with which a replay follows its run."""

from phalanx.adapters.postgres.views import SqlViews
from phalanx.views.reads import Row


class ReplayViews(SqlViews):
    async def run_states(self, namespace: str, run_id: str) -> list[Row]:
        """How many jobs of a run are in each state, for each reason."""
        statement = """SELECT state, reason, count(*) AS jobs, min(message) AS message FROM jobs
                       WHERE namespace = $1 AND run_id = $2 GROUP BY 1, 2"""
        return await self._rows(statement, namespace, run_id)

    async def rejections_of(self, request_id: str) -> list[Row]:
        statement = """SELECT reason, count(*) AS jobs, min(message) AS message FROM job_events
                       WHERE request_id = $1 AND request_id <> '' AND type = 'rejected' GROUP BY 1"""
        return await self._rows(statement, request_id)

    async def run_summary(self, namespace: str, run_id: str) -> Row:
        """A job's wait lasts until its first placement."""
        statement = """
            WITH run AS (
                SELECT job_id, date_part('epoch', (
                    SELECT min(at) FROM job_events e
                    WHERE e.job_id = j.job_id AND e.state IN ('starting', 'running')
                ) - submitted_at) AS wait
                FROM jobs j WHERE namespace = $1 AND run_id = $2)
            SELECT avg(wait) AS mean_wait_seconds,
                   percentile_disc(0.5) WITHIN GROUP (ORDER BY wait) AS median_wait_seconds,
                   percentile_disc(0.99) WITHIN GROUP (ORDER BY wait) AS p99_wait_seconds,
                   max(wait) AS longest_wait_seconds,
                   (SELECT count(*) FROM pods JOIN run USING (job_id)) AS pods,
                   (SELECT count(*) FROM preemptions JOIN run USING (job_id)) AS evicted_pods
            FROM run"""
        return (await self._rows(statement, namespace, run_id))[0]
