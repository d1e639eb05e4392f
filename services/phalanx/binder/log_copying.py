"""Copies one pod's logs from its kubelet to the archive.

A kubelet drops a deleted pod's logs the moment that its containers have stopped, and no finalizer keeps them.
But a stream that is open by then runs to the last line. So a running container is followed, and what it has
printed so far is stored at once, in case this process dies before the stream ends.
"""

import asyncio
import contextlib
import time
from collections.abc import Awaitable, Callable
from functools import partial

import structlog

from phalanx.adapters.kubernetes.client import Kubernetes, Object, Refused
from phalanx.adapters.kubernetes.logs import open_log
from phalanx.adapters.kubernetes.pods import pods_path
from phalanx.adapters.log_archive import ArchivedPod, LogArchive
from phalanx.adapters.postgres.pod_logs import Chore, LogState
from phalanx.config.settings import LogSettings
from phalanx.formats.kubernetes.containers import Run, latest_runs
from phalanx.formats.kubernetes.sightings import sighting_of
from phalanx.model.errors import NoLogs, Unavailable
from phalanx.runtime.backoff import Backoff
from phalanx.runtime.service import first_error, run_beside

log = structlog.get_logger(__name__)

_CUT = b"[phalanx: the first %d bytes of this log were cut]\n"
_UNFINISHED = b"[phalanx: the container was still running here; what followed is not in the archive]\n"
_LONGEST_LINE = 4096
_STATUS_SECONDS = 5
"""How long a pod's status may take to show that its containers have stopped."""
_LOOK_SECONDS = 0.5


class Tail:
    """The end of a stream."""

    def __init__(self, most_bytes: int) -> None:
        self.total_bytes = 0
        self._most_bytes = most_bytes
        self._kept = bytearray()

    def add(self, chunk: bytes) -> None:
        self.total_bytes += len(chunk)
        self._kept += chunk
        del self._kept[: -self._most_bytes]

    def content(self, *, is_whole: bool) -> bytes:
        """If it was cut, it says so, and begins with a whole line where one is near."""
        kept = bytes(self._kept)
        if self.total_bytes > len(kept):
            kept = kept[kept.find(b"\n", 0, min(_LONGEST_LINE, len(kept) // 2)) + 1 :]
            kept = _CUT % (self.total_bytes - len(kept)) + kept
        if is_whole:
            return kept
        return kept + b"\n" * (kept[-1:] not in b"\n") + _UNFINISHED


class Copy:
    def __init__(
        self,
        client: Kubernetes,
        archive: LogArchive,
        settings: LogSettings,
        streams: asyncio.Semaphore,
        chore: Chore,
    ) -> None:
        self.is_safe = asyncio.Event()
        """Set once the pod may be deleted, or waiting for that is of no use."""
        self._client = client
        self._archive = archive
        self._settings = settings
        self._streams = streams
        self._chore = chore
        self._key = ArchivedPod(chore.namespace, chore.job_id, chore.uid)
        self._unsafe: set[Run] = set()
        self._stored_bytes: dict[Run, int] = {}

    async def run(self) -> LogState | None:
        """None if the pod may yet print more. Raises `Unavailable` if a log could not be read or stored."""
        try:
            pod = await self._find()
            runs = latest_runs(pod) if pod else []
            await self._copy_all(runs)
        finally:
            self.is_safe.set()
        if pod and not sighting_of(pod).ended and not await self._ends_with(runs):
            return None
        if self._stored_bytes or await self._archive.containers(self._key):
            return LogState.ARCHIVED
        return LogState.LOST if runs or self._chore.has_started else LogState.EMPTY

    async def _find(self) -> Object | None:
        found = await self._client.find(pods_path(self._chore.namespace, self._chore.name))
        return found if found and found["metadata"]["uid"] == self._chore.uid else None

    async def _copy_all(self, runs: list[Run]) -> None:
        """One container's failure costs the others nothing."""
        self._unsafe = set(runs)
        async with asyncio.TaskGroup() as group:
            copies = [group.create_task(self._copy(run)) for run in runs]
            if len(runs) > 1:
                default = partial(self._archive.set_default, self._key, runs[0].container)
                copies.append(group.create_task(self._insist(default)))
        if failure := next(filter(None, (each.result() for each in copies)), None):
            raise failure

    async def _copy(self, run: Run) -> Unavailable | None:
        tail = Tail(self._settings.max_bytes)
        async with self._streams:
            try:
                await (self._read(run, tail) if run.is_over else self._follow(run, tail))
            except NoLogs:
                self._note_safe(run)
                return None
            except Unavailable as outage:
                self._note_safe(run)
                if not run.is_over and tail.total_bytes > self._stored_bytes.get(run, 0):
                    await self._insist(partial(self._store, run, tail, is_whole=False))
                return outage
            failure = await self._insist(partial(self._store, run, tail, is_whole=True))
        self._note_safe(run)
        if not (failure or run.is_over):
            with contextlib.suppress(Unavailable):
                await self._archive.drop_partial(self._key, run.container)
        return failure

    async def _read(self, run: Run, tail: Tail, opened: asyncio.Event | None = None) -> None:
        """With `opened`, it follows the container to its end."""
        chore = self._chore
        try:
            async with open_log(
                self._client, chore.namespace, chore.name, run.container, follow=opened is not None
            ) as chunks:
                if opened is not None:
                    opened.set()
                async for chunk in chunks:
                    tail.add(chunk)
        except Refused as refusal:
            raise Unavailable("kubernetes", refusal) from None

    async def _follow(self, run: Run, tail: Tail) -> None:
        opened = asyncio.Event()
        try:
            await run_beside(self._read(run, tail, opened), [self._store_the_start(run, opened)])
        except ExceptionGroup as errors:
            raise first_error(errors) from None

    async def _store_the_start(self, run: Run, opened: asyncio.Event) -> None:
        """By a read of its own, because a stream that is followed never tells when it has caught up."""
        tail = Tail(self._settings.max_bytes)
        await opened.wait()
        with contextlib.suppress(Unavailable, NoLogs):
            await self._read(run, tail)
            await self._store(run, tail, is_whole=False)
        self._note_safe(run)

    async def _store(self, run: Run, tail: Tail, *, is_whole: bool) -> None:
        await self._archive.write(
            self._key, run.container, tail.content(is_whole=is_whole), is_whole=is_whole
        )
        self._stored_bytes[run] = tail.total_bytes

    def _note_safe(self, run: Run) -> None:
        self._unsafe.discard(run)
        if not self._unsafe:
            self.is_safe.set()

    async def _ends_with(self, runs: list[Run]) -> bool:
        """Whether the pod ends or goes soon, with no container having started meanwhile."""
        until = time.monotonic() + _STATUS_SECONDS
        while (pod := await self._find()) and not sighting_of(pod).ended:
            if time.monotonic() > until or _has_more(pod, runs):
                return False
            await asyncio.sleep(_LOOK_SECONDS)
        return pod is None or not _has_more(pod, runs)

    async def _insist(self, write: Callable[[], Awaitable[None]]) -> Unavailable | None:
        """What is in memory may be the only copy by now, so it is kept through an outage of the store."""
        until = time.monotonic() + self._settings.give_up_seconds - self._chore.ended_seconds_ago
        backoff, has_warned = Backoff(cap_seconds=10), False
        while True:
            try:
                await write()
                return None
            except Unavailable as outage:
                if time.monotonic() > until:
                    return outage
                if not has_warned:
                    log.warning("cannot store a log yet", pod=self._chore.name, cause=str(outage))
                has_warned = True
            await asyncio.sleep(backoff.delay())


def _has_more(pod: Object, runs: list[Run]) -> bool:
    known = {(run.container, run.started_at) for run in runs}
    return any((run.container, run.started_at) not in known for run in latest_runs(pod))
