"""The queries that only the API and the dashboard's login make."""

from collections.abc import Collection

from phalanx.adapters.postgres.views import SqlViews
from phalanx.views.reads import Row


class AccessViews(SqlViews):
    async def namespace_of(self, job_id: int) -> str | None:
        statement = """SELECT namespace FROM jobs WHERE job_id = $1 AND job_id IS NOT NULL
                       UNION ALL SELECT namespace FROM arrays WHERE job_id = $1"""
        return next((row["namespace"] for row in await self._rows(statement, job_id)), None)

    async def pod_named(self, job_id: int, name: str) -> Row | None:
        statement = "SELECT * FROM pods WHERE job_id = $1 AND name = $2 ORDER BY finished_at DESC LIMIT 1"
        return next(iter(await self._rows(statement, job_id, name)), None)

    async def last_event_id(self) -> int:
        return int((await self._rows("SELECT coalesce(max(id), 0) AS id FROM job_events"))[0]["id"])

    async def events_since(self, after_id: int, most: int, also: Collection[int] = ()) -> list[Row]:
        statement = """SELECT * FROM job_events WHERE id = ANY($3)
                       UNION ALL (SELECT * FROM job_events WHERE id > $1 ORDER BY id LIMIT $2) ORDER BY id"""
        return await self._rows(statement, after_id, most, list(also))

    async def audit(self, caller: str | None, most: int, before: int | None) -> list[Row]:
        """Newest first."""
        statement = """SELECT * FROM audit WHERE ($1::text IS NULL OR caller = $1)
                       AND ($3::bigint IS NULL OR id < $3) ORDER BY id DESC LIMIT $2"""
        return await self._rows(statement, caller, most, before)
