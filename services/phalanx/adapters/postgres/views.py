"""Every query of the views, for the command line, the client and the dashboard.

Lists are paged by key and counts stop at a bound, so none grows slower with each page or each job.
"""

from collections.abc import AsyncIterator, Mapping, Sequence
from contextlib import asynccontextmanager
from dataclasses import dataclass, field
from datetime import date, datetime

from phalanx.adapters.postgres.views_connection import Reader, reading
from phalanx.adapters.postgres.views_connection import Row as Row
from phalanx.config.settings import PostgresSettings
from phalanx.model.jobs.commands import JobKey

ENDED = ("succeeded", "failed", "cancelled")
USAGE_KEYS = ("day", "month", "pool", "queue", "namespace", "owner", "node_type")
MOST_COUNTED = 100_000

_WITH_PLACE = """
    SELECT j.*, p.position, p.promised_start, p.estimated_start
    FROM ({}) AS j LEFT JOIN LATERAL (SELECT * FROM pending_jobs WHERE job_id = j.job_id LIMIT 1) AS p ON true
    ORDER BY j.job_id DESC"""
_AFTER_THE_PLACE = ("topology", "held", "waiting_for", "array_index", "array_id", "requeues")
"""A script may count the columns of a CSV listing, so none of those may move."""
_PLAIN_JOBS = "SELECT * FROM jobs WHERE job_id IS NOT NULL AND array_id IS NULL"
_TASK_STATES = ("pending", "running", *ENDED)
_IN_STATE = "($1::text[] IS NULL OR state = ANY($1))"
_HAS_STATE = " OR ".join(f"'{state}' = ANY($1) AND {state}_tasks > 0" for state in _TASK_STATES).join(
    ("($1::text[] IS NULL OR ", ")")
)
_MATCHES = """
    ($2::text IS NULL OR namespace = $2) AND ($3::text IS NULL OR queue = $3)
    AND ($4::text IS NULL OR owner = $4) AND ($5::jsonb IS NULL OR labels @> $5)
    AND ($6::text IS NULL OR strpos(name, lower($6)) > 0 OR $6 IN (namespace, queue, owner, run_id))"""


@dataclass(frozen=True, slots=True)
class JobFilter:
    """What is None or empty matches every job."""

    states: Sequence[str] = ()
    namespace: str | None = None
    queue: str | None = None
    owner: str | None = None
    labels: Mapping[str, str] = field(default_factory=dict)
    text: str | None = None
    """A part of the name, or the whole namespace, queue, owner or run id."""

    def values(self) -> tuple[object, ...]:
        given = list(self.states), self.namespace, self.queue, self.owner, dict(self.labels), self.text
        return tuple(None if each in ([], {}) else each for each in given)


def _as_listed(job: Row) -> Row:
    """Jobs and arrays get the same keys. An array's own columns become `array`."""
    array = None
    if "tasks" in job:
        array = {name: job.pop(name) for name in ("indexes", "max_running", "tasks")}
        array |= {state: job.pop(f"{state}_tasks") for state in _TASK_STATES}
    later = {name: job.pop(name, None) for name in _AFTER_THE_PLACE}
    return job | later | {"array": array}


class Views:
    """A job is its row of `jobs`, with `position` and the two starts from `pending_jobs`."""

    def __init__(self, reader: Reader) -> None:
        self._rows = reader.rows

    async def now(self) -> datetime:
        """The database's clock. It also shows that this login can read the views."""
        now: datetime = (await self._rows("SELECT now(), (SELECT count(*) FROM workers)"))[0]["now"]
        return now

    async def jobs(self, wanted: JobFilter, most: int, before: int | None = None) -> list[Row]:
        """Newest first, with one row for each array. `before` is the last `job_id` of the page before."""
        # The order is the same. It keeps Postgres from walking a deep backlog to reach the ended jobs.
        by_state = "state DESC," if len(wanted.states) == 1 and wanted.states[0] != "pending" else ""
        page = f"{_MATCHES} AND ($7::bigint IS NULL OR job_id < $7) ORDER BY {{}} job_id DESC LIMIT $8"
        values = *wanted.values(), before, most
        found = await self._jobs(f"{_PLAIN_JOBS} AND {_IN_STATE} AND {page.format(by_state)}", *values)
        found += await self._jobs(f"SELECT * FROM arrays WHERE {_HAS_STATE} AND {page.format('')}", *values)
        return sorted(found, key=lambda job: -job["job_id"])[:most]

    async def namespaces_with(self, wanted: JobFilter) -> list[str]:
        statement = f"""SELECT namespace FROM ({_PLAIN_JOBS}) AS j
                        WHERE source = 'kafka' AND {_IN_STATE} AND {_MATCHES}
                        UNION SELECT namespace FROM arrays WHERE {_HAS_STATE} AND {_MATCHES} ORDER BY 1"""
        return [row["namespace"] for row in await self._rows(statement, *wanted.values())]

    async def jobs_by_id(self, job_ids: Sequence[int]) -> list[Row]:
        """Arrays and tasks too."""
        found = await self._jobs("SELECT * FROM jobs WHERE job_id = ANY($1) AND job_id IS NOT NULL", job_ids)
        if len(found) < len(job_ids):
            found += await self._jobs("SELECT * FROM arrays WHERE job_id = ANY($1)", job_ids)
        return sorted(found, key=lambda job: -job["job_id"])

    async def jobs_named(self, name: str, namespace: str | None, run_id: str | None) -> list[Row]:
        """The newest few, unfinished ones before the others. None matches any."""
        named = """name = $1 AND ($2::text IS NULL OR namespace = $2) AND ($3::text IS NULL OR run_id = $3)
                   ORDER BY finished_at IS NOT NULL, job_id DESC LIMIT 20"""
        found = await self._jobs(f"{_PLAIN_JOBS} AND {named}", name, namespace, run_id)
        found += await self._jobs(f"SELECT * FROM arrays WHERE {named}", name, namespace, run_id)
        return sorted(found, key=lambda job: (job["finished_at"] is not None, -job["job_id"]))

    async def tasks(self, array_id: int, states: Sequence[str], first: int, most: int) -> list[Row]:
        """By index, from `first`. Those that are far back in the array have no `job_id`."""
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
        """None if this login may not see it."""
        found = await self._rows(
            "SELECT job FROM job_files WHERE job_id = $1", job["array_id"] or job["job_id"]
        )
        return found[0]["job"] if found else None

    async def never_submitted(self, keys: Sequence[JobKey]) -> list[JobKey]:
        same = "(name, namespace, run_id, source) = (wanted.name, wanted.namespace, wanted.run_id, 'kafka')"
        missing = f"""
            SELECT * FROM unnest($1::text[], $2::text[], $3::text[]) AS wanted(namespace, name, run_id)
            WHERE NOT EXISTS (SELECT FROM arrays WHERE {same}) AND NOT EXISTS ({_PLAIN_JOBS} AND {same})"""
        columns = ([getattr(key, name) for key in keys] for name in ("namespace", "name", "run_id"))
        return [JobKey(**row) for row in await self._rows(missing, *columns)]

    async def windows(self) -> list[Row]:
        return await self._rows('SELECT * FROM windows WHERE "end" > now() ORDER BY start, name')

    async def pools(self) -> list[str]:
        pools = "SELECT pool FROM queues UNION SELECT pool FROM nodes WHERE pool IS NOT NULL"
        return [row["pool"] for row in await self._rows(pools)]

    async def _jobs(self, statement: str, *values: object) -> list[Row]:
        jobs = await self._rows(_WITH_PLACE.format(statement), *values)
        return [_as_listed(job) for job in jobs]

    async def names_starting(self, start: str) -> list[str]:
        """Among the newest jobs only."""
        statement = """
            SELECT DISTINCT name
            FROM (SELECT name FROM jobs WHERE job_id IS NOT NULL ORDER BY job_id DESC LIMIT 5000) AS j
            WHERE starts_with(name, $1) ORDER BY name LIMIT 200"""
        return [row["name"] for row in await self._rows(statement, start)]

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

    async def next_in_line(self, each: int) -> list[Row]:
        """The first pending jobs of every queue."""
        statement = """
            SELECT p.* FROM (SELECT DISTINCT name FROM queues) AS q,
            LATERAL (SELECT * FROM pending_jobs WHERE queue = q.name AND position <= $1 LIMIT $1) AS p
            ORDER BY p.position, p.job_id LIMIT 4 * $1"""
        return await self._rows(statement, each)

    async def pods(
        self, job_id: int, most: int, role: str | None = None, index: int | None = None
    ) -> list[Row]:
        """The latest attempt first, and within a role and an index the latest pod first."""
        statement = """
            SELECT * FROM pods
            WHERE job_id = $1 AND ($3::text IS NULL OR role = $3) AND ($4::int IS NULL OR index = $4)
            ORDER BY attempt DESC, role, index, finished_at DESC NULLS FIRST LIMIT $2"""
        return await self._rows(statement, job_id, most, role, index)

    async def last_events(self, job_id: int, most: int) -> list[Row]:
        statement = "SELECT * FROM job_events WHERE job_id = $1 ORDER BY seq DESC LIMIT $2"
        return (await self._rows(statement, job_id, most))[::-1]

    async def events_after(self, job_id: int, seq: int) -> list[Row]:
        return await self._rows(
            "SELECT * FROM job_events WHERE job_id = $1 AND seq > $2 ORDER BY seq", job_id, seq
        )

    async def answers(self, request_ids: Sequence[str]) -> list[Row]:
        statement = "SELECT * FROM job_events WHERE request_id = ANY($1) AND request_id <> '' ORDER BY id"
        return await self._rows(statement, request_ids)

    async def last_rejection(self, name: str, namespace: str | None) -> Row | None:
        statement = """SELECT * FROM job_events WHERE name = $1 AND ($2::text IS NULL OR namespace = $2)
                         AND type = 'rejected' AND reason <> 'NotFound' ORDER BY id DESC LIMIT 1"""
        return next(iter(await self._rows(statement, name, namespace)), None)

    async def recent_rejections(self) -> list[Row]:
        """Those of the last hour, newest first."""
        return await self._rows(
            "SELECT * FROM rejections WHERE at > now() - interval '1 hour' ORDER BY at DESC LIMIT 1000"
        )

    async def evictions(self, most: int, before: tuple[datetime, str] | None = None) -> list[Row]:
        """Newest first. `before` is the last `at` and `pod` of the page before."""
        statement = """SELECT * FROM preemptions
                       WHERE $2::timestamptz IS NULL OR at <= $2 AND (at, pod) < ($2, $3)
                       ORDER BY at DESC, pod DESC LIMIT $1"""
        return await self._rows(statement, most, *(before or (None, None)))

    async def evictions_of(self, job_id: int, most: int) -> list[Row]:
        return await self._rows(
            "SELECT * FROM preemptions WHERE job_id = $1 ORDER BY at DESC, pod LIMIT $2", job_id, most
        )

    async def queues(self) -> list[Row]:
        return await self._rows("SELECT * FROM queues ORDER BY pool, name, resource")

    async def nodes(self) -> list[Row]:
        return await self._rows("SELECT * FROM nodes ORDER BY pool, name, resource")

    async def gpus(self) -> list[Row]:
        return await self._rows("SELECT * FROM gpus ORDER BY pool, node, gpu")

    async def capacity(self) -> list[Row]:
        """By pool and resource, over the nodes that are ready."""
        return await self._rows(
            """SELECT pool, resource, count(*) AS nodes, sum(allocatable) AS allocatable, sum(used) AS used,
                      sum(foreign_used) AS foreign_used
               FROM nodes WHERE ready AND pool IS NOT NULL GROUP BY 1, 2 ORDER BY 1, 2"""
        )

    async def workers(self) -> list[Row]:
        return await self._rows("SELECT * FROM workers ORDER BY service, id")

    async def usage(
        self, keys: Sequence[str], since: date, until: date | None = None, *, roll_up: bool = False
    ) -> list[Row]:
        """By these of `USAGE_KEYS`, and by resource. Both days count. A parent is one in today's tree."""
        if unknown := set(keys) - set(USAGE_KEYS):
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


@asynccontextmanager
async def open_views(settings: PostgresSettings, timeout_seconds: float = 30) -> AsyncIterator[Views]:
    async with reading(settings, timeout_seconds) as reader:
        yield Views(reader)
