"""What a visitor who has logged in does with a job: changes it, and reads its pods' output."""

import re
from contextlib import aclosing

from aiohttp import web

from phalanx.access.door import Visit
from phalanx.adapters.kubernetes.client import Refused
from phalanx.adapters.pod_logs import read_pod_logs
from phalanx.adapters.postgres.views_access import AccessViews
from phalanx.contract.encoding import encode_command
from phalanx.model.errors import Declined, NoSuchJob, Unavailable
from phalanx.views.reads import Row
from phalanx.web.keys import VISIT
from phalanx.web.rendering import render
from phalanx.web.visits import show

_LINES = 1000
_MOST_BYTES = 512 * 1024
_COLOUR = re.compile(r"\x1b\[[0-9;]*[A-Za-z]")


async def open_to(visit: Visit, job: Row) -> list[str]:
    """The commands that its state allows, and that this visitor may send."""
    if job["finished_at"]:
        fitting = ["retry"] * (job["state"] != "succeeded" and job["source"] == "kafka")
    else:
        waits = job["array"]["pending"] if job["array"] else job["state"] == "pending"
        fitting = ["release" if job["held"] else "hold"] * bool(waits) + ["cancel"]
    return [
        each for each in fitting if await visit.may_change(job, "delete" if each == "cancel" else "update")
    ]


async def change(request: web.Request) -> web.Response:
    job = await _job(request)
    tasks = None if job["array_index"] is None else str(job["array_index"])
    named = {"namespace": job["namespace"], "name": job["name"], "runId": job["run_id"], "indexes": tasks}
    (answer,) = await request[VISIT].ask([encode_command({request.match_info["verb"]: named}, "")])
    if answer["type"] == "rejected":
        status = 403 if answer["reason"] == "Forbidden" else 409
        return render(request, "problem.html", status, message=f"It was refused: {answer['message']}.")
    raise web.HTTPSeeOther(f"/jobs/{job['job_id']}")


async def output(request: web.Request) -> web.Response:
    visit, job, container = request[VISIT], await _job(request), request.query.get("container", "").strip()
    views = AccessViews(await visit.at_job(job["job_id"]))
    if (pod := await views.pod_named(job["job_id"], request.match_info["pod"])) is None:
        raise web.HTTPNotFound
    kept, problem, door = b"", "", visit.door
    try:
        chunks = read_pod_logs(
            door.service.settings,
            await door.clusters.for_logs(pod["cluster"]),
            pod,
            container or None,
            _LINES,
            False,
        )
        async with aclosing(chunks):
            async for chunk in chunks:
                kept = (kept + chunk)[-_MOST_BYTES:]
    except (Declined, Refused, Unavailable) as error:
        problem = str(error)
    text = _COLOUR.sub("", kept.decode(errors="replace"))
    return await show(
        request, "logs.html", job=job, pod=pod, container=container, text=text, problem=problem, most=_LINES
    )


async def _job(request: web.Request) -> Row:
    job_id = int(request.match_info["id"])
    if not (found := await AccessViews(await request[VISIT].at_job(job_id)).jobs_by_id([job_id])):
        raise NoSuchJob(f"the job with the id {job_id} is no longer kept")
    return found[0]
