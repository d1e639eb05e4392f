"""What the observer asks about native jobs, besides the ones that it locks."""

from collections.abc import Sequence

from phalanx.adapters.postgres.database import Database, Transaction
from phalanx.adapters.postgres.reading import PODS
from phalanx.model.native import GroupKey
from phalanx.model.records import PodRecord


async def live_jobs(database: Database) -> dict[GroupKey, int]:
    rows = await database.rows("SELECT id, namespace, name, origin FROM jobs WHERE live AND origin <> ''")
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
