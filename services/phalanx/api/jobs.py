"""The routes that read jobs."""

from collections.abc import Sequence
from typing import Annotated, Any

from msgspec import Meta

from phalanx.access.door import Visit
from phalanx.adapters.postgres.views_access import AccessViews
from phalanx.api.routing import Cursor, Gives, Id, Limit, Number, Routes
from phalanx.model.errors import Denied, InvalidInput, NoSuchJob
from phalanx.model.jobs.commands import JobKey
from phalanx.model.life.records import JobState
from phalanx.views.reads import JobFilter, Row
from phalanx.views.wire import page_json

Page = dict[str, Any]
Labels = Annotated[tuple[str, ...], Meta(description="Each is KEY=VALUE.")]

routes = Routes()


@routes.add("GET", "/v1/jobs")
async def list_jobs(
    visit: Visit,
    *,
    namespace: str | None = None,
    state: tuple[JobState, ...] = (),
    queue: str | None = None,
    user: str | None = None,
    label: Labels = (),
    text: str | None = None,
    limit: Limit = 500,
    cursor: Cursor | None = None,
) -> Page:
    """Jobs, newest first, with one row for each array. With no namespace, those of all that you may list."""
    wanted = JobFilter(state, namespace, queue, user, _labels(label), text)
    found = await AccessViews(await visit.listing(namespace)).jobs(wanted, limit + 1, cursor)
    return page_json(found[:limit], found[limit - 1]["job_id"] if len(found) > limit else None)


@routes.add("GET", "/v1/jobs-by-id")
async def jobs_by_id(visit: Visit, *, id: Annotated[tuple[Id, ...], Meta(max_length=500)]) -> Page:
    """Those of these jobs, arrays and tasks that are still kept."""
    found = await AccessViews(visit.reader(None)).jobs_by_id(id)
    for namespace in {job["namespace"] for job in found}:
        await visit.door.rights.require(visit.who, "get", namespace)
    return page_json(found)


@routes.add("GET", "/v1/runs")
async def runs(visit: Visit, *, name: str, namespace: str | None = None, run_id: str | None = None) -> Page:
    """The newest few jobs of a name, unfinished ones first."""
    return page_json(
        await AccessViews(await visit.listing(namespace, "get")).jobs_named(name, namespace, run_id)
    )


@routes.add("GET", "/v1/namespaces")
async def namespaces(
    visit: Visit,
    *,
    state: tuple[JobState, ...] = (),
    queue: str | None = None,
    user: str | None = None,
    label: Labels = (),
) -> Page:
    """The namespaces that have such jobs."""
    wanted = JobFilter(state, None, queue, user, _labels(label))
    return page_json(
        [{"name": name} for name in await AccessViews(await visit.listing()).namespaces_with(wanted)]
    )


@routes.add("GET", "/v1/names")
async def names(visit: Visit, *, start: str = "") -> Page:
    """The names of recent jobs that start so, for a shell to complete."""
    return page_json(
        [{"name": name} for name in await AccessViews(await visit.listing()).names_starting(start)]
    )


@routes.add("GET", "/v1/unsubmitted")
async def unsubmitted(visit: Visit, *, namespace: str, job: tuple[str, ...]) -> Page:
    """Those of these jobs, each NAME@RUN_ID, that were never submitted."""
    keys = [JobKey(namespace, *each.split("@", 1)) for each in job]
    found = await AccessViews(await visit.listing(namespace, "get")).never_submitted(keys)
    return page_json([{"name": key.name, "run_id": key.run_id} for key in found])


@routes.add("GET", "/v1/next")
async def next_in_line(visit: Visit, *, each: Annotated[int, Meta(ge=1, le=1000)] = 10) -> Page:
    """The first pending jobs of every queue."""
    return page_json(await AccessViews(await visit.listing()).next_in_line(each))


@routes.add("GET", "/v1/rejections")
async def rejections(visit: Visit, *, namespace: str | None = None, name: str | None = None) -> Page:
    """The rejections of the last hour. With a name, the event of that job's last."""
    views = AccessViews(await visit.listing(namespace))
    if name is None:
        return page_json(await views.recent_rejections())
    return page_json(list(filter(None, [await views.last_rejection(name, namespace)])))


@routes.add("GET", "/v1/jobs/{job_id}", Gives.OBJECT)
async def job(visit: Visit, *, job_id: Id) -> Row:
    """A job, an array or a task."""
    row: Row = page_json([await _job(visit, job_id)])["items"][0]
    return row


@routes.add("GET", "/v1/jobs/{job_id}/file", Gives.OBJECT)
async def job_file(visit: Visit, *, job_id: Id) -> Row:
    """What was submitted, as `job`. It may hold secrets, so it is only for those who may change the job."""
    if not await visit.may_change(found := await _job(visit, job_id)):
        raise Denied("what was submitted is only for those who may change the job")
    return {"job": await AccessViews(await visit.at_job(job_id)).job_file(found)}


@routes.add("GET", "/v1/jobs/{job_id}/tasks")
async def tasks(
    visit: Visit, *, job_id: Id, state: tuple[JobState, ...] = (), limit: Limit = 500, cursor: Number = 0
) -> Page:
    """An array's tasks, by index. The cursor is the first index."""
    found = await AccessViews(await visit.at_job(job_id)).tasks(job_id, state, cursor, limit + 1)
    return page_json(found[:limit], found[limit]["array_index"] if len(found) > limit else None)


@routes.add("GET", "/v1/jobs/{job_id}/pods")
async def pods(
    visit: Visit,
    *,
    job_id: Id,
    role: str | None = None,
    index: Number | None = None,
    limit: Limit = 500,
    cursor: Cursor = 0,
) -> Page:
    """A job's pods, those of its latest attempt first."""
    views = AccessViews(await visit.at_job(job_id))
    return _counted(await views.pods(job_id, limit + 1, role, index, skip=cursor), limit, cursor)


@routes.add("GET", "/v1/jobs/{job_id}/history")
async def history(visit: Visit, *, job_id: Id, limit: Limit = 500, cursor: Cursor = 0) -> Page:
    """A job's rows of `job_events`, newest first."""
    views = AccessViews(await visit.at_job(job_id))
    return _counted((await views.last_events(job_id, limit + 1, skip=cursor))[::-1], limit, cursor)


@routes.add("GET", "/v1/jobs/{job_id}/evictions")
async def evictions(visit: Visit, *, job_id: Id, limit: Limit = 500, cursor: Cursor = 0) -> Page:
    """A job's evicted pods, newest first."""
    views = AccessViews(await visit.at_job(job_id))
    return _counted(await views.evictions_of(job_id, limit + 1, skip=cursor), limit, cursor)


async def _job(visit: Visit, job_id: int) -> Row:
    if not (found := await AccessViews(await visit.at_job(job_id)).jobs_by_id([job_id])):
        raise NoSuchJob(f"the job with the id {job_id} is no longer kept")
    return found[0]


def _counted(rows: Sequence[Row], limit: int, skipped: int) -> Page:
    return page_json(rows[:limit], skipped + limit if len(rows) > limit else None)


def _labels(texts: Sequence[str]) -> dict[str, str]:
    if not all("=" in text for text in texts):
        raise InvalidInput("label", "is not KEY=VALUE")
    return {key: value for key, _, value in (text.partition("=") for text in texts)}
