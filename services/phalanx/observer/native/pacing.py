"""The one way by which statuses and Events reach Kubernetes: slowly, and never in shadow mode."""

import asyncio
import time
from collections import OrderedDict
from collections.abc import Awaitable, Callable, Hashable

import structlog

from phalanx.adapters.kubernetes.client import Refused
from phalanx.model.errors import Unavailable

log = structlog.get_logger(__name__)

Write = Callable[[], Awaitable[None]]

_OVERTAKEN = (404, 409)
_MOST_REMEMBERED = 50_000
_LOG_SECONDS = 10
_RUSH_SLOWDOWN = 10
"""A write costs the API server about as much as a bind, and binds come first."""


class Paced:
    """Makes one write at a time. A later write about the same thing replaces one that still waits."""

    def __init__(self, per_second: float, most: int, *, shadow: bool) -> None:
        self._gap_seconds = 1 / per_second
        self._most = 0 if shadow else most
        self._waiting: OrderedDict[Hashable, tuple[Hashable, Write]] = OrderedDict()
        self._written: OrderedDict[Hashable, tuple[Hashable, float]] = OrderedDict()
        self._filled = asyncio.Event()
        self._logged_at = float("-inf")

    @property
    def is_full(self) -> bool:
        return len(self._waiting) >= self._most

    def offer(self, about: Hashable, gist: Hashable, write: Write, repeat_seconds: float) -> None:
        """Dropped if too many wait, or if a write with this gist was made within `repeat_seconds`."""
        last_gist, at = self._written.get(about, (None, float("-inf")))
        if last_gist == gist and time.monotonic() - at < repeat_seconds:
            self.withdraw(about)
        elif about in self._waiting or not self.is_full:
            self._waiting[about] = gist, write
            self._filled.set()

    def withdraw(self, about: Hashable) -> None:
        self._waiting.pop(about, None)

    async def run(self, is_in_a_rush: Callable[[], bool]) -> None:
        while True:
            while self._waiting:
                about, (gist, write) = self._waiting.popitem(last=False)
                began = time.monotonic()
                self._written[about] = gist, began
                self._written.move_to_end(about)
                if len(self._written) > _MOST_REMEMBERED:
                    self._written.popitem(last=False)
                if not await self._make(write):
                    self._written.pop(about, None)
                gap_seconds = self._gap_seconds * (_RUSH_SLOWDOWN if is_in_a_rush() else 1)
                await asyncio.sleep(began + gap_seconds - time.monotonic())
            self._filled.clear()
            await self._filled.wait()

    async def _make(self, write: Write) -> bool:
        """Returns false when it is worth trying again soon."""
        try:
            await write()
        except Refused as refusal:
            if refusal.status == 429:
                await asyncio.sleep(refusal.retry_after_seconds)
            elif refusal.status not in _OVERTAKEN:
                self._complain(refusal)
            return refusal.status != 429 and refusal.reason != "Conflict"
        except Unavailable as outage:
            self._complain(outage)
            return False
        return True

    def _complain(self, error: Exception) -> None:
        if time.monotonic() - self._logged_at > _LOG_SECONDS:
            self._logged_at = time.monotonic()
            log.warning("cannot write a status or an Event", cause=str(error))
