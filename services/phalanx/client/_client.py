"""The client. Its connections live on a thread of its own, so it also works where an event loop runs."""

import asyncio
import os
import threading
from collections.abc import Awaitable, Callable, Iterator, Mapping, Sequence
from concurrent.futures import CancelledError
from contextlib import AsyncExitStack
from dataclasses import asdict, fields
from datetime import datetime
from functools import partial
from pathlib import Path
from typing import Any, Literal, Self, TypeVar

from phalanx.adapters.commanding import Command, commanding
from phalanx.adapters.postgres.views import SqlViews
from phalanx.adapters.postgres.views_connection import reading
from phalanx.client._values import Event, Job, NotFound, PhalanxError, Rejected, State, Unreachable
from phalanx.config.loading import load_settings
from phalanx.contract.encoding import with_defaults
from phalanx.contract.rejections import Refusal
from phalanx.contract.submits import DEFAULT_NAMESPACE, submit_json
from phalanx.model.errors import InvalidInput, NoSuchJob, Unavailable
from phalanx.views.following import find_job, find_task, follow_events, follow_jobs, with_its_id
from phalanx.views.reads import JobFilter, Row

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
            return await self._ask(
                {"submit": submit_json(with_defaults(job, self._settings), self._settings.limits)}
            )

        return self._call(submitted)

    def job(self, name: str, *, namespace: str | None = None, run_id: str = "") -> Job:
        return _as(Job, self._call(lambda: find_job(self._views, name, namespace or self._home, run_id)))

    def wait(self, job: Job, *, timeout_seconds: float | None = None) -> Job:
        """The job once it has succeeded, failed or been cancelled. Raises TimeoutError, and it runs on."""

        async def ended() -> Row:
            deadline = None if timeout_seconds is None else self._loop.time() + timeout_seconds
            # However short the timeout, there is one look, so a job that has ended is returned.
            first = None if timeout_seconds is None else max(timeout_seconds, _FIRST_LOOK_SECONDS)
            async with asyncio.timeout(first) as timeout:
                rows = [await self._id_of(job)]
                async for row in follow_jobs(self._views, [rows[0]["job_id"]] * bool(rows[0]["job_id"])):
                    rows.append(row)
                    timeout.reschedule(deadline)
            return rows[-1]

        return _as(Job, self._call(ended))

    def jobs(
        self,
        *,
        states: Sequence[State] = (),
        namespace: str | None = None,
        queue: str | None = None,
        user: str | None = None,
        labels: Mapping[str, str] | None = None,
        limit: int = 1000,
    ) -> list[Job]:
        """The newest that match all that is given, with one for each array."""
        wanted = JobFilter(states, namespace, queue, user, labels or {})
        return [_as(Job, row) for row in self._call(lambda: self._views.jobs(wanted, limit))]

    def tasks(self, array: Job, *, states: Sequence[State] = (), limit: int = 1000) -> list[Job]:
        """By index."""
        return [
            _as(Job, row) for row in self._call(lambda: self._views.tasks(array.job_id, states, 0, limit))
        ]

    def cancel(self, job: Job, *, indexes: str | None = None) -> Job:
        """Leaves a job that has ended as it is. As in every change, `indexes` picks tasks of an array."""
        return self._change("cancel", job, indexes)

    def cancel_all(
        self,
        *,
        namespace: str | None = None,
        labels: Mapping[str, str] | None = None,
        user: str | None = None,
        queue: str | None = None,
        state: Literal["pending", "running"] | None = None,
    ) -> str:
        """The unfinished jobs of one namespace that match all that is given. Returns the server's answer."""
        selection = {"labels": dict(labels or {}), "user": user, "queue": queue, "state": state}
        return self._tell({"cancel": selection | {"namespace": namespace or self._home}})

    def hold(self, job: Job, *, indexes: str | None = None) -> Job:
        return self._change("hold", job, indexes)

    def release(self, job: Job, *, indexes: str | None = None) -> Job:
        return self._change("release", job, indexes)

    def reprioritize(self, job: Job, priority: int, *, indexes: str | None = None) -> Job:
        return self._change("reprioritize", job, indexes, priority=priority)

    def retry(self, job: Job, *, failed_only: bool = False, indexes: str | None = None) -> Job:
        return self._change("retry", job, indexes, failed_only=failed_only)

    def update(
        self,
        job: Job,
        *,
        time_limit_seconds: int | None = None,
        queue: str | None = None,
        replicas: Mapping[str, int] | None = None,
        max_running: int | None = None,
        force: bool = False,
        indexes: str | None = None,
    ) -> Job:
        terms = {"time_limit_seconds": time_limit_seconds, "queue": queue, "max_running": max_running}
        return self._change("update", job, indexes, **terms, replicas=dict(replicas or {}), force=force)

    def add_window(
        self,
        name: str,
        *,
        node_selector: Mapping[str, str],
        start: datetime,
        end: datetime,
        queues: Sequence[str] = (),
    ) -> str:
        """Returns the server's answer, which warns of the jobs that will stay."""
        window = {"name": name, "nodeSelector": dict(node_selector), "queues": list(queues)}
        return self._tell({"addWindow": window | {"start": start.timestamp(), "end": end.timestamp()}})

    def remove_window(self, name: str) -> None:
        self._tell({"removeWindow": {"name": name}})

    def events(self, job: Job) -> Iterator[Event]:
        """The job's events from its first, each once and in order, as they happen. Ends when the job does."""
        rows = follow_events(self._views, self._call(lambda: self._id_of(job))["job_id"])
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
        self._views = SqlViews(await self._stack.enter_async_context(reading(self._settings.postgres)))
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

    @property
    def _home(self) -> str:
        return self._settings.defaults.namespace or DEFAULT_NAMESPACE

    def _change(self, verb: str, job: Job, indexes: str | None, **more: object) -> Job:
        """A task stands for its own index."""
        tasks = indexes if job.array_index is None else str(job.array_index)
        identity = {"namespace": job.namespace, "name": job.name, "runId": job.run_id, "indexes": tasks}
        changed = self._call(lambda: self._ask({verb: identity | more}))
        if job.array_id is None or job.array_index is None:
            return changed
        return _as(Job, self._call(partial(find_task, self._views, job.array_id, job.array_index)))

    def _tell(self, command: Command) -> str:
        return str(self._call(lambda: self._answer(command))["message"])

    async def _answer(self, command: Command) -> Row:
        (answer,) = await self._commander.ask([command])
        if answer["type"] != "rejected":
            return answer
        if answer["reason"] == Refusal.NOT_FOUND:
            raise NotFound(answer["message"])
        raise Rejected(answer["reason"], answer["message"])

    async def _ask(self, command: Command) -> Job:
        answer = await self._answer(command)
        if found := await self._views.jobs_by_id([answer["job_id"]]):
            return _as(Job, found[0])
        raise NotFound(answer["message"])

    async def _id_of(self, job: Job) -> Row:
        return await with_its_id(self._views, asdict(job))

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
