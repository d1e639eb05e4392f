"""One person's share of a replica, which keeps their requests from slowing anyone else's."""

import asyncio
from collections.abc import Iterator
from contextlib import AbstractAsyncContextManager, contextmanager, nullcontext

from aiolimiter import AsyncLimiter

from phalanx.config.settings import Logins

_BURST_SECONDS = 10
_QUERIES_AT_ONCE = 3
_LARGE_BYTES = 4096
_LARGE_AT_ONCE = 4
_FOR_STREAMS = 0.75


class TooBusy(Exception):
    """One person has sent more than their share."""


class Share:
    def __init__(self, settings: Logins) -> None:
        self.queries = asyncio.Semaphore(_QUERIES_AT_ONCE)
        self._large = asyncio.Semaphore(_LARGE_AT_ONCE)
        self._settings = settings
        self._rate = AsyncLimiter(settings.requests_per_second * _BURST_SECONDS, _BURST_SECONDS)
        self._open = 0

    async def spend(self) -> None:
        if not self._rate.has_capacity():
            raise TooBusy(f"logins.requestsPerSecond is {self._settings.requests_per_second:g}")
        await self._rate.acquire()

    @contextmanager
    def opened(self) -> Iterator[None]:
        if self._open >= self._settings.open_requests:
            raise TooBusy(f"logins.openRequests is {self._settings.open_requests}")
        self._open += 1
        try:
            yield
        finally:
            self._open -= 1

    @property
    def is_crowded(self) -> bool:
        """Whether one more lasting request would leave too little room for brief ones, such as a cancel."""
        return self._open > max(1, self._settings.open_requests * _FOR_STREAMS)

    def sending(self, size: int | None) -> AbstractAsyncContextManager[None]:
        """Hold it from before a body is read until its answer: that bounds memory, and intake's backlog."""
        return self._large if size is None or size > _LARGE_BYTES else nullcontext()
