"""Keeps the next few tasks of each array in line, and ends an array after its last task."""

import time
from collections.abc import Callable
from itertools import islice

from msgspec import structs

from phalanx.adapters.postgres.arrays import Census, count_by_state, find_tasks, take_census
from phalanx.adapters.postgres.editing import Edit
from phalanx.adapters.postgres.epochs import Epoch
from phalanx.adapters.postgres.store import Store
from phalanx.engine import Pool
from phalanx.model.jobs import indexes
from phalanx.model.jobs.arrays import places_in_line
from phalanx.model.jobs.gangs import Gang
from phalanx.model.life import arrays, lifecycle
from phalanx.model.life.records import JobRecord, JobState

_ARRAYS_AT_ONCE = 50
_PARKED = 32
_MOST_PARKED = 1000
"""So many are parked if each waits for a task of another array, since any of those may end first."""
_SAFETY_NET_SECONDS = 60


class Arrays:
    def __init__(self, store: Store, engine: Pool, pool: str, epoch: Epoch) -> None:
        self.unlined: dict[int, tuple[str, Gang, int]] = {}
        """By unfinished array: its queue, its gang, and about how many tasks wait outside the engine."""
        self._store = store
        self._engine = engine
        self._pool = pool
        self._epoch = epoch
        self._outdated: dict[int, None] = {}
        self._last_in_line: dict[int, int] = {}
        self._all_due = time.monotonic() + _SAFETY_NET_SECONDS

    @property
    def are_behind(self) -> bool:
        return bool(self._outdated)

    def note(self, job: JobRecord) -> None:
        if array_id := job.id if job.tasks else job.array_id:
            self._outdated[array_id] = None

    async def tend(self, put: Callable[[JobRecord], None]) -> bool:
        """Returns whether it did anything. It waits for no task's lock, since it holds their arrays'."""
        if self._all_due <= time.monotonic():
            self._outdated |= dict.fromkeys(self.unlined)
            self._all_due = time.monotonic() + _SAFETY_NET_SECONDS
        if not (wanted := list(islice(self._outdated, _ARRAYS_AT_ONCE))):
            return False
        async with self._store.editing(self._epoch, quiet_pool=self._pool) as edit:
            ours = [array for array in await edit.lock(wanted) if array.pool == self._pool and array.live]
            censuses = await take_census(edit.transaction, [array.id for array in ours], _MOST_PARKED)
            for array_id in wanted:
                self.unlined.pop(array_id, None)
                self._engine.stop_after(self._last_in_line.pop(array_id, 0), wanted=False)
            again = [array.id for array in ours if not await self._tend(edit, array, censuses[array.id])]
        for job in edit.jobs.values():
            put(job)
        for array_id in wanted:
            del self._outdated[array_id]
            if array_id in self._last_in_line:
                self._engine.stop_after(self._last_in_line[array_id])
        self._outdated |= dict.fromkeys(again)
        return True

    async def _tend(self, edit: Edit, array: JobRecord, census: Census) -> bool:
        """Returns whether it is done with the array for now."""
        tasks = arrays.tasks_of(array)
        if not (array.finished or census.has_any or tasks.unmade):
            arrays.conclude(array, await count_by_state(edit.transaction, array.id), edit.at)
        if array.finished:
            return await _wind_up(edit, array, census)
        if census.running and array.state is JobState.PENDING:
            array.started_at = edit.at.now
            lifecycle.enter(array, edit.at, JobState.RUNNING, "", "")
        places = (
            0
            if lifecycle.awaited(array)
            else places_in_line(tasks.max_running, census.running, len(census.waiting))
        )
        new = await _make_more(edit, array, census, places)
        ready = census.ready + [task.id for task in new if not task.waiting_for]
        moved = ready[:places] if places >= 0 else census.waiting[places:]
        await edit.lock([task_id for task_id in moved if task_id not in edit.jobs], skip_locked=True)
        for task in filter(None, map(edit.jobs.get, moved)):
            task.parked, task.pool = places < 0, array.pool
        in_line = census.waiting + moved if places >= 0 else census.waiting[:places]
        arrays.say_why_tasks_wait(array, census.running + len(in_line))
        behind = (
            indexes.size_of(arrays.tasks_of(array).unmade)
            + census.parked
            + len(new)
            + len(census.waiting)
            - len(in_line)
        )
        self.unlined[array.id] = array.queue, array.gang, behind
        if in_line and behind and census.running + len(in_line) != tasks.max_running:
            self._last_in_line[array.id] = in_line[-1]
        return all(task_id in edit.jobs for task_id in moved)


async def _make_more(edit: Edit, array: JobRecord, census: Census, places: int) -> list[JobRecord]:
    stock = _MOST_PARKED if array.waiting_for else _PARKED
    if lifecycle.blocker(array) or census.parked >= max(places, stock // 2):
        return []
    wanted, unmade = indexes.take(arrays.tasks_of(array).unmade, max(places, stock) - census.parked)
    new = arrays.make_tasks(array, wanted, await edit.new_job_ids(len(wanted)))
    for task in new:
        edit.add(task)
    array.tasks = structs.replace(arrays.tasks_of(array), unmade=unmade)
    return new


async def _wind_up(edit: Edit, array: JobRecord, census: Census) -> bool:
    """Tasks end as their array did, if the command that ended it has not seen to them."""
    tasks = arrays.tasks_of(array)
    if not census.has_any:
        array.tasks = structs.replace(tasks, are_over=True)
        return True
    states = JobState.PENDING, JobState.STARTING, JobState.RUNNING
    left = await find_tasks(edit.transaction, array.id, tasks.every, states, 0, _MOST_PARKED)
    for task in await edit.lock(left, skip_locked=True):
        if not task.finished:
            lifecycle.finish(task, edit.at, array.state, array.reason, array.message)
    return False
