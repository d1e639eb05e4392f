"""Lists a kind of object and follows its changes, through EOF, 410, 429 and outages."""

import asyncio
import random
import time
from collections.abc import AsyncIterator, Callable, Mapping
from dataclasses import dataclass
from typing import Generic, TypeVar

import aiohttp
import msgspec

from phalanx.adapters.kubernetes.client import Kubernetes, Object, Refused, decode
from phalanx.model.errors import Unavailable
from phalanx.runtime.backoff import Backoff

T = TypeVar("T")

_PAGE = 1000
_PARSED_AT_ONCE = 50
_LIST_TIMEOUT = aiohttp.ClientTimeout(total=120)
_WATCH_SECONDS = 60
_MISSING_KIND_POLL_SECONDS = 3


@dataclass(frozen=True, slots=True)
class Listed(Generic[T]):
    """All objects that exist. It replaces what was known: any other has been deleted.

    A kind whose CRD is not installed has none.
    """

    items: list[T]


@dataclass(frozen=True, slots=True)
class Changed(Generic[T]):
    """Objects in the order of their changes, each with whether it was deleted. Empty after a reconnect."""

    items: list[tuple[T, bool]]


@dataclass(frozen=True, slots=True)
class Interrupted:
    """What is known may be out of date until the next `Listed` or `Changed`."""

    cause: str


Update = Listed[T] | Changed[T] | Interrupted


async def watch(
    client: Kubernetes, path: str, parse: Callable[[Object], T], params: Mapping[str, str] | None = None
) -> AsyncIterator[Update[T]]:
    """Never ends. `parse` sees each object once, so that a long list is never held as JSON."""
    backoff, version, served = Backoff(), None, True
    while True:
        try:
            if version is None:
                items, version = await list_all(client, path, parse, params)
                served = True
                yield Listed(items)
                del items
            began = time.monotonic()
            async for changes, latest in _stream(client, path, parse, {**(params or {})}, version):
                version = latest
                yield Changed(changes)
            if time.monotonic() - began > 1:
                backoff.reset()
            await asyncio.sleep(backoff.delay())
        except Refused as refusal:
            if refusal.status == 404 and path.startswith("/apis/"):
                if served:
                    yield Listed([])
                version, served = None, False
                await asyncio.sleep(_MISSING_KIND_POLL_SECONDS)
                continue
            if refusal.status == 410:
                version = None
            if served:
                yield Interrupted(f"{path}: {refusal}")
            await asyncio.sleep(refusal.retry_after_seconds if refusal.status == 429 else backoff.delay())
        except Unavailable as outage:
            if served:
                yield Interrupted(str(outage))
            await asyncio.sleep(backoff.delay())


async def list_all(
    client: Kubernetes, path: str, parse: Callable[[Object], T], params: Mapping[str, str] | None = None
) -> tuple[list[T], str]:
    """One consistent list and its resource version. The server prepares each page while we parse the last."""

    async def fetch(token: str = "") -> Object:
        query = {**(params or {}), "limit": str(_PAGE)} | ({"continue": token} if token else {})
        async with client.open("GET", path, params=query, timeout=_LIST_TIMEOUT) as response:
            return decode(await response.read())

    async def take(page: Object) -> None:
        for count, item in enumerate(page["items"] or ()):
            if count % _PARSED_AT_ONCE == 0:
                await asyncio.sleep(0)
            items.append(parse(item))

    items: list[T] = []
    page = await fetch()
    while token := page["metadata"].get("continue"):
        following = asyncio.create_task(fetch(token))
        try:
            await take(page)
            page = await following
        finally:
            following.cancel()
    await take(page)
    return items, page["metadata"]["resourceVersion"]


async def _stream(
    client: Kubernetes, path: str, parse: Callable[[Object], T], query: dict[str, str], version: str
) -> AsyncIterator[tuple[list[tuple[T, bool]], str]]:
    """The changes that each read brings, with the version reached. An error event raises `Refused`."""
    seconds = random.randint(_WATCH_SECONDS, 2 * _WATCH_SECONDS)
    query |= {"watch": "1", "resourceVersion": version, "allowWatchBookmarks": "true"}
    query["timeoutSeconds"] = str(seconds)
    # The server ends the watch in time, so a longer silence is a dead connection.
    timeout = aiohttp.ClientTimeout(connect=10, sock_read=seconds + 10)
    async with client.open("GET", path, params=query, timeout=timeout) as response:
        yield [], version
        unfinished = b""
        async for chunk in response.content.iter_any():
            *lines, unfinished = (unfinished + chunk).split(b"\n")
            changes: list[tuple[T, bool]] = []
            for line in lines:
                event = decode(line)
                found = event["object"]
                if event["type"] == "ERROR":
                    # Whatever went wrong, a fresh list is the safe way on, and it covers `changes`.
                    raise Refused(410, msgspec.json.encode(found))
                version = found["metadata"]["resourceVersion"]
                if event["type"] != "BOOKMARK":
                    changes.append((parse(found), event["type"] == "DELETED"))
            yield changes, version
