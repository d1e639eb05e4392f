"""How far a long run has come, on standard error. A short run shows nothing."""

import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import TextIO

from phalanx.simulator.outcome import OnProgress


@contextmanager
def progress(jobs: int, stream: TextIO, now: Callable[[], float] = time.monotonic) -> Iterator[OnProgress]:
    """A terminal gets one line that changes, and a log gets a line every ten seconds."""
    is_terminal = stream.isatty()
    began = now()
    due = began + (1 if is_terminal else 10)
    width = 0

    def show(ended: int) -> None:
        nonlocal due, width
        if (moment := now()) >= due:
            due = moment + (0.2 if is_terminal else 10)
            line = f"{ended:,} of {jobs:,} jobs ended ({ended / jobs:.0%}) after {moment - began:.0f} s"
            width = len(line)
            print(f"\r{line}" if is_terminal else f"{line}\n", end="", file=stream, flush=True)

    try:
        yield show
    finally:
        if is_terminal and width:
            print(f"\r{' ' * width}\r", end="", file=stream, flush=True)
