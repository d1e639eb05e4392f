"""What `update` and `retry` do to a job."""

from collections.abc import Mapping
from dataclasses import replace

from msgspec import structs

from phalanx.model.errors import InvalidInput
from phalanx.model.jobs.gangs import Gang
from phalanx.model.jobs.leads import leads
from phalanx.model.jobs.slots import NO_SLOTS, Slots
from phalanx.model.life import lifecycle, members
from phalanx.model.life.records import JobRecord, JobState, Moment, Reason

_CONFLICT = "Conflict"


def resized(job: JobRecord, replicas: Mapping[str, int]) -> Gang:
    """A fixed gang that waits stays fixed. One that runs gets further pods as surplus."""
    gang, waits = job.gang, job.state is JobState.PENDING or job.tasks is not None
    for name, count in replicas.items():
        if name not in (names := [role.name for role in gang.roles]):
            raise InvalidInput(f"replicas.{name}", f"is not one of its roles, which are {', '.join(names)}")
        if count % (size := gang.role(name).subgroup_size or 1):
            raise InvalidInput(
                f"replicas.{name}", f"is {count}, which is no multiple of its subgroupSize, {size}"
            )
    if all(gang.role(name).replicas == count for name, count in replicas.items()):
        return gang
    if job.restarts_whole and not waits:
        raise InvalidInput("replicas", "cannot change while a fixed gang of a framework runs", _CONFLICT)
    total = sum(replicas.get(role.name, role.replicas) for role in gang.roles)
    stays_fixed = waits and gang.min_available == gang.replicas
    minimum = total if stays_fixed else min(gang.min_available, total)
    leading, roles = leads(gang.roles) if minimum < total else (), []
    for role in gang.roles:
        count = replicas.get(role.name, role.replicas)
        least = (
            count if stays_fixed and role.min_available == role.replicas else min(role.min_available, count)
        )
        roles.append(replace(role, replicas=count, min_available=least or int(role.name in leading)))
    return replace(
        gang, roles=tuple(roles), min_available=max(minimum, sum(each.min_available for each in roles))
    )


def needs_a_verdict(job: JobRecord, limit_seconds: int | None) -> bool:
    """Only its scheduler knows whether a job that has its nodes may keep them for longer."""
    is_longer = None not in (limit_seconds, job.time_limit_seconds) and (limit_seconds or 0) > (
        job.time_limit_seconds or 0
    )
    return is_longer and job.tasks is None and job.state is not JobState.PENDING


def set_terms(job: JobRecord, limit_seconds: int | None, replicas: Mapping[str, int]) -> None:
    """Room that is held for it was judged on the old terms, so it asks anew."""
    gang = resized(job, replicas)
    if gang is not job.gang or job.state is JobState.PENDING:
        members.drop_hold(job)
    job.gang, job.time_limit_seconds = gang, limit_seconds or job.time_limit_seconds
    sizes = {role.name: role.replicas for role in gang.roles}
    job.done = Slots((role, index) for role, index in job.done if index < sizes[role])
    job.succeeded = min(job.succeeded, len(job.done))
    for pod in job.pods:
        if pod.index >= sizes[pod.role]:
            lifecycle.stop_pod(job, pod, Reason.CANCELLED, "stopped because its role was made smaller")


def terms_text(limit_seconds: int | None, replicas: Mapping[str, int]) -> list[str]:
    limit = [f"its time limit is now {limit_seconds} s"] if limit_seconds else []
    return limit + [f"{role} now has {count} replicas" for role, count in replicas.items()]


def grant_wish(job: JobRecord, at: Moment) -> None:
    wish, job.wish = job.wish, None
    assert wish is not None
    set_terms(job, wish.time_limit_seconds, wish.replicas)
    text = ", ".join(terms_text(wish.time_limit_seconds, wish.replicas))
    lifecycle.announce(job, at, "accepted", wish.request_id, text)


def revive(job: JobRecord, at: Moment, message: str) -> None:
    """A job that failed or was cancelled joins the back of its priority, as if it were new."""
    job.attempt += job.tasks is None and job.reason != Reason.DEPENDENCY_FAILED
    job.finished_at = job.started_at = job.cleanup_at = None
    job.done, job.succeeded, job.held = NO_SLOTS, 0, False
    job.retries_used = job.setbacks = job.crashes = job.requeues = 0
    job.queued_at, job.draining_until, job.parked = (
        at.now,
        lifecycle.stopped_by(job, at),
        job.array_id is not None,
    )
    job.tasks = job.tasks and structs.replace(job.tasks, are_over=False)
    lifecycle.enter(job, at, JobState.PENDING, Reason.QUEUED, message, "requeued")
