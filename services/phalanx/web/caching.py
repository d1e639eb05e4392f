"""Lets any number of open pages share one run of a costly query."""

import asyncio
import time
from collections.abc import Awaitable, Callable, Hashable
from typing import Any, Generic, TypeVar
from weakref import WeakKeyDictionary

from phalanx.adapters.postgres.views_connection import TooSlow
from phalanx.model.errors import Unavailable

T = TypeVar("T")

_LEAST_SECONDS = 1
_REST_PER_WORK = 10
_MOST_KEYS = 200


class Recent(Generic[T]):
    """Keeps an answer for ten times as long as it took: a large cluster gets older figures, not more load.

    The quicker of the last two runs counts, since one that sat out a stall of the database says nothing of
    its cost. A failure is shared too, so that visitors do not queue up to meet it one by one.
    """

    def __init__(self) -> None:
        self._lock = asyncio.Lock()
        self._answer: T | Unavailable
        self._stale_at = float("-inf")
        self._last_seconds = 0.0

    async def get(self, load: Callable[[], Awaitable[T]]) -> T:
        async with self._lock:
            if (began := time.monotonic()) >= self._stale_at:
                try:
                    self._answer = await load()
                except Unavailable as error:
                    self._answer = _bare(error)
                ended = time.monotonic()
                is_outage = isinstance(self._answer, Unavailable) and not isinstance(self._answer, TooSlow)
                seconds = 0 if is_outage else ended - began
                rest = max(_LEAST_SECONDS, _REST_PER_WORK * min(seconds, self._last_seconds))
                self._stale_at, self._last_seconds = ended + rest, seconds
        if isinstance(self._answer, Unavailable):
            raise _bare(self._answer)
        return self._answer


def _bare(error: Unavailable) -> Unavailable:
    """With no traceback, which would keep the request and its views alive."""
    return type(error)(error.server, str(error).removeprefix(f"{error.server}: "))


class Answers:
    """An answer is only given to the owner that it was read for, and goes when that owner does."""

    def __init__(self) -> None:
        self._by_owner = WeakKeyDictionary[object, dict[Hashable, Recent[Any]]]()

    async def get(self, owner: object, key: Hashable, load: Callable[[], Awaitable[T]]) -> T:
        kept = self._by_owner.setdefault(owner, {})
        recent: Recent[T] = kept.pop(key) if key in kept else Recent()
        kept[key] = recent
        if len(kept) > _MOST_KEYS:
            del kept[next(iter(kept))]
        return await recent.get(load)
