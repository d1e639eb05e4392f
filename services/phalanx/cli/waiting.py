"""`phalanx wait`."""

from typing import TYPE_CHECKING, Annotated

from typer import Exit, Option

from phalanx.cli.connecting import with_views
from phalanx.cli.naming import JobsArgument, NamespaceOption, job_named
from phalanx.cli.options import ConfigOption
from phalanx.cli.printing import Output, OutputOption, note, print_records
from phalanx.formats.people.moments import parse_duration

if TYPE_CHECKING:
    from phalanx.config.settings import Settings
    from phalanx.views.reads import Row, Views

TIMED_OUT = 124


def wait(
    jobs: JobsArgument,
    timeout: Annotated[str | None, Option(metavar="DURATION", help="Then exit 124. The jobs go on.")] = None,
    namespace: NamespaceOption = None,
    output: OutputOption = Output.TABLE,
    config: ConfigOption = None,
) -> None:
    """Wait until jobs have ended, and exit 1 unless all succeeded."""
    import asyncio

    seconds = None if timeout is None else parse_duration(timeout, "--timeout")

    async def ended(settings: "Settings", views: "Views") -> "list[Row]":
        found = [await job_named(settings, views, job, namespace) for job in jobs or ()]
        async with asyncio.timeout(seconds if any(job["finished_at"] is None for job in found) else None):
            return await report_until_ended(views, found)

    try:
        rows = with_views(config, ended)
    except TimeoutError:
        raise Exit(TIMED_OUT) from None
    if output is not Output.TABLE:
        print_records(rows, output)
    raise Exit(any(job["state"] != "succeeded" for job in rows))


async def report_until_ended(views: "Views", jobs: "list[Row]") -> "list[Row]":
    """Tells of each change on standard error."""
    import asyncio

    from phalanx.model.life.records import Reason
    from phalanx.views.following import follow_jobs, with_its_id
    from phalanx.views.shapes import key_of

    last = {}
    try:
        known = [await with_its_id(views, job) for job in jobs]
        async for job in follow_jobs(views, [job["job_id"] for job in known if job["job_id"]]):
            last[job["job_id"]] = job
            if job["reason"] != Reason.QUEUED:
                again = f" (attempt {job['attempt']})" * (job["attempt"] > 1)
                note(
                    f"{key_of(job)} {job['state']}{again}" + (f": {job['message']}" if job["message"] else "")
                )
    except asyncio.CancelledError:
        note("The jobs go on; `phalanx cancel` stops them.")
        raise
    return [last.get(job["job_id"], job) for job in known]
