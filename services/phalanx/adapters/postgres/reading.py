"""Reads jobs with their unfinished pods."""

from collections.abc import AsyncIterator, Collection, Sequence
from dataclasses import dataclass
from itertools import repeat
from operator import itemgetter
from sys import intern

import msgspec

from phalanx.adapters.postgres import tables
from phalanx.adapters.postgres.database import Transaction
from phalanx.adapters.postgres.gangs import Gangs
from phalanx.adapters.postgres.mapping import RecordColumns
from phalanx.model.jobs.commands import Template
from phalanx.model.jobs.gangs import Job
from phalanx.model.life import steady
from phalanx.model.life.records import JobRecord, JobState, PodRecord

JOBS = RecordColumns(tables.jobs, JobRecord, {"gang": "gang_id"})
PODS = RecordColumns(tables.pods, PodRecord, {"leases": "claims"})
GANG_PLACE = JOBS.fields.index("gang")

BY_ID = "WHERE id = ANY($1) ORDER BY id"
_UNTOUCHED = "(version = 1 AND state = 'pending' AND origin = '' AND NOT blocked AND array_id IS NULL)"
"""Matches jobs that only wait, as they were submitted."""
_TOUCHED_BATCH = 1000
_UNTOUCHED_GROUPS = 500
_FOR_A_LOAD = """SELECT set_config('work_mem', '256MB', true), set_config('cursor_tuple_fraction', '1', true),
                        set_config('idle_in_transaction_session_timeout', '10min', true)"""
"""The reader may be busy for long between two batches, and locks no row."""


async def read_jobs(
    transaction: Transaction, gangs: Gangs, ending: str, *values: object, skim: Collection[int] | None = None
) -> list[JobRecord]:
    """Jobs and pods agree only if `ending` locks the jobs or the transaction is a snapshot.

    With `skim`, a large job is read without its steady pods, but for those with these ids.
    """
    rows = await transaction.rows(f"SELECT {JOBS.selected} FROM jobs {ending}", *values)
    if not rows:
        return []
    gang_of = await gangs.read(transaction, (row[GANG_PLACE] for row in rows))
    jobs: dict[int, JobRecord] = {}
    for row in rows:
        job = JOBS.read(row)
        job.gang, job.stored_gang = gang_of[row[GANG_PLACE]], row[GANG_PLACE]
        jobs[job.id] = job
    whole, named, ids = [], set(skim or ()), list[int]()
    for job in (each for each in jobs.values() if not _is_as_submitted(each)):
        if skim is not None and (listed := steady.skim(job, named)) is not None:
            ids += listed
        else:
            whole.append(job.id)
    for pod in await _read_pods(transaction, whole, [*ids, *named] if ids else []):
        if pod.finished_at is None and (owner := jobs.get(pod.job_id)):
            owner.pods.append(pod)
            if owner.unread and pod.is_member:
                owner.unread = owner.unread.difference([pod.slot])
    return list(jobs.values())


def _is_as_submitted(job: JobRecord) -> bool:
    return job.version == 1 and job.state is JobState.PENDING and not job.origin


async def _read_pods(transaction: Transaction, job_ids: list[int], pod_ids: list[int]) -> list[PodRecord]:
    """The unfinished ones of these jobs, and these others."""
    if not (job_ids or pod_ids):
        return []
    where, values = "job_id = ANY($1) AND finished_at IS NULL", [job_ids]
    if pod_ids:
        where, values = f"{where} OR id = ANY($2)", [job_ids, pod_ids]
    rows = await transaction.rows(f"SELECT {PODS.selected} FROM pods WHERE {where} ORDER BY id", *values)
    return list(map(PODS.read, rows))


async def read_touched(transaction: Transaction, gangs: Gangs, pool: str) -> list[JobRecord]:
    """The pool's live jobs that `read_untouched` leaves out. Both need one snapshot."""
    job_ids = await transaction.column(
        f"SELECT id FROM jobs WHERE NOT {_UNTOUCHED} AND live AND pool = $1 ORDER BY id", pool
    )
    jobs: list[JobRecord] = []
    for first in range(0, len(job_ids), _TOUCHED_BATCH):
        jobs += await read_jobs(transaction, gangs, BY_ID, job_ids[first : first + _TOUCHED_BATCH])
    return jobs


async def read_untouched(transaction: Transaction, gangs: Gangs, pool: str) -> AsyncIterator[list[Job]]:
    """The compact form of a deep queue, in batches with like jobs side by side: no pods and no templates."""
    await transaction.run(_FOR_A_LOAD)
    await transaction.run(
        f"""DECLARE untouched NO SCROLL CURSOR FOR
            SELECT gang_id, queue, namespace, owner, array_agg(id), array_agg(name), array_agg(priority),
                   array_agg(date_part('epoch', submitted_at)), array_agg(time_limit_seconds)
            FROM jobs WHERE {_UNTOUCHED} AND live AND pool = $1 GROUP BY 1, 2, 3, 4""",
        pool,
    )
    while groups := await transaction.rows(f"FETCH {_UNTOUCHED_GROUPS} FROM untouched"):
        gang_of, jobs = await gangs.read(transaction, map(itemgetter(0), groups)), list[Job]()
        for gang_id, *names, ids, job_names, ranks, times, limits in groups:
            (queue, space, owner), gang = (repeat(intern(name)) for name in names), repeat(gang_of[gang_id])
            jobs += map(Job, ids, space, job_names, queue, ranks, times, gang, limits, owner)
        yield jobs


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
