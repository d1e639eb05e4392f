"""The views, commands and logs, through the API alone."""

import asyncio
import time
import uuid
from collections.abc import AsyncGenerator, Iterator, Mapping, Sequence
from datetime import date, datetime
from typing import Any
from urllib.parse import quote

import msgspec

from phalanx.adapters.http.requests import Requests
from phalanx.config.settings import Limits
from phalanx.contract.encoding import BATCH_BYTES, BATCH_COMMANDS
from phalanx.contract.sending import checked_command
from phalanx.model.clusters import cluster_of, name_of
from phalanx.model.errors import Denied, NotLoggedIn, Unavailable
from phalanx.model.jobs.commands import JobKey
from phalanx.views.following import OUTAGE_SECONDS
from phalanx.views.reads import JobFilter, Row
from phalanx.views.wire import event_of, rows_of

_PAGE = 5000
_IDS_IN_AN_ADDRESS = 300
_NAMES_IN_AN_ADDRESS = 20
_RECONNECT_SECONDS = 0.025
"""Followers for whom the API keeps no stream open take turns, which keeps them within its rate limit."""


class Remote:
    """`Views`, where each read is documented."""

    def __init__(self, requests: Requests, limits: Limits) -> None:
        self.url = requests.url
        self._requests = requests
        self._limits = limits
        self._reconnecting = asyncio.Lock()

    async def me(self, namespace: str | None = None) -> Row:
        return await self._requests.call("GET", "/v1/me", namespace=namespace)

    async def ask(self, commands: Sequence[Mapping[str, Any]]) -> list[Row]:
        """The `accepted`, `duplicate` or `rejected` event of each. Sends none unless all are valid."""
        values, answers = [checked_command(each, uuid.uuid4().hex, self._limits)[1] for each in commands], []
        for batch in _batches(values):
            body = b'{"commands":[%b]}' % b",".join(batch)
            answers += (await self._requests.call("POST", "/v1/batches", body, may_be_silent=True))["items"]
        return list(map(event_of, answers))

    async def unquarantine(self, node: str) -> None:
        """`node` is a key."""
        path = f"/v1/nodes/{quote(name_of(node), safe='')}/quarantine"
        await self._requests.call("DELETE", path, cluster=cluster_of(node))

    async def logs(
        self, pod: Row, container: str | None, tail: int | None, follow: bool
    ) -> AsyncGenerator[bytes]:
        path, name = f"/v1/jobs/{pod['job_id']}/logs", pod["name"]
        async with self._requests.open(
            "GET", path, may_be_silent=follow, pod=name, container=container, tail=tail, follow=follow
        ) as response:
            async for chunk in response.content.iter_any():
                yield chunk

    async def now(self) -> datetime:
        return datetime.fromisoformat((await self.me())["now"])

    async def jobs(self, wanted: JobFilter, most: int, before: int | None = None) -> list[Row]:
        query = _query(wanted) | {"namespace": wanted.namespace, "text": wanted.text}
        return await self._pages("/v1/jobs", most, before, **query)

    async def namespaces_with(self, wanted: JobFilter) -> list[str]:
        return await self._names("/v1/namespaces", **_query(wanted))

    async def jobs_by_id(self, job_ids: Sequence[int]) -> list[Row]:
        ids, found = sorted(set(job_ids), reverse=True), []
        for first in range(0, len(ids), _IDS_IN_AN_ADDRESS):
            found += await self._rows("/v1/jobs-by-id", id=ids[first : first + _IDS_IN_AN_ADDRESS])
        return found

    async def jobs_named(self, name: str, namespace: str | None, run_id: str | None) -> list[Row]:
        return await self._rows("/v1/runs", name=name, namespace=namespace, run_id=run_id)

    async def names_starting(self, start: str) -> list[str]:
        return await self._names("/v1/names", start=start)

    async def tasks(self, array_id: int, states: Sequence[str], first: int, most: int) -> list[Row]:
        return await self._pages(f"/v1/jobs/{array_id}/tasks", most, first, state=states)

    async def job_file(self, job: Row) -> Row | None:
        try:
            found = await self._requests.call("GET", f"/v1/jobs/{job['array_id'] or job['job_id']}/file")
        except NotLoggedIn:
            raise
        except Denied:
            return None
        file: Row | None = found["job"]
        return file

    async def never_submitted(self, keys: Sequence[JobKey]) -> list[JobKey]:
        """They are of one namespace."""
        missing = []
        for first in range(0, len(keys), _NAMES_IN_AN_ADDRESS):
            namespace = keys[first].namespace
            names = [f"{key.name}@{key.run_id}" for key in keys[first : first + _NAMES_IN_AN_ADDRESS]]
            rows = await self._rows("/v1/unsubmitted", namespace=namespace, job=names)
            missing += [JobKey(namespace, **row) for row in rows]
        return missing

    async def next_in_line(self, each: int) -> list[Row]:
        return await self._rows("/v1/next", each=each)

    async def pods(
        self, job_id: int, most: int, role: str | None = None, index: int | None = None
    ) -> list[Row]:
        return await self._of_a_job(job_id, "pods", most, role=role, index=index)

    async def last_events(self, job_id: int, most: int) -> list[Row]:
        return (await self._of_a_job(job_id, "history", most))[::-1]

    async def evictions_of(self, job_id: int, most: int) -> list[Row]:
        return await self._of_a_job(job_id, "evictions", most)

    async def follow_events(self, job_id: int) -> AsyncGenerator[Row]:
        seq, heard_at = 0, time.monotonic()
        while job_id is not None:
            try:
                async with self._requests.open("GET", f"/v1/jobs/{job_id}/events", after=seq) as response:
                    async for line in response.content:
                        heard_at = time.monotonic()
                        if line == b"event: end\n":
                            return
                        if line.startswith(b"data: "):
                            seq = (event := event_of(msgspec.json.decode(line[6:])))["seq"]
                            yield event
            except Unavailable:
                if time.monotonic() - heard_at > OUTAGE_SECONDS:
                    raise
            await asyncio.sleep(1)
            async with self._reconnecting:
                await asyncio.sleep(_RECONNECT_SECONDS)

    async def last_rejection(self, name: str, namespace: str | None) -> Row | None:
        return next(iter(await self._rows("/v1/rejections", name=name, namespace=namespace)), None)

    async def recent_rejections(self) -> list[Row]:
        return await self._rows("/v1/rejections")

    async def usage(
        self, keys: Sequence[str], since: date, until: date | None = None, *, roll_up: bool = False
    ) -> list[Row]:
        return await self._rows("/v1/usage", by=keys, since=since, until=until, roll_up=roll_up)

    async def queues(self) -> list[Row]:
        return await self._rows("/v1/queues")

    async def nodes(self) -> list[Row]:
        return await self._rows("/v1/nodes")

    async def gpus(self) -> list[Row]:
        return await self._rows("/v1/gpus")

    async def windows(self) -> list[Row]:
        return await self._rows("/v1/windows")

    async def clusters(self) -> list[Row]:
        return await self._rows("/v1/clusters")

    async def pools(self) -> list[str]:
        return await self._names("/v1/pools")

    async def workers(self) -> list[Row]:
        return await self._rows("/v1/workers")

    async def _rows(self, path: str, **query: Any) -> list[Row]:
        return rows_of(await self._requests.call("GET", path, **query))

    async def _names(self, path: str, **query: Any) -> list[str]:
        return [row["name"] for row in await self._rows(path, **query)]

    async def _of_a_job(self, job_id: int | None, part: str, most: int, **query: Any) -> list[Row]:
        """A task that is far back in its array has no id, and none of these."""
        return [] if job_id is None else await self._pages(f"/v1/jobs/{job_id}/{part}", most, None, **query)

    async def _pages(self, path: str, most: int, cursor: object, **query: Any) -> list[Row]:
        rows: list[Row] = []
        while left := most - len(rows):
            page = await self._requests.call("GET", path, limit=min(left, _PAGE), cursor=cursor, **query)
            rows += rows_of(page)
            if (cursor := page["next"]) is None:
                break
        return rows


def _query(wanted: JobFilter) -> dict[str, Any]:
    labels = [f"{key}={value}" for key, value in wanted.labels.items()]
    return {"state": wanted.states, "queue": wanted.queue, "user": wanted.owner, "label": labels}


def _batches(values: Sequence[bytes]) -> Iterator[Sequence[bytes]]:
    first, size = 0, 0
    for place, value in enumerate(values):
        size += len(value)
        if place > first and (place - first == BATCH_COMMANDS or size > BATCH_BYTES / 2):
            yield values[first:place]
            first, size = place, len(value)
    if values:
        yield values[first:]
