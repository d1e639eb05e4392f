"""Lets any number of open pages share one run of a costly query."""

import asyncio
import time
from collections.abc import Awaitable, Callable
from typing import Generic, TypeVar

from phalanx.adapters.postgres.views_connection import TooSlow

T = TypeVar("T")

_LEAST_SECONDS = 1
_REST_PER_WORK = 10


class Recent(Generic[T]):
    """Keeps an answer for ten times as long as it took: a large cluster gets older figures, not more load."""

    def __init__(self, load: Callable[[], Awaitable[T]]) -> None:
        self._load = load
        self._lock = asyncio.Lock()
        self._answer: T | TooSlow
        self._stale_at = float("-inf")

    async def get(self) -> T:
        async with self._lock:
            if (began := time.monotonic()) >= self._stale_at:
                try:
                    self._answer = await self._load()
                except TooSlow as error:
                    self._answer = error
                ended = time.monotonic()
                self._stale_at = ended + max(_LEAST_SECONDS, _REST_PER_WORK * (ended - began))
        if isinstance(self._answer, TooSlow):
            raise self._answer.with_traceback(None)
        return self._answer
