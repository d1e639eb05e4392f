"""The client's calls. The blocking client runs them on a thread of its own."""

import asyncio
import os
from collections.abc import AsyncGenerator, Iterator, Mapping, Sequence
from contextlib import AsyncExitStack, aclosing, contextmanager
from dataclasses import asdict, fields
from datetime import datetime
from pathlib import Path
from typing import Any, Literal, Self, TypeVar

from phalanx.adapters.reaching import Asker, asking, open_views
from phalanx.client._values import Event, Job, NotFound, PhalanxError, Rejected, State, Unreachable
from phalanx.config.loading import load_settings
from phalanx.config.logins import login_for
from phalanx.contract.encoding import with_defaults
from phalanx.contract.rejections import Refusal
from phalanx.contract.submits import DEFAULT_NAMESPACE, submit_json
from phalanx.model.errors import Denied, InvalidInput, NoSuchJob, NotLoggedIn, Unavailable
from phalanx.views.following import find_job, find_task, through_outages, with_its_id
from phalanx.views.reads import ENDED, JobFilter, Row, Views

T = TypeVar("T")

_FIRST_LOOK_SECONDS = 5


class AsyncClient:
    """Use it in `async with`. The tasks of one event loop may share one."""

    def __init__(self, config: str | os.PathLike[str] | None = None, *, topic: str | None = None) -> None:
        """`config` defaults to $PHALANX_CONFIG. `topic` is a team's own, and defaults to $PHALANX_TOPIC."""
        try:
            self._settings = load_settings(None if config is None else Path(config))
            self._login = login_for(self._settings, was_named=config is not None)
        except InvalidInput as error:
            raise PhalanxError(str(error)) from None
        self._topic = topic or os.environ.get("PHALANX_TOPIC")
        self._stack = AsyncExitStack()
        self._open: tuple[Views, Asker] | None = None

    async def __aenter__(self) -> Self:
        with _translated():
            try:
                async with AsyncExitStack() as stack:
                    views = await stack.enter_async_context(open_views(self._settings, self._login))
                    asker = await stack.enter_async_context(asking(self._settings, views, self._topic))
                    await views.now()
                    self._stack, self._open = stack.pop_all(), (views, asker)
            except InvalidInput as error:
                raise PhalanxError(str(error)) from None
        return self

    async def __aexit__(self, *_: object) -> None:
        self._open = None
        await self._stack.aclose()

    async def submit(self, job: Mapping[str, Any]) -> Job:
        """`job` has the fields of a job file. The same job again changes nothing, and returns it."""
        with _translated():
            body = submit_json(with_defaults(job, self._settings), self._settings.limits)
            return await self._ask({"submit": body})

    async def job(self, name: str, *, namespace: str | None = None, run_id: str = "") -> Job:
        with _translated():
            return _as(Job, await find_job(self._views, name, namespace or self._home, run_id))

    async def wait(self, job: Job, *, timeout_seconds: float | None = None) -> Job:
        """The job once it has succeeded, failed or been cancelled. Raises TimeoutError, and it runs on."""
        deadline = None if timeout_seconds is None else asyncio.get_running_loop().time() + timeout_seconds
        # However short the timeout, there is one look, so a job that has ended is returned.
        first = None if timeout_seconds is None else max(timeout_seconds, _FIRST_LOOK_SECONDS)
        with _translated():
            async with asyncio.timeout(first) as timeout:
                row = await with_its_id(self._views, asdict(job))
                while row["job_id"] and (row := await self._now(row["job_id"]))["state"] not in ENDED:
                    timeout.reschedule(deadline)
                    async with aclosing(self._views.follow_events(row["job_id"])) as events:
                        async for _ in events:
                            continue
            return _as(Job, row)

    async def events(self, job: Job) -> AsyncGenerator[Event]:
        """The job's events from its first, each once and in order, as they happen. Ends when the job does."""
        with _translated():
            job_id = (await with_its_id(self._views, asdict(job)))["job_id"]
            async with aclosing(self._views.follow_events(job_id)) as events:
                async for row in events:
                    yield _as(Event, row)

    async def jobs(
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
        wanted = JobFilter(list(states), namespace, queue, user, labels or {})
        with _translated():
            return [_as(Job, row) for row in await self._views.jobs(wanted, limit)]

    async def tasks(self, array: Job, *, states: Sequence[State] = (), limit: int = 1000) -> list[Job]:
        """By index."""
        with _translated():
            return [_as(Job, row) for row in await self._views.tasks(array.job_id, list(states), 0, limit)]

    async def cancel(self, job: Job, *, indexes: str | None = None) -> Job:
        """Leaves a job that has ended as it is. As in every change, `indexes` picks tasks of an array."""
        return await self._change("cancel", job, indexes)

    async def cancel_all(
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
        return await self._tell({"cancel": selection | {"namespace": namespace or self._home}})

    async def hold(self, job: Job, *, indexes: str | None = None) -> Job:
        return await self._change("hold", job, indexes)

    async def release(self, job: Job, *, indexes: str | None = None) -> Job:
        return await self._change("release", job, indexes)

    async def reprioritize(self, job: Job, priority: int, *, indexes: str | None = None) -> Job:
        return await self._change("reprioritize", job, indexes, priority=priority)

    async def retry(self, job: Job, *, failed_only: bool = False, indexes: str | None = None) -> Job:
        return await self._change("retry", job, indexes, failed_only=failed_only)

    async def update(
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
        return await self._change("update", job, indexes, **terms, replicas=dict(replicas or {}), force=force)

    async def add_window(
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
        return await self._tell({"addWindow": window | {"start": start.timestamp(), "end": end.timestamp()}})

    async def remove_window(self, name: str) -> None:
        await self._tell({"removeWindow": {"name": name}})

    @property
    def _ways(self) -> tuple[Views, Asker]:
        if self._open is None:
            raise PhalanxError("the client is closed; use it in `async with`")
        return self._open

    @property
    def _views(self) -> Views:
        return self._ways[0]

    @property
    def _home(self) -> str:
        return self._settings.defaults.namespace or DEFAULT_NAMESPACE

    async def _change(self, verb: str, job: Job, indexes: str | None, **more: object) -> Job:
        """A task stands for its own index."""
        tasks = indexes if job.array_index is None else str(job.array_index)
        identity = {"namespace": job.namespace, "name": job.name, "runId": job.run_id, "indexes": tasks}
        with _translated():
            changed = await self._ask({verb: identity | more})
            if job.array_id is None or job.array_index is None:
                return changed
            return _as(Job, await find_task(self._views, job.array_id, job.array_index))

    async def _tell(self, command: Mapping[str, Any]) -> str:
        with _translated():
            return str((await self._answer(command))["message"])

    async def _answer(self, command: Mapping[str, Any]) -> Row:
        (answer,) = await self._ways[1].ask([command])
        if answer["type"] != "rejected":
            return answer
        if answer["reason"] == Refusal.NOT_FOUND:
            raise NotFound(answer["message"])
        raise Rejected(answer["reason"], answer["message"])

    async def _ask(self, command: Mapping[str, Any]) -> Job:
        answer = await self._answer(command)
        if found := await self._views.jobs_by_id([answer["job_id"]]):
            return _as(Job, found[0])
        raise NotFound(answer["message"])

    async def _now(self, job_id: int) -> Row:
        if found := await through_outages(lambda: self._views.jobs_by_id([job_id])):
            return found[0]
        raise NoSuchJob(f"the job with the id {job_id} is no longer kept")


@contextmanager
def _translated() -> Iterator[None]:
    try:
        yield
    except InvalidInput as error:
        raise Rejected(str(error.reason), str(error)) from None
    except NotLoggedIn as error:
        raise PhalanxError(str(error)) from None
    except Denied as error:
        raise Rejected(str(Refusal.FORBIDDEN), str(error)) from None
    except NoSuchJob as error:
        raise NotFound(str(error)) from None
    except Unavailable as error:
        raise Unreachable(str(error)) from None


def _as(kind: type[T], row: Row) -> T:
    return kind(**{field.name: row[field.name] for field in fields(kind)})  # type: ignore[arg-type]
