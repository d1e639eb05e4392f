"""Pipelines: refuses cycles, and passes each job's end on to the jobs that depend on it."""

import asyncio
import time
from collections import deque
from collections.abc import Mapping, Sequence
from itertools import chain

from phalanx.adapters.postgres.dependencies import Decided, close_conditions, find_decided, find_downstream
from phalanx.adapters.postgres.store import Store
from phalanx.model.jobs.commands import JobKey
from phalanx.model.jobs.conditions import Condition
from phalanx.model.life import lifecycle
from phalanx.model.life.records import JobState, Reason

_BATCH = 2000
_POLL_SECONDS = 0.5
_LATELY_SECONDS = 60


def cycle_through(
    key: JobKey, others: Sequence[JobKey], waits_for: Mapping[JobKey, Sequence[JobKey]]
) -> list[str]:
    """The names along a circle that a new job would close, or none."""
    came_from = dict.fromkeys(others, key)
    frontier = list(others)
    while frontier and key not in came_from:
        for following in waits_for.get(other := frontier.pop(), ()):
            if following not in came_from:
                came_from[following] = other
                frontier.append(following)
    if key not in came_from:
        return []
    circle = [key, came_from[key]]
    while circle[-1] != key:
        circle.append(came_from[circle[-1]])
    return [each.name for each in reversed(circle)]


async def follow_dependencies(store: Store) -> None:
    """Polls, because a job may end in one transaction while its dependent arrives in another."""
    looked_at_all = float("-inf")
    while True:
        began = time.monotonic()
        at_all = began - looked_at_all > _LATELY_SECONDS / 2
        if not await _pass_on(store, None if at_all else _LATELY_SECONDS):
            looked_at_all = began if at_all else looked_at_all
            await asyncio.sleep(_POLL_SECONDS)


async def _pass_on(store: Store, within_seconds: float | None) -> bool:
    """Returns whether more may be decided already, as when a job that failed here has dependents."""
    async with store.editing() as edit:
        decided = await find_decided(edit.transaction, within_seconds, _BATCH)
        doomed = {each.job_id for each in decided if not each.holds}
        downstream = await find_downstream(edit.transaction, doomed, _BATCH)
        await edit.lock({each.job_id for each in chain(decided, *downstream.values())})
        held, broken, left = list[Decided](), list[Decided](), deque(decided)
        while left:
            job = edit.jobs.get((each := left.popleft()).job_id)
            (held if each.holds else broken).append(each)
            if job and each.holds:
                job.waiting_for = tuple(other for other in job.waiting_for if other != each.condition)
            elif job and not job.finished:
                message = Condition.of(each.condition).broken_by(each.ending or "")
                lifecycle.finish(job, edit.at, JobState.FAILED, Reason.DEPENDENCY_FAILED, message)
                left += (below._replace(ending=job.state) for below in downstream.get(job.id, ()))
        await close_conditions(edit.transaction, held, broken)
    return len(decided) == _BATCH or bool(broken)
