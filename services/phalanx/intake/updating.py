"""What `update` may do, and does, to a job or an array."""

from dataclasses import replace

from msgspec import structs

from phalanx.adapters.postgres import submissions
from phalanx.adapters.postgres.reading import read_templates
from phalanx.config.queue_sources import pool_of
from phalanx.contract import guards
from phalanx.contract.rejections import Refusal
from phalanx.contract.submits import check_roles
from phalanx.contract.timing import check_warning
from phalanx.intake.changes import conflict
from phalanx.intake.steps import Step
from phalanx.model.errors import InvalidInput
from phalanx.model.jobs.commands import Submit, Update
from phalanx.model.life import changing
from phalanx.model.life.records import JobRecord, JobState, Wish


async def check_anew(job: JobRecord, queue: str, limit_seconds: int | None, step: Step) -> int | None:
    """As if the job were submitted to this queue now. Returns the time limit that it would have there."""
    (stored,) = (await read_templates(step.edit.transaction, [job.array_id or job.id])).values()
    terms = job.key, queue, job.priority, job.gang, stored.by_role, job.labels, b"", limit_seconds
    known = {webhook.name for webhook in step.settings.notifications.webhooks}
    moved = Submit(*terms, framework=stored.framework, notify=tuple(known.intersection(job.notify or ())))
    submit = guards.check_submit(moved, step.settings, step.queues, step.sender)
    guards.check_pending(await submissions.count_pending(step.edit.transaction, queue), queue, step.settings)
    return submit.time_limit_seconds


async def checked(job: JobRecord, update: Update, step: Step) -> Update:
    """With the time limit that another queue gives a job that has none."""
    if job.origin:
        raise conflict(job, "is a native job; change its objects with kubectl")
    if job.finished or job.is_warned:
        raise conflict(
            job, f"has already ended as {job.state}" if job.finished else "is stopping for its time limit"
        )
    if job.wish:
        raise conflict(job, "has an update that its scheduler has not judged yet")
    if update.max_running is not None and job.tasks is None:
        raise InvalidInput("maxRunning", f"is for an array, and {job.key} is not one")
    if update.force:
        guards.check_administrator(step.sender, step.settings, "force")
    gang, most = changing.resized(job, update.replicas), step.settings.limits.replicas
    if gang.replicas > max(most, job.gang.replicas):
        raise InvalidInput(
            "replicas",
            f"brings the job to {gang.replicas} pods; limits.replicas is {most}",
            Refusal.LIMIT_EXCEEDED,
        )
    check_roles(gang.roles)
    limit = update.time_limit_seconds
    if update.queue and update.queue != job.queue:
        if job.state is not JobState.PENDING or job.array_id:
            raise conflict(
                job, f"is {job.state}; only a job or a whole array that waits can change its queue"
            )
        limit = await check_anew(job, update.queue, limit or job.time_limit_seconds, step)
    elif limit and not update.force:
        guards.check_time_limit(limit, job.queue, step.settings)
    if limit:
        check_warning(job.warn_seconds, limit)
    return replace(update, time_limit_seconds=limit)


def apply_update(job: JobRecord, update: Update, step: Step) -> bool:
    """Returns whether it changed anything. In another queue the job joins the back of its priority."""
    before = job.gang, job.time_limit_seconds, job.queue, job.tasks
    changing.set_terms(job, update.time_limit_seconds, update.replicas)
    if update.queue and update.queue != job.queue:
        job.queue, job.queued_at = update.queue, step.edit.at.now
        job.pool = pool_of(job.queue, step.queues, step.settings)
    if job.tasks and update.max_running is not None:
        job.tasks = structs.replace(job.tasks, max_running=update.max_running or None)
    return before != (job.gang, job.time_limit_seconds, job.queue, job.tasks)


def update_text(update: Update) -> str:
    queue = [f'its queue is now "{update.queue}"'] if update.queue else []
    most = [] if update.max_running is None else [f"maxRunning is now {update.max_running or 'unlimited'}"]
    return ", ".join(changing.terms_text(update.time_limit_seconds, update.replicas) + queue + most)


async def update_job(job: JobRecord, update: Update, step: Step) -> str:
    update = await checked(job, update, step)
    if (
        update.time_limit_seconds
        and changing.needs_a_verdict(job, update.time_limit_seconds)
        and not update.force
    ):
        job.wish = Wish(update.time_limit_seconds, update.replicas, step.request_id, step.source)
        return "accepted"
    if apply_update(job, update, step):
        return step.answer(job, "accepted", update_text(update))
    return step.answer(job, "duplicate", "it is so already")
