"""The routes that go on: events, and logs."""

from collections.abc import AsyncGenerator
from contextlib import aclosing
from functools import partial

from aiohttp import web

from phalanx.access.door import Visit
from phalanx.access.following import events_of_a_job, events_of_a_namespace, events_so_far
from phalanx.adapters.pod_logs import read_pod_logs
from phalanx.adapters.postgres.views_access import AccessViews
from phalanx.api.answers import encode, streamed
from phalanx.api.routing import Gives, Id, Number, Routes
from phalanx.model.errors import InvalidInput, NoLogs
from phalanx.views.reads import Row
from phalanx.views.wire import event_json

_END = b"event: end\ndata: {}\n\n"

routes = Routes()


@routes.add("GET", "/v1/jobs/{job_id}/events", Gives.EVENTS)
async def job_events(visit: Visit, request: web.Request, *, job_id: Id, after: Id = 0) -> web.StreamResponse:
    """A job's events after this `seq`, each once and in order. When the job has ended, `end` follows.

    If you have many requests open, it closes after the events so far, with no `end`; ask again.
    """
    views = AccessViews(await visit.at_job(job_id))
    seq, namespace = _resumed(request) or after, await visit.door.namespace_of(job_id)
    if visit.share.is_crowded:
        chunks = _so_far(views, job_id, seq)
    else:
        chunks = _server_sent(events_of_a_job(visit.door.feed, views, job_id, seq), "seq", _END)
    return await streamed(request, "text/event-stream", chunks, lambda: visit.renew(namespace, "get"))


@routes.add("GET", "/v1/events", Gives.EVENTS)
async def events(
    visit: Visit, request: web.Request, *, namespace: str, after: Id | None = None
) -> web.StreamResponse:
    """A namespace's events from now on, or after this `id`: at least once, and each job's in order."""
    views = AccessViews(await visit.listing(namespace))
    batches = events_of_a_namespace(visit.door.feed, views, namespace, _resumed(request) or after)
    chunks = _server_sent(batches, "id", b"")
    return await streamed(request, "text/event-stream", chunks, lambda: visit.renew(namespace, "list"))


@routes.add("GET", "/v1/jobs/{job_id}/logs", Gives.BYTES)
async def logs(
    visit: Visit,
    request: web.Request,
    *,
    job_id: Id,
    pod: str,
    container: str | None = None,
    tail: Number | None = None,
    follow: bool = False,
) -> web.StreamResponse:
    """The output of one of a job's pods, from the archive once the pod is gone."""
    if (found := await AccessViews(await visit.at_job(job_id)).pod_named(job_id, pod)) is None:
        raise NoLogs("the job has no pod of that name")
    door = visit.door
    chunks = read_pod_logs(
        door.service.settings, await door.clusters.for_logs(found["cluster"]), found, container, tail, follow
    )
    # A log cannot be resumed, and a token may last only minutes. So, as with kubectl, it outlasts the token.
    renew = partial(door.rights.require, visit.who, "get", found["namespace"])
    return await streamed(request, "application/octet-stream", chunks, renew)


def _resumed(request: web.Request) -> int:
    if not (last := request.headers.get("Last-Event-ID", "0")).isdecimal() or len(last) > 18:
        raise InvalidInput("Last-Event-ID", "is not the id of an event")
    return int(last)


async def _server_sent(batches: AsyncGenerator[list[Row]], key: str, ending: bytes) -> AsyncGenerator[bytes]:
    async with aclosing(batches):
        async for batch in batches:
            yield _chunk(batch, key)
    yield ending


async def _so_far(views: AccessViews, job_id: int, seq: int) -> AsyncGenerator[bytes]:
    has_ended, events = await events_so_far(views, job_id, seq)
    yield _chunk(events, "seq") + _END * has_ended


def _chunk(events: list[Row], key: str) -> bytes:
    return (
        b"".join(b"id: %d\ndata: %b\n\n" % (each[key], encode(event_json(each))) for each in events)
        or b":\n\n"
    )
