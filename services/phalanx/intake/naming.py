"""A command for a named job that takes reads of its own: one for an array, an `update` or a `retry`."""

from msgspec import structs

from phalanx.adapters.postgres import dependencies, submissions
from phalanx.adapters.postgres.arrays import find_tasks
from phalanx.contract.guards import check_job, check_topic
from phalanx.contract.rejections import Refusal
from phalanx.formats.people.display import count_of
from phalanx.intake import changes, updating
from phalanx.intake.steps import SLICE, Step
from phalanx.model.errors import InvalidInput
from phalanx.model.jobs import indexes
from phalanx.model.jobs.commands import Cancel, Change, Hold, Reprioritize, Retry, Unhold, Update
from phalanx.model.jobs.indexes import Indexes
from phalanx.model.life import arrays, changing
from phalanx.model.life.records import JobRecord, JobState, Reason

_UNFINISHED = (JobState.PENDING, JobState.STARTING, JobState.RUNNING)
_DONE = {
    Cancel: "cancelled",
    Hold: "put on hold",
    Unhold: "released",
    Reprioritize: "reprioritized",
    Retry: "will run again",
}
_AGAIN = "a retry command runs it again"


class NamedChange:
    """First the job or the array itself, then an array's tasks, and then what a retry has mended."""

    def __init__(self, action: Change) -> None:
        self._action = action
        self._job_id = self._changed = self._revived = 0
        self._after_id: int | None = None
        """Set while tasks are left to look at."""

    async def __call__(self, step: Step) -> str | None:
        edit, is_retry = step.edit, isinstance(self._action, Retry)
        if is_retry:
            await dependencies.lock_dependencies(edit.transaction)
        if not self._job_id:
            job = await self._find(step)
            if job.tasks is None and isinstance(self._action, Update):
                return await updating.update_job(job, self._action, step)
            await (self._begin_array(job, step) if job.tasks else self._retry_job(job, step))
            self._job_id = job.id
            return None
        if self._after_id is not None:
            await self._change_tasks(step, self._after_id)
            return None
        if is_retry and await self._revive_dependents(step):
            return None
        found = await edit.lock([self._job_id])
        result = "accepted" if self._changed else "duplicate"
        return step.answer(
            found[0] if found else self._action.key, result, self._text(bool(found and found[0].tasks))
        )

    async def _find(self, step: Step) -> JobRecord:
        """An update of one task that has a record is that of a job."""
        action, transaction = self._action, step.edit.transaction
        check_topic(step.sender, action.key.namespace, None)
        known = await submissions.find_jobs(transaction, [action.key])
        if not (
            found := await step.edit.lock(
                known or await submissions.find_native_jobs(transaction, [action.key])
            )
        ):
            raise InvalidInput("name", f"there is no job {action.key}", Refusal.NOT_FOUND)
        (job,) = found
        check_job(step.sender, job)
        if action.indexes is None:
            return job
        if job.tasks is None:
            raise InvalidInput("indexes", f"are for an array, and {job.key} is not one")
        if not indexes.split(job.tasks.every, action.indexes)[0]:
            raise InvalidInput(
                "indexes", f"name no task of {job.key}, which has {job.tasks.indexes}", Refusal.NOT_FOUND
            )
        if isinstance(action, Update) and indexes.size_of(action.indexes) == 1:
            task = await step.edit.lock(
                await find_tasks(transaction, job.id, action.indexes, list(JobState), 0, 1)
            )
            return task[0] if task else job
        return job

    async def _retry_job(self, job: JobRecord, step: Step) -> None:
        if job.origin or job.state is JobState.SUCCEEDED:
            raise changes.conflict(
                job,
                "is a native job, which only its owner can run again"
                if job.origin
                else "has succeeded; submit it with a new runId",
            )
        if job.state in self._states():
            job.time_limit_seconds = await updating.check_anew(job, job.queue, job.time_limit_seconds, step)
            self._changed += 1
            await self._revive([job], step, _AGAIN)

    async def _begin_array(self, array: JobRecord, step: Step) -> None:
        action, wanted = self._action, self._wanted(array)
        is_repeat = isinstance(action, Retry) or changes.why_a_repeat(array, action, step.settings)
        if isinstance(action, Retry):
            array.time_limit_seconds = await updating.check_anew(
                array, array.queue, array.time_limit_seconds, step
            )
            self._changed = 0 if action.failed_only else arrays.restore_unmade(array, wanted)
            self._changed += indexes.size_of(arrays.tasks_of(array).unmade) * (array.state is JobState.FAILED)
            await self._revive([array] if array.finished and self._changed else [], step, _AGAIN)
        elif isinstance(action, Cancel):
            self._changed = 0 if is_repeat else arrays.cancel_unmade(array, wanted)
            if action.indexes is None and not is_repeat:
                changes.change(array, action, step.edit.at, None)
        else:
            if isinstance(action, Update):
                self._action = await updating.checked(array, action, step)
            if action.indexes is not None:
                await self._make_named(array, wanted, step)
            elif self._apply(array, step):
                self._changed = max(1, indexes.size_of(arrays.tasks_of(array).unmade))
        self._after_id = 0

    async def _make_named(self, array: JobRecord, wanted: Indexes, step: Step) -> None:
        """Only a task that has a record can differ from the others."""
        named, others = indexes.split(arrays.tasks_of(array).unmade, wanted)
        if (count := indexes.size_of(named)) > SLICE:
            cause = f"name {count} tasks that are far back in the array; the most is {SLICE}, or else all"
            raise InvalidInput("indexes", cause, Refusal.LIMIT_EXCEEDED)
        for task in arrays.make_tasks(
            array, list(indexes.in_order(named)), await step.edit.new_job_ids(count)
        ):
            step.edit.add(task)
        array.tasks = structs.replace(arrays.tasks_of(array), unmade=others)

    async def _change_tasks(self, step: Step, after_id: int) -> None:
        edit = step.edit
        for array in await edit.lock([self._job_id]):
            found = await find_tasks(
                edit.transaction, array.id, self._wanted(array), self._states(), after_id, SLICE
            )
            tasks = [task for task in await edit.lock(found) if task.state in self._states()]
            if isinstance(self._action, Retry):
                self._changed += len(tasks)
                await self._revive(tasks + [array] * bool(tasks and array.finished), step, _AGAIN)
            else:
                self._changed += sum(self._apply(task, step) for task in tasks)
        self._after_id = found[-1] if edit.jobs and len(found) == SLICE else None

    def _apply(self, job: JobRecord, step: Step) -> bool:
        if isinstance(self._action, Update):
            return updating.apply_update(job, self._action, step)
        if changes.why_a_repeat(job, self._action, step.settings):
            return False
        changes.change(job, self._action, step.edit.at, None)
        return True

    async def _revive_dependents(self, step: Step) -> bool:
        """Returns whether there were any to look at."""
        jobs = await step.edit.lock(await dependencies.take_mended(step.edit.transaction, SLICE))
        failed = [job for job in jobs if job.finished and job.reason == Reason.DEPENDENCY_FAILED]
        of_tasks = {job.array_id for job in failed}
        self._revived += len(failed)
        failed += [job for job in jobs if job.id in of_tasks and job.finished and job not in failed]
        await self._revive(failed, step, f"{self._action.key.name}, which it depends on, runs again")
        return bool(jobs)

    async def _revive(self, jobs: list[JobRecord], step: Step, message: str) -> None:
        for job in jobs:
            if job.array_id and (array := step.edit.jobs.get(job.array_id)):
                arrays.take_terms(job, array)
            changing.revive(job, step.edit.at, message)
        await dependencies.note_revived(step.edit.transaction, jobs)

    def _wanted(self, array: JobRecord) -> Indexes:
        return self._action.indexes or arrays.tasks_of(array).every

    def _states(self) -> tuple[JobState, ...]:
        """Those of the jobs or tasks that the command is for."""
        if isinstance(self._action, Retry):
            return (JobState.FAILED,) if self._action.failed_only else (JobState.FAILED, JobState.CANCELLED)
        return _UNFINISHED if isinstance(self._action, Cancel | Reprioritize) else (JobState.PENDING,)

    def _text(self, is_array: bool) -> str:
        action = self._action
        if not self._changed and isinstance(action, Retry):
            ending = "failed" if action.failed_only else "failed or been cancelled"
            return f"nothing to run again: {'no task has' if is_array else 'it has not'} {ending}"
        if not self._changed:
            return "there was nothing left to do"
        if isinstance(action, Update):
            return f"for the tasks that wait, {updating.update_text(action)}"
        others = f", with {self._revived} that failed for want of it" if self._revived else ""
        return (f"{count_of(self._changed, 'task')} " if is_array else "") + _DONE[type(action)] + others
