"""The routes into a job's running pod."""

from contextlib import AbstractAsyncContextManager
from dataclasses import dataclass
from typing import Annotated

from aiohttp import web
from msgspec import Meta

from phalanx.access.door import Visit
from phalanx.adapters.kubernetes.client import Kubernetes, Object
from phalanx.adapters.kubernetes.pods import pods_path
from phalanx.adapters.kubernetes.tunnels import Tunnel, to_a_port, to_a_process
from phalanx.adapters.postgres.views_access import AccessViews
from phalanx.api.answers import json_answer
from phalanx.api.relaying import relayed
from phalanx.api.routing import Gives, Id, Routes
from phalanx.contract.senders import Deed
from phalanx.formats.files.text import quoted
from phalanx.model.errors import Declined, Denied, NoSuchJob, NotLoggedIn
from phalanx.model.jobs.gangs import JOB_ID_LABEL
from phalanx.views.reads import Row
from phalanx.views.shapes import key_of

_DEFAULT_CONTAINER = "kubectl.kubernetes.io/default-container"

routes = Routes()


@routes.add("GET", "/v1/jobs/{job_id}/exec", Gives.SOCKET)
async def execute(
    visit: Visit,
    request: web.Request,
    *,
    job_id: Id,
    pod: str,
    command: Annotated[tuple[str, ...], Meta(min_length=1, description="Once for each word.")],
    container: str | None = None,
    tty: bool = False,
) -> web.StreamResponse:
    """Runs a command in one of a job's running pods. For those who may change the job."""
    entry = await _admitted(visit, job_id, pod)
    container = _container(entry.pod, container)
    tunnel = to_a_process(entry.kubernetes, entry.pod, container, command, tty)
    return await entry.enter(request, tunnel, "exec", container=container)


@routes.add("GET", "/v1/jobs/{job_id}/attach", Gives.SOCKET)
async def attach(
    visit: Visit, request: web.Request, *, job_id: Id, pod: str, container: str | None = None
) -> web.StreamResponse:
    """Joins the input and output of a container's own process. For those who may change the job."""
    entry = await _admitted(visit, job_id, pod)
    container = _container(entry.pod, container)
    tunnel = to_a_process(entry.kubernetes, entry.pod, container, (), tty=False)
    return await entry.enter(request, tunnel, "attach", container=container)


@routes.add("GET", "/v1/jobs/{job_id}/port-forward", Gives.SOCKET)
async def port_forward(
    visit: Visit, request: web.Request, *, job_id: Id, pod: str, port: Annotated[int, Meta(ge=1, le=65535)]
) -> web.StreamResponse:
    """One TCP connection to a port of one of a job's running pods. For those who may change the job."""
    entry = await _admitted(visit, job_id, pod)
    tunnel = to_a_port(entry.kubernetes, entry.pod, port)
    return await entry.enter(request, tunnel, "portForward", port=port)


@dataclass(slots=True)
class _Entry:
    visit: Visit
    job: Row
    pod: Object
    kubernetes: Kubernetes

    async def enter(
        self, request: web.Request, tunnel: AbstractAsyncContextManager[Tunnel], action: str, **terms: object
    ) -> web.StreamResponse:
        if not web.WebSocketResponse().can_prepare(request):
            return json_answer({})
        door, job = self.visit.door, self.job
        terms |= {"pod": self.pod["metadata"]["name"]}
        deed = Deed(action, job["name"], job["namespace"], job["run_id"], terms)
        await door.commands.record(self.visit.who, deed, door.service.settings)
        return await relayed(request, tunnel, self._renew)

    async def _renew(self, token: str | None) -> None:
        visit = await self.visit.again(token)
        if visit.who.user != self.visit.who.user:
            raise NotLoggedIn("the fresh token is another person's")
        if token:
            self.visit = visit
        await visit.door.rights.require(visit.who, "get", self.job["namespace"])
        await _require_change(visit, self.job)


async def _admitted(visit: Visit, job_id: int, name: str) -> _Entry:
    views = AccessViews(await visit.at_job(job_id))
    if not (job := next(iter(await views.jobs_by_id([job_id])), None)):
        raise NoSuchJob(f"the job with the id {job_id} is no longer kept")
    await _require_change(visit, job)
    if job["source"] == "native":
        raise Denied(
            f"{key_of(job)} is a native job, whose pods Phalanx did not vet and which may be privileged; "
            "enter them with kubectl, under your own rights"
        )
    row = await views.pod_named(job_id, name)
    if row is not None and row["state"] == "running":
        kubernetes = await visit.door.clusters.of(row["cluster"])
        pod = await kubernetes.find(pods_path(job["namespace"], name))
        # The views may lag, and another pod may have taken the name.
        if pod and pod["metadata"].get("labels", {}).get(JOB_ID_LABEL) == str(job_id):
            return _Entry(visit, job, pod, kubernetes)
    raise Declined(f"{key_of(job)} has no running pod {quoted(name)}")


async def _require_change(visit: Visit, job: Row) -> None:
    if not await visit.may_change(job):
        raise Denied(f"the pods of {key_of(job)} are only for those who may change the job")


def _container(pod: Object, wanted: str | None) -> str:
    """Never an ephemeral one: someone else added that, and it may be privileged."""
    names = [each["name"] for kind in ("containers", "initContainers") for each in pod["spec"].get(kind, ())]
    if wanted and wanted not in names:
        raise Declined(f"the pod has no container {quoted(wanted)}; it has {', '.join(names)}")
    default = pod["metadata"].get("annotations", {}).get(_DEFAULT_CONTAINER)
    return wanted or str(default if default in names else names[0])
