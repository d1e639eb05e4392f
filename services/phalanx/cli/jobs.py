"""`phalanx jobs`."""

from collections.abc import AsyncIterator, Sequence
from datetime import datetime
from typing import TYPE_CHECKING, Annotated

from typer import Argument, Option

from phalanx.cli.connecting import with_views
from phalanx.cli.naming import LabelOption, job_named, selector_of
from phalanx.cli.options import ConfigOption
from phalanx.cli.printing import Listing, Output, OutputOption, Table, note
from phalanx.model.errors import InvalidInput
from phalanx.model.life.records import JobState

if TYPE_CHECKING:
    from phalanx.config.settings import Settings
    from phalanx.views.reads import JobFilter, Row, Views

_FOR_PEOPLE = 100
_PAGE = 5000
_WATCH_SECONDS = 0.5
_HEADERS = ("NAMESPACE", "NAME", "QUEUE", "USER", "PRIORITY", "STATE", "PODS", "TIME", "AGE", "REASON")


def jobs(
    text: Annotated[
        str | None, Argument(help="Words to find: a name, user, queue, NAMESPACE/NAME@RUN or LABEL=VALUE.")
    ] = None,
    state: Annotated[list[JobState] | None, Option("--state", "-s", help="Repeatable.")] = None,
    namespace: Annotated[
        str | None, Option("--namespace", "-n", metavar="NAME", help="Default: all.")
    ] = None,
    queue: Annotated[str | None, Option("--queue", "-q", metavar="NAME", help="Default: all.")] = None,
    user: Annotated[str | None, Option("--user", "-u", metavar="NAME", help="Default: all.")] = None,
    label: LabelOption = None,
    tasks: Annotated[bool, Option("--tasks", help="List the tasks of the array of this name.")] = False,
    limit: Annotated[
        int | None,
        Option(
            min=1, max=10**9, metavar="N", help="The newest N. Default: 100 in a table or a watch, else all."
        ),
    ] = None,
    watch: Annotated[bool, Option("--watch", "-w", help="Go on, and print each job that changes.")] = False,
    output: OutputOption = Output.TABLE,
    config: ConfigOption = None,
) -> None:
    """List jobs, newest first."""
    from phalanx.views.reads import JobFilter

    wanted = JobFilter([each.value for each in state or ()], namespace, queue, user, selector_of(label), text)
    if tasks:
        if watch or not text:
            raise InvalidInput("--tasks", "needs an array's name, and cannot go with --watch")
        with_views(config, lambda settings, views: _list_tasks(settings, views, wanted, limit, output))
    elif watch:
        with_views(config, lambda _, views: _watch(views, wanted, limit or _FOR_PEOPLE, output))
    elif output is Output.TABLE:
        with_views(config, lambda _, views: _show(views, wanted, limit))
    else:
        with_views(config, lambda _, views: _export(views, wanted, limit, output))


async def _show(views: "Views", wanted: "JobFilter", limit: int | None) -> None:
    now, most = await views.now(), limit or _FOR_PEOPLE
    found = [job async for page in _pages(views, wanted, most + 1) for job in page]
    if not found:
        note("No jobs.")
        return
    Table(_HEADERS).add(_cells(job, now) for job in found[:most])
    if len(found) > most and limit is None:
        note(f"These are the newest {most}; --limit shows more.")
    if wanted.labels and len({job["namespace"] for job in found}) > 1:
        note("These are in several namespaces. `phalanx cancel --label` reaches one, unless you add -A.")


async def _list_tasks(
    settings: "Settings", views: "Views", wanted: "JobFilter", limit: int | None, output: Output
) -> None:
    array = await job_named(settings, views, wanted.text or "", wanted.namespace)
    if not array["array"]:
        raise InvalidInput("--tasks", f"is for an array, and {array['name']} is not one")
    most = limit or (_FOR_PEOPLE if output is Output.TABLE else array["array"]["tasks"])
    now, table, listing, first = await views.now(), Table(_HEADERS), Listing(output), 0
    while most and (page := await views.tasks(array["job_id"], wanted.states, first, min(most, 20 * _PAGE))):
        if output is Output.TABLE:
            table.add(_cells(task, now) for task in page)
        else:
            listing.add(page)
        most, first = most - len(page), page[-1]["array_index"] + 1
    if output is not Output.TABLE:
        listing.end()
    elif not first:
        note("No tasks.")
    elif not (most or limit) and array["array"]["tasks"] > _FOR_PEOPLE:
        note(f"These are the first {_FOR_PEOPLE}; --limit shows more.")


async def _export(views: "Views", wanted: "JobFilter", limit: int | None, output: Output) -> None:
    listing = Listing(output)
    async for page in _pages(views, wanted, limit or 2**62):
        listing.add(page)
    listing.end()


async def _pages(views: "Views", wanted: "JobFilter", most: int) -> "AsyncIterator[list[Row]]":
    before = None
    while most:
        size = min(most, _PAGE)
        page = await views.jobs(wanted, size, before)
        yield page
        if len(page) < size:
            return
        most, before = most - size, page[-1]["job_id"]


async def _watch(views: "Views", wanted: "JobFilter", most: int, output: Output) -> None:
    """An unfinished job that leaves the list is followed for as long as it matches, and once more."""
    import asyncio
    import time

    from phalanx.views.following import through_outages

    table, listing = Table(_HEADERS), Listing(output, endless=True)
    shown: dict[int, Row] = {}

    async def look() -> tuple[datetime, "list[Row]"]:
        listed = await views.jobs(wanted, most)
        left = {job_id for job_id, job in shown.items() if _is_followed(job, wanted.states)}
        left -= {job["job_id"] for job in listed}
        return await views.now(), listed + (await views.jobs_by_id(list(left)) if left else [])

    await views.now()
    while True:
        began = time.monotonic()
        now, found = await through_outages(look)
        changed = [job for job in reversed(found) if _status(job) != _status(shown.get(job["job_id"], {}))]
        shown = {job["job_id"]: job for job in found}
        if output is Output.TABLE:
            table.add(_cells(job, now) for job in changed)
        else:
            listing.add(changed)
        await asyncio.sleep(max(_WATCH_SECONDS, 10 * (time.monotonic() - began)))


def _is_followed(job: "Row", states: Sequence[str]) -> bool:
    return job["finished_at"] is None and (not states or job["state"] in states)


def _status(job: "Row") -> list[object]:
    return [
        job.get(column)
        for column in ("state", "reason", "attempt", "priority", "running", "succeeded", "array")
    ]


def _cells(job: "Row", now: datetime) -> list[object]:
    from phalanx.formats.people.display import duration
    from phalanx.views.shapes import name_of, progress_of, run_seconds, task_counts

    ran = run_seconds(job, now)
    return [
        job["namespace"],
        name_of(job) + (f"@{job['run_id']}" if job["run_id"] else ""),
        *(job["queue"], job["owner"], job["priority"], job["state"]),
        progress_of(job),
        None if ran is None else duration(ran),
        duration((now - job["submitted_at"]).total_seconds()),
        f"array: {task_counts(job['array'])}" if job["array"] else job["reason"],
    ]
