"""An array's own record, and the records of its tasks.

A task is *parked* while the engine does not know of it. It is put in line when its array has a place for it.
"""

from collections.abc import Mapping, Sequence
from dataclasses import replace

from msgspec import structs

from phalanx.model.jobs import indexes
from phalanx.model.jobs.arrays import Tasks, at_max_text
from phalanx.model.jobs.conditions import is_for_each_task
from phalanx.model.jobs.indexes import Indexes
from phalanx.model.life import lifecycle
from phalanx.model.life.records import JobRecord, JobState, Moment, Reason


def tasks_of(array: JobRecord) -> Tasks:
    assert array.tasks is not None
    return array.tasks


def make_tasks(array: JobRecord, wanted: Sequence[int], ids: Sequence[int]) -> list[JobRecord]:
    """The caller takes them out of `unmade`."""
    blank = replace(
        array, tasks=None, array_id=array.id, state=JobState.PENDING, parked=True, version=0, seq=0
    )
    blank.waiting_for = tuple(filter(is_for_each_task, array.waiting_for))
    blank.attempt, blank.started_at, blank.not_before, blank.notify = 1, None, None, None
    return [
        replace(blank, id=task_id, array_index=index, pods=[], events=[], outcomes=[], refusals=[])
        for index, task_id in zip(wanted, ids, strict=True)
    ]


def take_terms(task: JobRecord, array: JobRecord) -> None:
    """For a task that runs again: it has missed the changes to its array since it ended."""
    task.queue, task.pool, task.priority = array.queue, array.pool, array.priority
    task.gang, task.time_limit_seconds = array.gang, array.time_limit_seconds


def cancel_unmade(array: JobRecord, wanted: Indexes) -> int:
    """Returns how many."""
    tasks = tasks_of(array)
    named, others = indexes.split(tasks.unmade, wanted)
    array.tasks = structs.replace(tasks, unmade=others, cancelled=indexes.joined(tasks.cancelled, named))
    return indexes.size_of(named)


def restore_unmade(array: JobRecord, wanted: Indexes) -> int:
    tasks = tasks_of(array)
    named, others = indexes.split(tasks.cancelled, wanted)
    array.tasks = structs.replace(tasks, cancelled=others, unmade=indexes.joined(tasks.unmade, named))
    return indexes.size_of(named)


def say_why_tasks_wait(array: JobRecord, in_line: int) -> None:
    """The views give this to all its parked and unmade tasks."""
    most = tasks_of(array).max_running
    behind = Reason.QUEUED, "waits behind its array's earlier tasks"
    at_max = most is not None and in_line >= most
    own = (Reason.ARRAY_AT_MAX, at_max_text(most)) if at_max else behind
    array.reason, array.message = lifecycle.blocker(array) or own


def conclude(array: JobRecord, ended: Mapping[str, int], at: Moment) -> None:
    """Once no task is left. `ended` counts those with a record, by state."""
    tasks = tasks_of(array)
    total, failed, succeeded = indexes.size_of(tasks.every), ended.get("failed"), ended.get("succeeded", 0)
    text = f"{succeeded} of {total} tasks succeeded"
    if failed:
        lifecycle.finish(array, at, JobState.FAILED, Reason.TASKS_FAILED, f"{text}, and {failed} failed")
    elif succeeded < total:
        lifecycle.finish(
            array, at, JobState.CANCELLED, Reason.CANCELLED, f"{text}; the others were cancelled"
        )
    else:
        lifecycle.finish(array, at, JobState.SUCCEEDED, Reason.COMPLETED, text)
