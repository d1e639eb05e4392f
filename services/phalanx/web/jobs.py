"""The list of jobs, and the page of one."""

import re
from dataclasses import dataclass, fields
from functools import partial

from aiohttp import web

from phalanx.adapters.postgres.views_connection import TooSlow
from phalanx.adapters.postgres.views_dashboard import DashboardViews, Matches
from phalanx.model.errors import InvalidInput, NoSuchJob
from phalanx.model.life.records import JobState
from phalanx.views.following import find_job, find_task
from phalanx.views.reads import JobFilter, Row
from phalanx.views.search import Address
from phalanx.views.shapes import queue_tree
from phalanx.web.actions import open_to
from phalanx.web.keys import LOG_LINK, VISIT
from phalanx.web.paging import Page, page_of
from phalanx.web.visits import recent, show, views_of

_ROWS_OF_A_JOB = 200
_STATES = [state.value for state in JobState]
_ENDED_SECONDS = {"1h": 3600, "24h": 86400, "7d": 7 * 86400}


@dataclass(frozen=True, slots=True)
class JobQuery:
    """The search form, and so the address of a list."""

    q: str = ""
    state: str = ""
    queue: str = ""
    ended: str = ""

    def wanted(self) -> JobFilter:
        if self.ended and self.ended not in _ENDED_SECONDS:
            raise InvalidInput("ended", f"must be one of {', '.join(_ENDED_SECONDS)}")
        return JobFilter(
            [self.state] if self.state else [],
            queue=self.queue or None,
            text=self.q,
            ended_within_seconds=_ENDED_SECONDS.get(self.ended),
        )


async def matches_of(request: web.Request, query: JobQuery) -> Matches | None:
    """The one count behind a tile and its list. None if it takes too long."""
    try:
        return await recent(request, query, partial(views_of(request).matches, query.wanted()))
    except TooSlow:
        return None


async def listing(request: web.Request) -> web.Response:
    views = views_of(request)
    query = JobQuery(**{each.name: request.query.get(each.name, "").strip() for each in fields(JobQuery)})
    older, newer = partial(views.jobs, query.wanted()), partial(views.jobs_after, query.wanted())
    try:
        page = await page_of(older, newer, _number(request, "before"), _number(request, "after"))
    except TooSlow:
        page = None
    tree = queue_tree(await views.queues())
    return await show(
        request,
        "jobs.html",
        page=page,
        matches=page and await _count(request, query, page),
        query=query,
        states=_STATES,
        spans={span: f"Ended within {span}" for span in _ENDED_SECONDS},
        queues={each["name"]: "\N{EM SPACE}" * each["depth"] + each["name"] for each in tree},
    )


async def _count(request: web.Request, query: JobQuery, page: Page[Row]) -> Matches | None:
    if page.is_first and page.is_last and not any(job["array"] for job in page.items):
        return Matches(len(page.items))
    return await matches_of(request, query)


async def by_id(request: web.Request) -> web.Response:
    views, job_id = views_of(request), int(request.match_info["id"])
    if not (found := await views.jobs_by_id([job_id])):
        raise NoSuchJob(f"no job has the id {job_id}, or it is no longer kept")
    if visit := request.get(VISIT):
        await visit.at_job(job_id)
    job, states = found[0], request.query.getall("state", [])
    if job["array"]:
        counts = {state: job["array"].get(state, 0) for state in _STATES}
        members = await _tasks(views, job, states, _number(request, "first") or 0)
    else:
        counts = await views.pod_counts(job_id)
        members = await views.pods_failed_first(job_id, states, _ROWS_OF_A_JOB + 1)
    return await show(
        request,
        "job.html",
        job=job,
        actions=await open_to(visit, job) if visit else [],
        confirming=request.query.get("confirm"),
        log_template=request.app[LOG_LINK] or None,
        members=members[:_ROWS_OF_A_JOB],
        first_left_out=next(iter(members[_ROWS_OF_A_JOB:]), None),
        counts={state: counts[state] for state in _STATES if counts.get(state)},
        states=states,
        events=await views.last_events(job_id, _ROWS_OF_A_JOB),
        evictions=await views.evictions_with(job, _ROWS_OF_A_JOB, as_asker=False),
        victims=await views.evictions_with(job, _ROWS_OF_A_JOB, as_asker=True),
        most=_ROWS_OF_A_JOB,
    )


async def _tasks(views: DashboardViews, array: Row, states: list[str], first: int) -> list[Row]:
    """Those in these states, or else the failed ones and then the rest. As in the array's counts, the
    running ones include those that are starting."""
    if states:
        groups = [states + ["starting"] * ("running" in states)]
    else:
        groups = [["failed"], [state for state in _STATES if state != "failed"]]
    found: list[Row] = []
    for group in groups:
        found += await views.tasks(array["job_id"], group, first, _ROWS_OF_A_JOB + 1 - len(found))
    return found


async def by_name(request: web.Request) -> web.Response:
    views, address = views_of(request), Address.of("{namespace}/{name}".format_map(request.match_info))
    job = await find_job(views, address.name, address.namespace, address.run_id)
    if address.index is not None:
        job = await find_task(views, job["job_id"], address.index)
    if job["job_id"] is None:
        raise web.HTTPFound(f"/jobs/{job['array_id']}?state={job['state']}&first={job['array_index']}")
    raise web.HTTPFound(f"/jobs/{job['job_id']}")


def _number(request: web.Request, name: str) -> int | None:
    if not re.fullmatch("[0-9]{0,18}", text := request.query.get(name, "")):
        raise InvalidInput(name, "is not a whole number")
    return int(text) if text else None
