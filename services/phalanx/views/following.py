"""Finds a job by its name, and follows jobs to their ends, through the views."""

import asyncio
import time
from collections.abc import AsyncGenerator, Awaitable, Callable, Sequence
from contextlib import suppress
from functools import partial
from typing import TypeVar

from phalanx.contract.submits import DEFAULT_NAMESPACE
from phalanx.model.errors import Denied, InvalidInput, NoSuchJob, Unavailable
from phalanx.model.jobs.commands import JobKey
from phalanx.views.reads import ENDED, Row, Views

T = TypeVar("T")

OUTAGE_SECONDS = 300


async def find_job(
    views: Views, name: str, namespace: str | None, run_id: str | None, home: str = DEFAULT_NAMESPACE
) -> Row:
    """With no run id, the newest run. With no namespace, the user's own, else the only one with it."""
    found, where = [], namespace or home
    with suppress(*() if namespace else (Denied,)):
        found = await views.jobs_named(name, where, run_id)
    if not found:
        elsewhere = await views.jobs_named(name, None, run_id)
        namespaces = sorted({job["namespace"] for job in elsewhere})
        if namespace is None and len(namespaces) > 1:
            raise InvalidInput(name, f"is a job in each of {', '.join(namespaces)}; name the namespace")
        if namespace is None and elsewhere:
            return elsewhere[0]
        message = f"there is no job {JobKey(where, name, run_id or '')}"
        if rejection := await views.last_rejection(name, namespace):
            message += f"; it was rejected: {rejection['message']}"
        elif namespaces:
            message += f"; there is one in {', '.join(namespaces)}"
        raise NoSuchJob(message)
    return found[0]


async def find_task(views: Views, array_id: int, index: int) -> Row:
    found = await views.tasks(array_id, (), index, 1)
    if not found or found[0]["array_index"] != index:
        raise NoSuchJob(f"there is no task with the index {index}")
    return found[0]


async def telling_task(views: Views, job: Row, states: Sequence[str]) -> Row:
    """For an array, its first task in the first of these states that any has. Otherwise the job itself."""
    for state in states if job["array"] else ():
        if found := await views.tasks(job["job_id"], [state], 0, 1):
            return found[0]
    return job


async def with_its_id(views: Views, job: Row) -> Row:
    """Waits until a task that is far back in its array has one, or has ended without."""
    began = time.monotonic()
    while job["job_id"] is None and job["state"] not in ENDED:
        await pause(began)
        job = await through_outages(partial(find_task, views, job["array_id"], job["array_index"]))
    return job


async def follow_jobs(views: Views, job_ids: Sequence[int]) -> AsyncGenerator[Row]:
    """Each job's row at first, and again when its state or reason has changed, until it has ended."""
    unfinished: dict[int, object] = dict.fromkeys(job_ids)
    began = time.monotonic()
    while unfinished:
        jobs = await through_outages(lambda: views.jobs_by_id(list(unfinished)))
        if gone := unfinished.keys() - {job["job_id"] for job in jobs}:
            raise NoSuchJob(f"the job with the id {min(gone)} is no longer kept")
        for job in reversed(jobs):
            if unfinished[job["job_id"]] != (status := (job["state"], job["reason"], job["attempt"])):
                unfinished[job["job_id"]] = status
                yield job
            if job["state"] in ENDED:
                del unfinished[job["job_id"]]
        if unfinished:
            await pause(began)


async def through_outages(query: Callable[[], Awaitable[T]]) -> T:
    """A wait of days should outlast a restart of the database."""
    deadline = time.monotonic() + OUTAGE_SECONDS
    while True:
        try:
            return await query()
        except Unavailable:
            if time.monotonic() > deadline:
                raise
            await asyncio.sleep(1)


async def pause(began: float) -> None:
    await asyncio.sleep(min(0.1 + (time.monotonic() - began) / 20, 2))
