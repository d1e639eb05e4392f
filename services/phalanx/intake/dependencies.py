"""Pipelines: refuses cycles, and passes each job's end on to the jobs that depend on it."""

import asyncio
import time
from collections.abc import Mapping
from dataclasses import replace

from phalanx.adapters.postgres.store import Store
from phalanx.adapters.postgres.submissions import take_decided_dependencies
from phalanx.model.jobs.commands import JobKey
from phalanx.model.life import lifecycle
from phalanx.model.life.records import JobState, Reason

_BATCH = 2000
_POLL_SECONDS = 0.5
_LATELY_SECONDS = 60


def cycle_through(
    key: JobKey, names: tuple[str, ...], waits_for: Mapping[JobKey, tuple[str, ...]]
) -> list[str]:
    """The names along a circle that a new job would close, or none."""
    came_from = dict.fromkeys(names, key.name)
    frontier = list(names)
    while frontier and key.name not in came_from:
        name = frontier.pop()
        for following in waits_for.get(replace(key, name=name), ()):
            if following not in came_from:
                came_from[following] = name
                frontier.append(following)
    if key.name not in came_from:
        return []
    circle = [key.name, came_from[key.name]]
    while circle[-1] != key.name:
        circle.append(came_from[circle[-1]])
    return circle[::-1]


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
        decided = await take_decided_dependencies(edit.transaction, within_seconds, _BATCH)
        await edit.lock({job_id for job_id, _, _ in decided})
        for job_id, name, state in decided:
            job = edit.jobs[job_id]
            if job.finished:
                continue
            if state == JobState.SUCCEEDED:
                job.waiting_for = tuple(other for other in job.waiting_for if other != name)
            else:
                message = f"depends on {name}, which {'was ' * (state == JobState.CANCELLED)}{state}"
                lifecycle.finish(job, edit.at, JobState.FAILED, Reason.DEPENDENCY_FAILED, message)
    return len(decided) == _BATCH or any(state != JobState.SUCCEEDED for _, _, state in decided)
