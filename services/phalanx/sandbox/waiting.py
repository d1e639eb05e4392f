"""Blocks the caller until something is done."""

import asyncio
import fcntl
import sys
from collections.abc import Coroutine, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from pathlib import Path
from typing import Any, TypeVar

T = TypeVar("T")


def finish(work: Coroutine[Any, Any, T]) -> T:
    """Runs on a loop of its own, so the caller may have one or not. A task group raises its first error."""

    def run() -> T:
        try:
            with asyncio.Runner(loop_factory=asyncio.new_event_loop) as runner:
                return runner.run(work)
        except ExceptionGroup as group:
            first: Exception = group
            while isinstance(first, ExceptionGroup):
                first = first.exceptions[0]
            raise first from first.__cause__

    if not _loop_runs():
        return run()
    with ThreadPoolExecutor(1) as thread:
        return thread.submit(run).result()


def _loop_runs() -> bool:
    try:
        asyncio.get_running_loop()
    except RuntimeError:
        return False
    return True


@contextmanager
def locked(path: Path, doing: str) -> Iterator[None]:
    """Takes turns with other processes. The kernel frees the lock of one that dies."""
    with path.open("a") as file:
        try:
            fcntl.flock(file, fcntl.LOCK_EX | fcntl.LOCK_NB)
        except BlockingIOError:
            print(f"Waiting for another process that is {doing}", file=sys.stderr)
            fcntl.flock(file, fcntl.LOCK_EX)
        yield
