"""Waiting on conditions."""

import asyncio
import inspect
import os
import time

TIMEOUT_SECONDS = float(os.environ.get("PHALANX_TEST_TIMEOUT", "60"))


async def until(condition, timeout=TIMEOUT_SECONDS, describe=None):
    """The first true value of `condition()`, which may be a coroutine function."""
    deadline = time.monotonic() + timeout
    while True:
        value = condition()
        if value := await value if inspect.isawaitable(value) else value:
            return value
        if time.monotonic() > deadline:
            raise AssertionError(f"not so after {timeout} s" + (f"\n{await describe()}" if describe else ""))
        await asyncio.sleep(0.05)
