"""The conditions that jobs wait for. One that holds is removed, and one that cannot stays as `broken`.

A retry of the job that broke it makes it `mended`, until the job that failed for it has been revived too.
"""

from collections.abc import Collection, Iterable, Sequence
from typing import NamedTuple

from phalanx.adapters.postgres import tables
from phalanx.adapters.postgres.database import Transaction
from phalanx.adapters.postgres.mapping import Columns
from phalanx.adapters.postgres.submissions import KEYS, key_arrays
from phalanx.model.jobs.arrays import NO_INDEX
from phalanx.model.jobs.commands import JobKey
from phalanx.model.jobs.conditions import Condition, When
from phalanx.model.life.records import JobRecord

_ROWS = Columns(
    tables.dependencies, ["job_id", "condition", "name", "namespace", "run_id", "array_index", "added_at"]
)
_STATES = Columns(tables.dependencies, ["job_id", "condition", "state"])
_OPEN = """
    SELECT d.job_id, d.condition, CASE WHEN j.finished_at IS NOT NULL THEN j.state END AS ending, j.id
    FROM dependencies d JOIN jobs j USING (namespace, name, run_id)
    WHERE d.state = 'open' AND j.origin = ''"""
_STARTED = """(j.state = 'running' OR (j.tasks <> 'null' AND j.started_at IS NOT NULL)
               OR EXISTS (SELECT FROM pods WHERE job_id = j.id AND started_at IS NOT NULL))"""
_ITSELF = "j.array_index = d.array_index"
_FOR_WANT_OF_A_TASK = f"""j.array_index = {NO_INDEX} AND d.array_index > {NO_INDEX} AND NOT EXISTS (
    SELECT FROM jobs t WHERE (t.name, t.namespace, t.run_id, t.origin, t.array_index)
                           = (d.name, d.namespace, d.run_id, '', d.array_index))"""


class Decided(NamedTuple):
    job_id: int
    condition: str
    ending: str | None
    """The other job's last state, if it has ended."""
    has_started: bool

    @property
    def holds(self) -> bool:
        return bool(Condition.of(self.condition).holds(self.ending, self.has_started))


async def lock_dependencies(transaction: Transaction) -> None:
    """Before any job's row."""
    await transaction.lock("dependencies")


async def store_conditions(transaction: Transaction, new_jobs: Iterable[JobRecord], now: float) -> None:
    rows = []
    for job in new_jobs:
        for condition in map(Condition.of, job.waiting_for):
            other, by_index = condition.key(job.key), condition.when is When.SAME_INDEX
            if not (by_index and job.tasks):
                index = job.array_index if by_index else NO_INDEX
                rows.append((job.id, str(condition), other.name, other.namespace, other.run_id, index, now))
    await _ROWS.insert(transaction, rows)


async def awaited_from(transaction: Transaction, keys: Collection[JobKey]) -> dict[JobKey, list[JobKey]]:
    """What these jobs still wait for, and what those wait for, to the end."""
    unfinished = f"j.finished_at IS NULL AND j.origin = '' AND j.array_index = {NO_INDEX}"
    rows = await transaction.rows(
        f"""WITH RECURSIVE reached(namespace, name, run_id) AS (
                SELECT * FROM {KEYS} UNION
                SELECT j.namespace, split_part(other, '@', 1),
                       CASE WHEN strpos(other, '@') > 0 THEN split_part(other, '@', 2) ELSE j.run_id END
                FROM reached JOIN jobs j USING (namespace, name, run_id),
                     jsonb_array_elements_text(j.waiting_for) AS condition,
                     split_part(condition, ' ', 1) AS other
                WHERE {unfinished})
            SELECT namespace, name, run_id, ARRAY(SELECT jsonb_array_elements_text(j.waiting_for))
            FROM reached JOIN jobs j USING (namespace, name, run_id) WHERE {unfinished}""",
        *key_arrays(keys),
    )
    found = {JobKey(*key): conditions for *key, conditions in rows}
    return {key: [Condition.of(each).key(key) for each in conditions] for key, conditions in found.items()}


async def find_decided(transaction: Transaction, within_seconds: float | None, most: int) -> list[Decided]:
    """`within_seconds` looks only at conditions that were added, and jobs that ended, so lately."""
    if not await transaction.value("SELECT EXISTS (SELECT FROM dependencies WHERE state = 'open')"):
        return []
    await lock_dependencies(transaction)
    since = f"now() - interval '{float(within_seconds or 0)} seconds'"
    lately = [f"j.finished_at > {since}", f"d.added_at > {since}"] if within_seconds else ["true"]
    parts = [
        f"{_OPEN} AND j.finished_at IS NOT NULL AND {which} AND {when}"
        for which in (_ITSELF, _FOR_WANT_OF_A_TASK)
        for when in lately
    ]
    parts.append(f"{_OPEN} AND {_ITSELF} AND right(d.condition, 9) = '({When.STARTED})' AND {_STARTED}")
    statement = f"""SELECT job_id, condition, ending, {_STARTED}
                    FROM ({" UNION ".join(parts)} LIMIT $1) AS decided JOIN jobs j USING (id)"""
    return [Decided(*row) for row in await transaction.rows(statement, most)]


async def find_downstream(
    transaction: Transaction, job_ids: Collection[int], most: int
) -> dict[int, list[Decided]]:
    """By job, the open conditions on it: for these jobs, for those that wait for them, and so on."""
    if not job_ids:
        return {}
    rows = await transaction.rows(
        f"""WITH RECURSIVE below(other, job_id, condition, has_started) AS (
                SELECT 0::bigint, unnest($1::bigint[]), '', false UNION
                SELECT found.* FROM below, LATERAL (
                    SELECT j.id, d.job_id, d.condition, {_STARTED}
                    FROM jobs j JOIN dependencies d USING (namespace, name, run_id)
                    WHERE j.id = below.job_id AND j.origin = '' AND {_ITSELF} AND d.state = 'open'
                    OFFSET 0) AS found)
            SELECT * FROM below WHERE other > 0 LIMIT $2""",
        *(list(job_ids), most),
    )
    found: dict[int, list[Decided]] = {}
    for other, job_id, condition, has_started in rows:
        found.setdefault(other, []).append(Decided(job_id, condition, None, has_started))
    return found


async def close_conditions(
    transaction: Transaction, held: Sequence[Decided], broken: Sequence[Decided]
) -> None:
    await _STATES.delete(transaction, [each[:2] for each in held])
    await _STATES.update(transaction, [(*each[:2], "broken") for each in broken])


async def note_revived(transaction: Transaction, jobs: Sequence[JobRecord]) -> None:
    """Their own conditions are judged anew, and those that they broke are mended."""
    if not jobs:
        return
    await transaction.run(
        "UPDATE dependencies SET state = 'open', added_at = now() WHERE job_id = ANY($1)",
        [job.id for job in jobs],
    )
    await transaction.run(
        f"""UPDATE dependencies d SET state = 'mended'
            FROM unnest($1::text[], $2::text[], $3::text[], $4::int[])
                AS j(namespace, name, run_id, array_index)
            WHERE d.state = 'broken' AND (d.namespace, d.name, d.run_id) = (j.namespace, j.name, j.run_id)
              AND ({_ITSELF} OR {_FOR_WANT_OF_A_TASK})""",
        *key_arrays([job.key for job in jobs]),
        [job.array_index for job in jobs],
    )


async def take_mended(transaction: Transaction, most: int) -> list[int]:
    """The jobs that have such a condition, and the arrays of those that are tasks."""
    rows = await transaction.rows(
        """UPDATE dependencies d SET state = 'open', added_at = now() FROM jobs j WHERE j.id = d.job_id
               AND (job_id, condition) IN (
                   SELECT job_id, condition FROM dependencies WHERE state = 'mended' LIMIT $1)
           RETURNING j.id, j.array_id""",
        most,
    )
    return sorted({job_id for row in rows for job_id in row if job_id})
