"""Answers the updates that ask for more time for a job that has its nodes."""

import asyncio
import time

from phalanx.adapters.postgres.epochs import Epoch
from phalanx.adapters.postgres.store import Store
from phalanx.contract.rejections import Refusal
from phalanx.model.life import changing, lifecycle
from phalanx.scheduler.mirroring import Mirror


async def judge_a_wish(store: Store, mirror: Mirror, epoch: Epoch) -> None:
    """Call it when the engine is at rest. One at a time, since each may change the next one's case."""
    job_id, wish = mirror.wishes.popitem()
    objection = await asyncio.to_thread(
        mirror.engine.objection_to_limit, job_id, wish.time_limit_seconds, time.time()
    )
    async with store.editing(epoch, quiet_pool=mirror.pool) as edit:
        for job in await edit.lock([job_id]):
            if job.wish != wish or job.version != mirror.versions.get(job_id):
                continue
            if objection or job.is_warned:
                cause = objection.message if objection else "is stopping for its time limit already"
                lifecycle.refuse_wish(job, Refusal.FORBIDDEN, f"the job {cause}")
            else:
                changing.grant_wish(job, edit.at)
    for job in edit.jobs.values():
        mirror.put(job)
