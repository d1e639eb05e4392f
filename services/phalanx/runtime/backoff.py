"""Waiting: between tries, and for an event with a time limit."""

import asyncio
import contextlib
import random


class Backoff:
    """Delays that double up to a cap, with jitter so that workers do not retry in step."""

    def __init__(self, first_seconds: float = 0.1, cap_seconds: float = 3) -> None:
        self._first_seconds = first_seconds
        self._cap_seconds = cap_seconds
        self._next_seconds = first_seconds

    def reset(self) -> None:
        self._next_seconds = self._first_seconds

    def delay(self) -> float:
        seconds = self._next_seconds
        self._next_seconds = min(seconds * 2, self._cap_seconds)
        return seconds * random.uniform(0.5, 1)


async def wait_for(event: asyncio.Event, timeout_seconds: float) -> bool:
    """Wait until the event is set or the time is up. Returns whether it is set."""
    with contextlib.suppress(TimeoutError):
        async with asyncio.timeout(max(timeout_seconds, 0)):
            await event.wait()
    return event.is_set()
