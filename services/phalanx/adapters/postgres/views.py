"""The reads of the command line and the client, as queries. None grows slower with each page or each job."""

import time
from collections.abc import AsyncGenerator, Sequence
from datetime import date, datetime
from functools import partial
from typing import get_args

from phalanx.adapters.postgres.views_connection import Reader
from phalanx.adapters.postgres.views_filter import (
    PLAIN_JOBS,
    Families,
    Span,
    Where,
    listed_arrays,
    listed_jobs,
)
from phalanx.adapters.postgres.views_scoping import ScopedReader
from phalanx.model.jobs.commands import JobKey
from phalanx.views.following import pause, through_outages
from phalanx.views.reads import ENDED, JobFilter, Row, UsageKey
from phalanx.views.shapes import queue_families

_WITH_PLACE = """
    SELECT j.*, {}
    FROM ({}) AS j LEFT JOIN LATERAL (SELECT * FROM pending_jobs WHERE job_id = j.job_id LIMIT 1) AS p ON true
    ORDER BY j.job_id DESC"""
_AFTER_THE_PLACE: tuple[str, ...] = ("topology", "held", "waiting_for", "array_index", "array_id", "requeues")
_AFTER_THE_PLACE += ("owner_verified", "cluster", "unknown_since")
"""A script may count the columns of a CSV listing, so none of those may move."""
_TASK_STATES = ("pending", "running", *ENDED)
_IN_STATE = "($1::text[] IS NULL OR state = ANY($1))"


def _as_listed(job: Row) -> Row:
    """Jobs and arrays get the same keys. An array's own columns become `array`."""
    array = None
    if "tasks" in job:
        array = {name: job.pop(name) for name in ("indexes", "max_running", "tasks")}
        array |= {state: job.pop(f"{state}_tasks") for state in _TASK_STATES}
    later = {name: job.pop(name, None) for name in _AFTER_THE_PLACE}
    return job | later | {"array": array}


class SqlViews:
    """`Views`, where each read is documented."""

    url = ""
    _OF_ITS_WAIT = "p.position, p.promised_start, p.estimated_start"

    def __init__(self, reader: Reader | ScopedReader) -> None:
        self._namespaces = reader.namespaces
        self._rows = reader.rows

    async def now(self) -> datetime:
        now: datetime = (await self._rows("SELECT now(), (SELECT count(*) FROM workers)"))[0]["now"]
        return now

    async def jobs(self, wanted: JobFilter, most: int, before: int | None = None) -> list[Row]:
        return await self._listed(wanted, most, before, newest_first=True)

    async def _listed(
        self, wanted: JobFilter, most: int, past: int | None, *, newest_first: bool
    ) -> list[Row]:
        families, span = await self._families(wanted), Span(most, past, newest_first)
        found = []
        for listing in (listed_jobs, listed_arrays):
            where = Where(wanted, families)
            found += await self._jobs(listing(where, span), *where.values)
        return sorted(found, key=lambda job: job["job_id"], reverse=newest_first)[:most]

    async def _families(self, wanted: JobFilter) -> Families:
        if not (wanted.queue or wanted.text):
            return {}
        return queue_families(await self._rows("SELECT DISTINCT name, parent FROM queues"))

    async def namespaces_with(self, wanted: JobFilter) -> list[str]:
        where = Where(wanted, {})
        statement = f"""SELECT namespace FROM ({PLAIN_JOBS}) AS j WHERE source = 'kafka' AND {where.jobs()}
                        UNION SELECT namespace FROM arrays AS a WHERE {where.arrays()} ORDER BY 1"""
        return [row["namespace"] for row in await self._rows(statement, *where.values)]

    async def jobs_by_id(self, job_ids: Sequence[int]) -> list[Row]:
        found = await self._jobs("SELECT * FROM jobs WHERE job_id = ANY($1) AND job_id IS NOT NULL", job_ids)
        if len(found) < len(job_ids):
            found += await self._jobs("SELECT * FROM arrays WHERE job_id = ANY($1)", job_ids)
        return sorted(found, key=lambda job: -job["job_id"])

    async def jobs_named(self, name: str, namespace: str | None, run_id: str | None) -> list[Row]:
        named = """name = $1 AND ($2::text IS NULL OR namespace = $2) AND ($3::text IS NULL OR run_id = $3)
                   ORDER BY finished_at IS NOT NULL, job_id DESC LIMIT 20"""
        found = await self._jobs(f"{PLAIN_JOBS} AND {named}", name, namespace, run_id)
        found += await self._jobs(f"SELECT * FROM arrays WHERE {named}", name, namespace, run_id)
        return sorted(found, key=lambda job: (job["finished_at"] is not None, -job["job_id"]))

    async def tasks(self, array_id: int, states: Sequence[str], first: int, most: int) -> list[Row]:
        wanted = f"FROM jobs WHERE {_IN_STATE} AND array_id = $2 AND array_index >= $3::int"
        page = "ORDER BY array_index LIMIT $4::bigint"
        # With no last index, Postgres would make every far-back task's whole row, and then sort them.
        for last in (
            "$3 + $4::bigint - 1",
            f"SELECT max(array_index) FROM (SELECT array_index {wanted} {page}) AS t",
        ):
            statement = f"SELECT * {wanted} AND array_index <= ({last}) {page}"
            if len(found := await self._jobs(statement, list(states) or None, array_id, first, most)) == most:
                break
        return sorted(found, key=lambda task: task["array_index"])

    async def job_file(self, job: Row) -> Row | None:
        found = await self._rows(
            "SELECT job FROM job_files WHERE job_id = $1", job["array_id"] or job["job_id"]
        )
        return found[0]["job"] if found else None

    async def never_submitted(self, keys: Sequence[JobKey]) -> list[JobKey]:
        same = "(name, namespace, run_id, source) = (wanted.name, wanted.namespace, wanted.run_id, 'kafka')"
        missing = f"""
            SELECT * FROM unnest($1::text[], $2::text[], $3::text[]) AS wanted(namespace, name, run_id)
            WHERE NOT EXISTS (SELECT FROM arrays WHERE {same}) AND NOT EXISTS ({PLAIN_JOBS} AND {same})"""
        columns = ([getattr(key, name) for key in keys] for name in ("namespace", "name", "run_id"))
        return [JobKey(**row) for row in await self._rows(missing, *columns)]

    async def windows(self) -> list[Row]:
        return await self._rows('SELECT * FROM windows WHERE "end" > now() ORDER BY start, name')

    async def pools(self) -> list[str]:
        pools = "SELECT pool FROM queues UNION SELECT pool FROM nodes WHERE pool IS NOT NULL"
        return [row["pool"] for row in await self._rows(pools)]

    async def _jobs(self, statement: str, *values: object) -> list[Row]:
        jobs = await self._rows(_WITH_PLACE.format(self._OF_ITS_WAIT, statement), *values)
        return [_as_listed(job) for job in jobs]

    async def names_starting(self, start: str) -> list[str]:
        statement = """
            SELECT DISTINCT name
            FROM (SELECT name FROM jobs WHERE job_id IS NOT NULL ORDER BY job_id DESC LIMIT 5000) AS j
            WHERE starts_with(name, $1) ORDER BY name LIMIT 200"""
        return [row["name"] for row in await self._rows(statement, start)]

    async def next_in_line(self, each: int) -> list[Row]:
        statement = """
            SELECT p.* FROM (SELECT DISTINCT name FROM queues) AS q,
            LATERAL (SELECT * FROM pending_jobs WHERE queue = q.name AND position <= $1 LIMIT $1) AS p
            ORDER BY p.position, p.job_id LIMIT 4 * $1"""
        return await self._rows(statement, each)

    async def pods(
        self, job_id: int, most: int, role: str | None = None, index: int | None = None, *, skip: int = 0
    ) -> list[Row]:
        statement = """
            SELECT * FROM pods
            WHERE job_id = $1 AND ($3::text IS NULL OR role = $3) AND ($4::int IS NULL OR index = $4)
            ORDER BY attempt DESC, role, index, finished_at DESC NULLS FIRST LIMIT $2 OFFSET $5"""
        return await self._rows(statement, job_id, most, role, index, skip)

    async def last_events(self, job_id: int, most: int, *, skip: int = 0) -> list[Row]:
        statement = "SELECT * FROM job_events WHERE job_id = $1 ORDER BY seq DESC LIMIT $2 OFFSET $3"
        return (await self._rows(statement, job_id, most, skip))[::-1]

    async def events_after(self, job_id: int, seq: int) -> list[Row]:
        return await self._rows(
            "SELECT * FROM job_events WHERE job_id = $1 AND seq > $2 ORDER BY seq", job_id, seq
        )

    async def has_ended(self, job_id: int) -> bool:
        """Or is no longer kept."""
        unfinished = "SELECT FROM {} WHERE job_id = $1 AND job_id IS NOT NULL AND finished_at IS NULL"
        return not await self._rows(" UNION ALL ".join(map(unfinished.format, ("jobs", "arrays"))), job_id)

    async def follow_events(self, job_id: int) -> AsyncGenerator[Row]:
        seq, began = 0, time.monotonic()
        while True:
            # The state is read first, so the events read after it include the one that ended the job.
            has_ended = await through_outages(partial(self.has_ended, job_id))
            for event in await through_outages(partial(self.events_after, job_id, seq)):
                seq = event["seq"]
                yield event
            if has_ended:
                return
            await pause(began)

    async def answers(self, request_ids: Sequence[str]) -> list[Row]:
        statement = "SELECT * FROM job_events WHERE request_id = ANY($1) AND request_id <> '' ORDER BY id"
        return await self._rows(statement, request_ids)

    async def last_rejection(self, name: str, namespace: str | None) -> Row | None:
        statement = """SELECT * FROM job_events WHERE name = $1 AND ($2::text IS NULL OR namespace = $2)
                         AND type = 'rejected' AND reason <> 'NotFound' ORDER BY id DESC LIMIT 1"""
        return next(iter(await self._rows(statement, name, namespace)), None)

    async def recent_rejections(self) -> list[Row]:
        return await self._rows(
            "SELECT * FROM rejections WHERE at > now() - interval '1 hour' ORDER BY at DESC LIMIT 1000"
        )

    async def evictions_of(self, job_id: int, most: int, *, skip: int = 0) -> list[Row]:
        return await self._rows(
            "SELECT * FROM preemptions WHERE job_id = $1 ORDER BY at DESC, pod LIMIT $2 OFFSET $3",
            job_id,
            most,
            skip,
        )

    async def queues(self) -> list[Row]:
        return await self._rows("SELECT * FROM queues ORDER BY pool, name, resource")

    async def nodes(self) -> list[Row]:
        return await self._rows("SELECT * FROM nodes ORDER BY pool, cluster, name, resource")

    async def clusters(self) -> list[Row]:
        return await self._rows("SELECT * FROM clusters ORDER BY name")

    async def gpus(self) -> list[Row]:
        gpus = await self._rows("SELECT * FROM gpus ORDER BY pool, cluster, node, gpu")
        if (seen := self._namespaces) is not None:
            for gpu in gpus:
                gpu["jobs"] = [
                    job if job.partition("/")[0] in seen else "another team's job" for job in gpu["jobs"]
                ]
        return gpus

    async def workers(self) -> list[Row]:
        return await self._rows("SELECT * FROM workers ORDER BY service, id")

    async def usage(
        self, keys: Sequence[str], since: date, until: date | None = None, *, roll_up: bool = False
    ) -> list[Row]:
        if unknown := set(keys) - set(get_args(UsageKey)):
            raise ValueError(f"usage has no key {unknown}")
        columns = ", ".join([*dict.fromkeys(keys), "resource"])
        statement = f"""
            WITH RECURSIVE above(leaf, name) AS (
                SELECT name, parent FROM queues WHERE parent IS NOT NULL AND $3 UNION
                SELECT leaf, parent FROM above JOIN queues USING (name) WHERE parent IS NOT NULL)
            SELECT {columns}, sum(resource_seconds) / 3600 AS resource_hours, sum(cost) AS cost FROM (
                SELECT day, to_char(day, 'YYYY-MM') AS month, pool, payer AS queue, namespace, owner,
                       node_type, resource, resource_seconds, cost
                FROM usage, unnest(queue || ARRAY(SELECT name FROM above WHERE leaf = queue)) AS payer
                WHERE day >= $1 AND ($2::date IS NULL OR day <= $2) AND resource <> 'pods') AS used
            GROUP BY {columns} ORDER BY {columns}"""
        return await self._rows(statement, since, until, roll_up)
