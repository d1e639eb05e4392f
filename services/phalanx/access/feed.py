"""New events, read once for all who wait for an answer or follow jobs, and only while someone does."""

import asyncio
import time
from collections import defaultdict
from collections.abc import AsyncIterator, Collection
from contextlib import asynccontextmanager

from phalanx.adapters.postgres.views_access import AccessViews
from phalanx.runtime.backoff import wait_for
from phalanx.views.reads import Row

Key = tuple[str, object]
"""A column of `job_events` that is among `_COLUMNS`, and its value."""

_COLUMNS = ("request_id", "job_id", "namespace")
_BATCH = 2000
_MOST_UNREAD = 20_000
_GAP_SECONDS = 30
"""Ids are drawn before their transactions commit, so one that is missing is asked for again for so long."""
_MOST_GAPS = 50_000
_SHORTEST_PAUSE, _LONGEST_PAUSE = 0.002, 0.1


class Listener:
    def __init__(self) -> None:
        self.has_lost_some = False
        self._unread: list[Row] = []
        self._filled = asyncio.Event()

    def put(self, event: Row) -> None:
        if len(self._unread) < _MOST_UNREAD and not self.has_lost_some:
            self._unread.append(event)
        else:
            self.has_lost_some = True
        self._filled.set()

    async def take(self, seconds: float) -> list[Row]:
        """Empty if none came in that time."""
        await wait_for(self._filled, seconds)
        self._filled.clear()
        taken, self._unread = self._unread, []
        return taken


class Feed:
    def __init__(self, views: AccessViews) -> None:
        self._views = views
        self._listeners: defaultdict[Key, set[Listener]] = defaultdict(set)
        self._last_id: int | None = None
        self._gaps: dict[int, float] = {}
        self._joined = asyncio.Event()
        self._joined_at = 0.0

    @asynccontextmanager
    async def listening(self, keys: Collection[Key]) -> AsyncIterator[Listener]:
        """It gets every event with one of these keys that is made from now on, each job's in order."""
        if self._last_id is None:
            last_id = await self._views.last_event_id()
            self._last_id = last_id if self._last_id is None else self._last_id
        listener = Listener()
        for key in keys:
            self._listeners[key].add(listener)
        self._joined_at = time.monotonic()
        self._joined.set()
        try:
            yield listener
        finally:
            for key in set(keys):
                self._listeners[key].discard(listener)
                if not self._listeners[key]:
                    del self._listeners[key]

    async def run(self) -> None:
        """It looks most often just after someone has joined, which is when answers come."""
        while True:
            if not self._listeners or self._last_id is None:
                self._last_id, self._gaps = None, {}
                self._joined.clear()
                await self._joined.wait()
                continue
            began = time.monotonic()
            if await self._read(self._last_id) < _BATCH:
                self._joined.clear()
                await asyncio.sleep(max(_SHORTEST_PAUSE, min(time.monotonic() - began, _LONGEST_PAUSE)))
                await wait_for(self._joined, min((time.monotonic() - self._joined_at) / 8, _LONGEST_PAUSE))

    async def _read(self, last_id: int) -> int:
        events, now = await self._views.events_since(last_id, _BATCH, self._gaps), time.monotonic()
        for event in events:
            self._gaps.pop(event["id"], None)
            self._gaps |= dict.fromkeys(range(max(last_id + 1, event["id"] - _MOST_GAPS), event["id"]), now)
            last_id = max(last_id, event["id"])
            for column in _COLUMNS:
                for listener in self._listeners.get((column, event[column]), ()):
                    listener.put(event)
        self._last_id = last_id
        self._gaps = {gap: since for gap, since in self._gaps.items() if now - since < _GAP_SECONDS}
        return len(events)
