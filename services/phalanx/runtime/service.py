"""A running service: its live settings, what it waits for, and loops that outlive outages."""

import asyncio
import os
import secrets
import socket
import time
from collections.abc import Awaitable, Callable, Coroutine, Iterator, Sequence
from contextlib import contextmanager
from typing import Any

import structlog

from phalanx.config.settings import Settings
from phalanx.model.errors import Unavailable
from phalanx.runtime import metrics
from phalanx.runtime.backoff import Backoff, wait_for

log = structlog.get_logger(__name__)

Loop = Callable[[], Awaitable[object]]

PROBE_SECONDS = 2
_OVERDUE_SECONDS = 5
_CANCEL_AGAIN_SECONDS = 4


class Service:
    def __init__(self, name: str, settings: Settings, stopping: asyncio.Event) -> None:
        self.name = name
        self.id = f"{socket.gethostname()}-{os.getpid()}-{secrets.token_hex(2)}"
        self.settings = settings
        """Replaced whole when the config file changes, so compare by identity to notice."""
        self.stopping = stopping
        self.pools: list[str] = []
        """The pools that it is the active worker for."""
        self.clusters: set[str] = set()
        """Those whose API servers answer it."""
        self.group = name
        """The consumer group that shares out its work."""
        self.waiting: dict[str, str] = {"start": "starting"}
        """What keeps it from working, by subject. Empty means ready."""

    def wait_on(self, subject: str, cause: str | None) -> None:
        """Record that the service waits for something or, with None, no longer does."""
        if cause is None:
            if self.waiting.pop(subject, None) is not None:
                log.info("no longer waiting", subject=subject)
            return
        if self.waiting.get(subject) != cause:
            log.warning("waiting", subject=subject, cause=cause)
        self.waiting[subject] = cause

    @contextmanager
    def active_for(self, pools: Sequence[str]) -> Iterator[None]:
        """Show in `workers` and in the metrics that this worker writes for these pools."""
        self.pools = sorted([*self.pools, *pools])
        for pool in pools:
            metrics.ACTIVE.labels(self.name, pool).inc()
        try:
            yield
        finally:
            for pool in pools:
                self.pools.remove(pool)
                metrics.ACTIVE.labels(self.name, pool).dec()

    async def pause(self, seconds: float) -> bool:
        """Sleep, but not past a stop. Returns whether to go on."""
        return not await wait_for(self.stopping, seconds)

    async def persist(self, loop: Loop) -> None:
        """Run `loop` until it returns, starting it afresh after each outage, or until the service stops."""
        backoff = Backoff()
        while True:
            began = time.monotonic()
            try:
                await _supervised(loop)
                return
            except* Unavailable as outages:
                log.warning("retrying", cause=str(first_error(outages)))
            if time.monotonic() - began > 30:
                backoff.reset()
            if not await self.pause(backoff.delay()):
                return

    async def unless_stopped(self, work: Coroutine[Any, Any, None]) -> None:
        """For work that leaves nothing to drain, such as connecting to a server that does not answer."""
        async with asyncio.TaskGroup() as group:
            tasks = [group.create_task(work), group.create_task(self.stopping.wait())]
            for task in (await asyncio.wait(tasks, return_when=asyncio.FIRST_COMPLETED))[1]:
                task.cancel()

    async def every(self, seconds: float, step: Loop) -> None:
        """Run `step` now and then at intervals, through outages, until the service stops."""

        async def repeat() -> None:
            await step()
            while await self.pause(seconds):
                await step()

        await self.persist(repeat)

    def probing(self, server: str, probe: Loop) -> Coroutine[Any, Any, None]:
        """Keep readiness in step with whether a server answers. One that hangs counts as away meanwhile."""
        self.waiting[server] = "connecting"

        async def step() -> None:
            cause = self.waiting.get(server) or f"{server}: no answer for {_OVERDUE_SECONDS} s"
            overdue = asyncio.get_running_loop().call_later(_OVERDUE_SECONDS, self.wait_on, server, cause)
            try:
                await probe()
                self.wait_on(server, None)
            except Unavailable as outage:
                self.wait_on(server, str(outage))
            finally:
                overdue.cancel()

        return self.every(PROBE_SECONDS, step)


async def run_beside(main: Awaitable[object], background: Sequence[Coroutine[Any, Any, object]]) -> None:
    """Run `main` to its end with the background tasks beside it, then cancel those. Any error ends all."""
    async with asyncio.TaskGroup() as group:
        tasks = [group.create_task(coroutine) for coroutine in background]
        await main
        for task in tasks:
            task.cancel()


async def together(*parts: Coroutine[Any, Any, object]) -> None:
    """Run them all to their ends. Any error ends all."""
    async with asyncio.TaskGroup() as group:
        for part in parts:
            group.create_task(part)


async def _supervised(loop: Loop) -> None:
    """Run it as a task of its own, so that a cancellation of the caller is never lost or made up.

    A task group drops a cancellation when a child fails at the same moment, and aiokafka both swallows
    cancellations and raises them from the futures of a client that was closed.
    """
    task = asyncio.ensure_future(loop())
    try:
        await asyncio.wait([task])
    finally:
        task.add_done_callback(lambda done: done.cancelled() or done.exception())
        while not task.done():
            task.cancel()
            await asyncio.wait([task], timeout=_CANCEL_AGAIN_SECONDS)
    if task.cancelled():
        raise Unavailable("a client", "it cancelled a call")
    task.result()


def first_error(error: BaseException) -> BaseException:
    return first_error(error.exceptions[0]) if isinstance(error, BaseExceptionGroup) else error
