"""Sends a trace's jobs at their times, follows them to their ends, and sums up from the views."""

import asyncio
import contextlib
import secrets
import sys
import time
from bisect import bisect_right
from collections import Counter
from collections.abc import Callable, Iterator, Sequence
from datetime import UTC, datetime

from rich.console import Console
from rich.progress import BarColumn, MofNCompleteColumn, Progress, TextColumn, TimeElapsedColumn

from phalanx.adapters.commanding import Command, Commander, commanding
from phalanx.adapters.postgres.views_connection import Reader
from phalanx.adapters.postgres.views_replay import ReplayViews
from phalanx.cli.serving import SERVICES
from phalanx.config.settings import Settings
from phalanx.formats.traces.philly import GPU, PhillyRow
from phalanx.model.errors import Unavailable
from phalanx.model.scheduling.plans import is_hopeless
from phalanx.model.scheduling.queues import DEFAULT_QUEUE
from phalanx.views.following import through_outages
from phalanx.views.reads import ENDED, Row

_HOPELESS_SECONDS = 3
_LOG_SECONDS = 10
_OUTCOMES = (*ENDED, "rejected")


class Replay:
    """Its jobs share a run id, so that one trace can be replayed any number of times."""

    def __init__(self, rows: Sequence[PhillyRow], speed: float, namespace: str, reader: Reader) -> None:
        self._rows = rows
        self._speed = speed
        self._namespace = namespace
        self._views = ReplayViews(reader)
        self._run_id = f"replay-{datetime.now(UTC):%Y%m%d-%H%M%S}-{secrets.token_hex(2)}"
        self._sent = 0

    async def run(self, settings: Settings) -> Row:
        running = {worker["service"] for worker in await self._views.workers()}
        if missing := [name for name in SERVICES if name not in running]:
            raise Unavailable(
                ", ".join(missing), "none is running, so nothing was sent; run `phalanx doctor`"
            )
        queues = await self._leaf_queues(settings)
        began = time.monotonic()
        async with commanding(settings, self._views) as commander:
            try:
                async with asyncio.TaskGroup() as group:
                    group.create_task(self._send(commander, queues))
                    following = group.create_task(self._follow())
            except ExceptionGroup as errors:
                raise errors.exceptions[0] from None
            except asyncio.CancelledError:
                await self._cancel_the_rest(commander)
                raise
            groups = following.result()
            if any(group["state"] == "pending" for group in groups):
                await self._cancel_the_rest(commander)
        counts = _counts(groups)
        return {
            "run_id": self._run_id,
            "jobs": len(self._rows),
            **{outcome: counts[outcome] for outcome in _OUTCOMES},
            "cannot_run": counts["pending"],
            "elapsed_seconds": time.monotonic() - began,
            **await self._views.run_summary(self._namespace, self._run_id),
            "problems": [group for group in groups if group["state"] != "succeeded"],
        }

    async def _leaf_queues(self, settings: Settings) -> set[str]:
        parents = {queue.name: queue.parent for queue in settings.queues.queues.values()}
        parents |= {row["name"]: row["parent"] for row in await self._views.queues()}
        return parents.keys() - set(parents.values())

    async def _send(self, commander: Commander, queues: set[str]) -> None:
        times = [row.submit_seconds / self._speed for row in self._rows]
        began = time.monotonic()
        while self._sent < len(times):
            await asyncio.sleep(max(0, times[self._sent] - (time.monotonic() - began)))
            due = max(bisect_right(times, time.monotonic() - began), self._sent + 1)
            submits = [self._submit(row, queues) for row in self._rows[self._sent : due]]
            await commander.tell(submits, self._run_id)
            self._sent = due

    def _submit(self, row: PhillyRow, queues: set[str]) -> Command:
        worker = {
            "name": "worker",
            "replicas": row.pods,
            "image": "busybox",
            "command": ["sleep", f"{row.run_seconds / self._speed:.3f}"],
            "requests": {GPU: row.gpus_per_pod},
        }
        job = {
            "name": row.name,
            "namespace": self._namespace,
            "runId": self._run_id,
            "queue": row.team if row.team in queues else DEFAULT_QUEUE,
            "user": row.team,
            "labels": {"replay": self._run_id},
            "roles": [worker],
        }
        return {"submit": job}

    async def _follow(self) -> list[Row]:
        """Returns when every job has ended, or those left could not run even on an empty cluster."""
        total, hopeful_at = len(self._rows), time.monotonic()
        with _progress(total) as show:
            while True:
                began = time.monotonic()
                groups = await through_outages(self._groups)
                counts = _counts(groups)
                ended = sum(counts[outcome] for outcome in _OUTCOMES)
                hopeless = sum(
                    each["jobs"]
                    for each in groups
                    if each["state"] == "pending" and is_hopeless(each["reason"], each["message"])
                )
                running = counts["starting"] + counts["running"]
                show(ended, f"{self._sent:,} sent, {counts['pending']:,} pending, {running:,} running")
                if ended + hopeless < total:
                    hopeful_at = began
                if ended == total or began - hopeful_at > _HOPELESS_SECONDS:
                    return groups
                await asyncio.sleep(max(0.5, 10 * (time.monotonic() - began)))

    async def _groups(self) -> list[Row]:
        rejected = [{"state": "rejected"} | row for row in await self._views.rejections_of(self._run_id)]
        return [*await self._views.run_states(self._namespace, self._run_id), *rejected]

    async def _cancel_the_rest(self, commander: Commander) -> None:
        sweep = {"cancel": {"namespace": self._namespace, "labels": {"replay": self._run_id}}}
        # The sweep has another key than the submits, so it would overtake any that intake has yet to read.
        with contextlib.suppress(TimeoutError, Unavailable):
            async with asyncio.timeout(5):
                while _counts(await self._groups()).total() < self._sent:
                    await asyncio.sleep(0.1)
        await commander.ask([sweep])


def _counts(groups: Sequence[Row]) -> Counter[str]:
    counts: Counter[str] = Counter()
    for group in groups:
        counts[group["state"]] += group["jobs"]
    return counts


@contextlib.contextmanager
def _progress(total: int) -> Iterator[Callable[[int, str], None]]:
    """A terminal gets a bar, and a log gets a line now and then."""
    if sys.stderr.isatty():
        columns = (BarColumn(), MofNCompleteColumn(), TextColumn("{task.description}"), TimeElapsedColumn())
        with Progress(*columns, console=Console(stderr=True), transient=True, refresh_per_second=2) as bar:
            task = bar.add_task("", total=total)
            yield lambda ended, text: bar.update(task, completed=ended, description=f"ended; {text}")
        return
    due = time.monotonic() + _LOG_SECONDS

    def log(ended: int, text: str) -> None:
        nonlocal due
        if time.monotonic() >= due:
            due = time.monotonic() + _LOG_SECONDS
            print(f"{ended:,} of {total:,} ended; {text}", file=sys.stderr, flush=True)

    yield log
