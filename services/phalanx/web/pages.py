"""The pages of jobs, queues, nodes and evictions. Each shows a bounded number of rows."""

import re
from collections import Counter
from datetime import datetime

from aiohttp import web

from phalanx.adapters.postgres.views_dashboard import DashboardViews
from phalanx.model.errors import InvalidInput, NoSuchJob
from phalanx.model.life.records import JobState
from phalanx.views.following import find_job
from phalanx.views.reads import JobFilter
from phalanx.views.shapes import (
    gpu_summary,
    node_resources,
    queue_resources,
    queue_tree,
    users_of,
    whole_nodes,
)
from phalanx.web.caching import Recent
from phalanx.web.rendering import render

_PAGE = 50
_ROWS_OF_A_JOB = 200
_NODES = 500


class Pages:
    def __init__(self, views: DashboardViews) -> None:
        self._views = views
        self._nodes = Recent(views.nodes)
        self._gpus = Recent(views.gpus)

    async def jobs(self, request: web.Request) -> web.Response:
        query = {name: request.query.get(name, "").strip() for name in ("q", "state", "queue")}
        before = request.query.get("before", "")
        if not re.fullmatch("[0-9]{0,18}", before):
            raise InvalidInput("before", "is not a job's id")
        states = [query["state"]] if query["state"] else []
        wanted = JobFilter(states, queue=query["queue"] or None, text=query["q"])
        jobs = await self._views.jobs(wanted, _PAGE + 1, int(before) if before else None)
        return render(
            request,
            "jobs.html",
            now=await self._views.now(),
            jobs=jobs[:_PAGE],
            query=query,
            states=[state.value for state in JobState],
            queues=sorted({row["name"] for row in await self._views.queues()} | ({query["queue"]} - {""})),
            is_first=not before,
            older=jobs[_PAGE - 1]["job_id"] if len(jobs) > _PAGE else None,
        )

    async def job(self, request: web.Request) -> web.Response:
        views, job_id = self._views, int(request.match_info["id"])
        if not (found := await views.jobs_by_id([job_id])):
            raise NoSuchJob(f"no job has the id {job_id}, or it is no longer kept")
        return render(
            request,
            "job.html",
            now=await views.now(),
            job=found[0],
            pods=await views.pods(job_id, _ROWS_OF_A_JOB),
            events=await views.last_events(job_id, _ROWS_OF_A_JOB),
            evictions=await views.evictions_of(job_id, _ROWS_OF_A_JOB),
            tasks=found[0]["array"]
            and await views.tasks(job_id, request.query.getall("state", []), 0, _ROWS_OF_A_JOB),
            most=_ROWS_OF_A_JOB,
        )

    async def job_by_name(self, request: web.Request) -> web.Response:
        job = await find_job(self._views, request.match_info["name"], request.match_info["namespace"], None)
        raise web.HTTPFound(f"/jobs/{job['job_id']}")

    async def queues(self, request: web.Request) -> web.Response:
        rows = await self._views.queues()
        return render(request, "queues.html", queues=queue_tree(rows), resources=queue_resources(rows))

    async def nodes(self, request: web.Request) -> web.Response:
        rows, gpus = await self._nodes.get(), await self._gpus.get()
        nodes = sorted(whole_nodes(rows, gpus), key=lambda node: _natural(node["name"]))
        after = _natural(request.query.get("after", ""))
        rest = [node for node in nodes if _natural(node["name"]) > after]
        return render(
            request,
            "nodes.html",
            nodes=rest[:_NODES],
            statuses=Counter(node["status"] for node in nodes),
            resources=node_resources(rows),
            gpu_summary=gpus and gpu_summary(gpus),
            users_of=users_of,
            windows=await self._views.windows(),
            is_first=len(rest) == len(nodes),
            after=rest[_NODES - 1]["name"] if len(rest) > _NODES else None,
        )

    async def evictions(self, request: web.Request) -> web.Response:
        before = None
        if at := request.query.get("at"):
            try:
                before = datetime.fromisoformat(at), request.query.get("pod", "")
            except ValueError:
                raise InvalidInput("at", "is not a time") from None
        rows = await self._views.evictions(_PAGE + 1, before)
        return render(
            request,
            "evictions.html",
            now=await self._views.now(),
            evictions=rows[:_PAGE],
            is_first=before is None,
            last=rows[_PAGE - 1] if len(rows) > _PAGE else None,
        )


def _natural(name: str) -> tuple[str, str]:
    """Puts gpu-9 before gpu-10."""
    return re.sub("[0-9]+", lambda digits: digits[0].zfill(20), name), name
