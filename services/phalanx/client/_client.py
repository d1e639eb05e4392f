"""The client. Its connections live on a thread of its own, so it also works where an event loop runs."""

import asyncio
import os
import threading
from collections.abc import Awaitable, Callable, Iterator, Mapping
from concurrent.futures import CancelledError
from contextlib import AsyncExitStack
from dataclasses import fields
from pathlib import Path
from typing import Any, Self, TypeVar

from phalanx.adapters.commanding import Command, commanding
from phalanx.adapters.following import find_job, follow_events, follow_jobs
from phalanx.adapters.postgres.views import Row, open_views
from phalanx.client._values import Event, Job, NotFound, PhalanxError, Rejected, Unreachable
from phalanx.config.loading import load_settings
from phalanx.contract.rejections import Refusal
from phalanx.contract.submits import submit_json
from phalanx.model.errors import InvalidInput, NoSuchJob, Unavailable

T = TypeVar("T")

_FIRST_LOOK_SECONDS = 5


class Client:
    """Sends commands to Kafka and reads the views. Threads may share one. Close it, or use `with`."""

    def __init__(self, config: str | os.PathLike[str] | None = None, *, topic: str | None = None) -> None:
        """`config` defaults to $PHALANX_CONFIG. `topic` is a team's own, and defaults to $PHALANX_TOPIC."""
        try:
            self._settings = load_settings(None if config is None else Path(config))
        except InvalidInput as error:
            raise PhalanxError(str(error)) from None
        self._stack = AsyncExitStack()
        self._closed = False
        self._pid = os.getpid()
        self._lock = threading.Lock()
        self._loop = asyncio.new_event_loop()
        self._thread = threading.Thread(target=self._loop.run_forever, name="phalanx-client", daemon=True)
        self._thread.start()
        try:
            self._call(lambda: self._open(topic or os.environ.get("PHALANX_TOPIC")))
        except BaseException:
            self.close()
            raise

    def submit(self, job: Mapping[str, Any]) -> Job:
        """`job` has the fields of a job file. The same job again changes nothing, and returns it."""

        async def submitted() -> Job:
            return await self._ask({"submit": submit_json(job, self._settings.limits)})

        return self._call(submitted)

    def job(self, name: str, *, namespace: str = "default", run_id: str = "") -> Job:
        return _as(Job, self._call(lambda: find_job(self._views, name, namespace, run_id)))

    def wait(self, job: Job, *, timeout_seconds: float | None = None) -> Job:
        """The job once it has succeeded, failed or been cancelled. Raises TimeoutError, and it runs on."""

        async def ended() -> Row:
            deadline = None if timeout_seconds is None else self._loop.time() + timeout_seconds
            # However short the timeout, there is one look, so a job that has ended is returned.
            first = None if timeout_seconds is None else max(timeout_seconds, _FIRST_LOOK_SECONDS)
            rows = []
            async with asyncio.timeout(first) as timeout:
                async for row in follow_jobs(self._views, [job.job_id]):
                    rows.append(row)
                    timeout.reschedule(deadline)
            return rows[-1]

        return _as(Job, self._call(ended))

    def cancel(self, job: Job) -> Job:
        """Leaves a job that has ended as it is."""
        identity = {"namespace": job.namespace, "name": job.name, "runId": job.run_id}
        return self._call(lambda: self._ask({"cancel": identity}))

    def events(self, job: Job) -> Iterator[Event]:
        """The job's events from its first, each once and in order, as they happen. Ends when the job does."""
        rows = follow_events(self._views, job.job_id)
        while row := self._call(lambda: anext(rows, None)):
            yield _as(Event, row)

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

    async def _open(self, topic: str | None) -> None:
        self._views = await self._stack.enter_async_context(open_views(self._settings.postgres))
        try:
            self._commander = await self._stack.enter_async_context(
                commanding(self._settings, self._views, topic)
            )
            await self._views.now()
        except InvalidInput as error:
            raise PhalanxError(str(error)) from None

    async def _shut(self) -> None:
        """Calls that other threads still wait in are cancelled, so none waits for ever."""
        await self._stack.aclose()
        others = asyncio.all_tasks() - {asyncio.current_task()}
        for task in others:
            task.cancel()
        await asyncio.gather(*others, return_exceptions=True)
        await self._loop.shutdown_asyncgens()

    async def _ask(self, command: Command) -> Job:
        (answer,) = await self._commander.ask([command])
        if answer["type"] == "rejected" and answer["reason"] != Refusal.NOT_FOUND:
            raise Rejected(answer["reason"], answer["message"])
        if found := await self._views.jobs_by_id([answer["job_id"]]):
            return _as(Job, found[0])
        raise NotFound(answer["message"])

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
        except InvalidInput as error:
            raise Rejected(str(error.reason), str(error)) from None
        except NoSuchJob as error:
            raise NotFound(str(error)) from None
        except Unavailable as error:
            raise Unreachable(str(error)) from None
        finally:
            future.cancel()


def _as(kind: type[T], row: Row) -> T:
    return kind(**{field.name: row[field.name] for field in fields(kind)})  # type: ignore[arg-type]
