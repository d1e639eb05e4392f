"""A blocking client. The async one works on a thread of its own, so it also works inside an event loop."""

import asyncio
import os
import threading
from collections.abc import Awaitable, Callable, Iterator
from concurrent.futures import CancelledError
from functools import wraps
from typing import Concatenate, ParamSpec, Self, TypeVar

from phalanx.client._async import AsyncClient
from phalanx.client._values import Event, Job, PhalanxError

P = ParamSpec("P")
T = TypeVar("T")


def _blocking(
    call: Callable[Concatenate[AsyncClient, P], Awaitable[T]],
) -> Callable[Concatenate["Client", P], T]:
    @wraps(call)
    def blocking(self: "Client", /, *arguments: P.args, **keywords: P.kwargs) -> T:
        return self._call(lambda: call(self._async, *arguments, **keywords))

    return blocking


class Client:
    """Sends commands and reads the views. Threads may share one. Close it, or use `with`."""

    def __init__(self, config: str | os.PathLike[str] | None = None, *, topic: str | None = None) -> None:
        """`config` defaults to $PHALANX_CONFIG. `topic` is a team's own, and defaults to $PHALANX_TOPIC."""
        self._async = AsyncClient(config, topic=topic)
        self._closed = False
        self._pid = os.getpid()
        self._lock = threading.Lock()
        self._loop = asyncio.new_event_loop()
        self._thread = threading.Thread(target=self._loop.run_forever, name="phalanx-client", daemon=True)
        self._thread.start()
        try:
            self._call(self._async.__aenter__)
        except BaseException:
            self.close()
            raise

    submit = _blocking(AsyncClient.submit)
    job = _blocking(AsyncClient.job)
    wait = _blocking(AsyncClient.wait)
    jobs = _blocking(AsyncClient.jobs)
    tasks = _blocking(AsyncClient.tasks)
    cancel = _blocking(AsyncClient.cancel)
    cancel_all = _blocking(AsyncClient.cancel_all)
    hold = _blocking(AsyncClient.hold)
    release = _blocking(AsyncClient.release)
    reprioritize = _blocking(AsyncClient.reprioritize)
    retry = _blocking(AsyncClient.retry)
    update = _blocking(AsyncClient.update)
    add_window = _blocking(AsyncClient.add_window)
    remove_window = _blocking(AsyncClient.remove_window)

    def events(self, job: Job) -> Iterator[Event]:
        """The job's events from its first, each once and in order, as they happen. Ends when the job does."""
        events = self._async.events(job)
        while event := self._call(lambda: anext(events, None)):
            yield event

    def close(self) -> None:
        if os.getpid() != self._pid:
            return
        with self._lock:
            if self._closed:
                return
            self._closed = True
        asyncio.run_coroutine_threadsafe(self._shut(), self._loop).result()
        self._loop.call_soon_threadsafe(self._loop.stop)
        self._thread.join()
        self._loop.close()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    async def _shut(self) -> None:
        """Calls that other threads still wait in are cancelled, so none waits for ever."""
        await self._async.__aexit__()
        others = asyncio.all_tasks() - {asyncio.current_task()}
        for task in others:
            task.cancel()
        await asyncio.gather(*others, return_exceptions=True)
        await self._loop.shutdown_asyncgens()

    def _call(self, work: Callable[[], Awaitable[T]]) -> T:
        async def run() -> T:
            return await work()

        if os.getpid() != self._pid:
            raise PhalanxError("the client's thread does not outlast a fork; make a Client in each process")
        with self._lock:
            if self._closed:
                raise PhalanxError("the client is closed")
            future = asyncio.run_coroutine_threadsafe(run(), self._loop)
        try:
            return future.result()
        except CancelledError:
            raise PhalanxError("the client is closed") from None
        finally:
            future.cancel()
