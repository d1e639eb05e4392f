"""Reads jobs with their unfinished pods."""

from collections.abc import AsyncIterator, Sequence
from dataclasses import dataclass

import msgspec

from phalanx.adapters.postgres import tables
from phalanx.adapters.postgres.database import Transaction
from phalanx.adapters.postgres.gangs import Gangs
from phalanx.adapters.postgres.mapping import RecordColumns
from phalanx.model.commands import Template
from phalanx.model.jobs import Job
from phalanx.model.records import JobRecord, PodRecord

JOBS = RecordColumns(tables.jobs, JobRecord, {"gang": "gang_id"})
PODS = RecordColumns(tables.pods, PodRecord)
GANG_PLACE = JOBS.fields.index("gang")

UNTOUCHED = "(version = 1 AND state = 'pending' AND origin = '' AND NOT blocked)"
"""Matches jobs that only wait, as they were submitted. `read_untouched` is enough for those."""
_BATCH = 20_000


async def read_jobs(transaction: Transaction, gangs: Gangs, ending: str, *values: object) -> list[JobRecord]:
    """Jobs and pods agree only if `ending` locks the jobs or the transaction is a snapshot."""
    rows = await transaction.rows(f"SELECT {JOBS.selected} FROM jobs {ending}", *values)
    if not rows:
        return []
    gang_of = await gangs.read(transaction, (row[GANG_PLACE] for row in rows))
    jobs: dict[int, JobRecord] = {}
    for row in rows:
        job = JOBS.read(row)
        job.gang, job.stored_gang = gang_of[row[GANG_PLACE]], row[GANG_PLACE]
        jobs[job.id] = job
    statement = f"SELECT {PODS.selected} FROM pods WHERE job_id = ANY($1) AND finished_at IS NULL ORDER BY id"
    for row in await transaction.rows(statement, list(jobs)):
        pod = PODS.read(row)
        jobs[pod.job_id].pods.append(pod)
    return list(jobs.values())


async def read_untouched(
    transaction: Transaction, gangs: Gangs, condition: str, *values: object
) -> AsyncIterator[list[Job]]:
    """The compact form of a deep queue, in batches: a few columns, no pods and no templates."""
    await transaction.run(
        f"""DECLARE untouched NO SCROLL CURSOR FOR
            SELECT id, namespace, name, queue, priority, date_part('epoch', submitted_at), gang_id,
                   time_limit_seconds, owner
            FROM jobs WHERE {UNTOUCHED} AND {condition}""",
        *values,
    )
    texts: dict[str, str] = {}
    shared = texts.setdefault
    while rows := await transaction.rows(f"FETCH {_BATCH} FROM untouched"):
        gang_of = await gangs.read(transaction, {row[6] for row in rows})
        yield [
            Job(
                key,
                shared(space, space),
                name,
                shared(queue, queue),
                rank,
                at,
                gang_of[gang],
                limit,
                shared(by, by),
            )
            for key, space, name, queue, rank, at, gang, limit, by in rows
        ]


@dataclass(frozen=True, slots=True)
class Templates:
    by_role: dict[str, Template]
    framework: str


async def read_templates(transaction: Transaction, job_ids: Sequence[int]) -> dict[int, Templates]:
    if not job_ids:
        return {}
    rows = await transaction.rows(
        "SELECT job_id, by_role::text, framework FROM templates WHERE job_id = ANY($1)", job_ids
    )
    return {job_id: Templates(msgspec.json.decode(by_role), framework) for job_id, by_role, framework in rows}
