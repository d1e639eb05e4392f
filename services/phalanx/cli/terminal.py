"""This process's own input and output, joined to a command in a pod."""

import asyncio
import os
import select
import signal
import termios
import tty
from collections.abc import AsyncIterator, Callable, Iterator
from contextlib import contextmanager, suppress
from functools import partial
from typing import NoReturn

from typer import Exit

from phalanx.adapters.http.tunnels import CHUNK_BYTES, Entrance, Tunnel
from phalanx.adapters.sockets import first_of
from phalanx.cli.printing import note

_IN, _OUT, _ERR = range(3)


async def run_in(entrance: Entrance, command: list[str], container: str | None) -> int:
    """Returns its exit code."""
    is_terminal = os.isatty(_IN) and os.isatty(_OUT)
    async with entrance.open("exec", command=command, container=container, tty=is_terminal) as tunnel:
        talking = tunnel.talk(_input(), partial(_write, _OUT), partial(_write, _ERR))
        if is_terminal:
            with _raw():
                code = await first_of(_follow_size(tunnel), talking)
        else:
            code = await talking
    if code:
        note(f"command terminated with exit code {code}")
    return code


@contextmanager
def _raw() -> Iterator[None]:
    before = termios.tcgetattr(_IN)
    try:
        tty.setraw(_IN, termios.TCSANOW)
        yield
    finally:
        with suppress(termios.error):
            termios.tcsetattr(_IN, termios.TCSANOW, before)


async def _follow_size(tunnel: Tunnel) -> NoReturn:
    loop, changed = asyncio.get_running_loop(), asyncio.Event()
    loop.add_signal_handler(signal.SIGWINCH, changed.set)
    try:
        while True:
            changed.clear()
            with suppress(OSError):
                await tunnel.resize(*os.get_terminal_size(_OUT))
            await changed.wait()
    finally:
        loop.remove_signal_handler(signal.SIGWINCH)


async def _input() -> AsyncIterator[bytes]:
    """A terminal that was hung up gives an error in place of an end."""
    loop = asyncio.get_running_loop()
    with suppress(OSError):
        while True:
            if not select.select([_IN], [], [], 0)[0]:
                await _ready(_IN, loop.add_reader, loop.remove_reader)
            if not (chunk := os.read(_IN, CHUNK_BYTES)):
                return
            yield chunk


async def _write(file: int, data: bytes) -> None:
    """In pieces that cannot block. Making the file non-blocking would affect all who share it."""
    loop, rest = asyncio.get_running_loop(), memoryview(data)
    while rest:
        try:
            if not select.select([], [file], [], 0)[1]:
                await _ready(file, loop.add_writer, loop.remove_writer)
            rest = rest[os.write(file, rest[: select.PIPE_BUF]) :]
        except BlockingIOError:
            await asyncio.sleep(0)
        except BrokenPipeError:
            raise Exit(128 + signal.SIGPIPE) from None
        except OSError as error:
            with suppress(OSError):
                note(f"error: cannot write the output: {error.strerror}")
            raise Exit(1) from None


async def _ready(
    file: int, watch: Callable[[int, Callable[[], None]], None], unwatch: Callable[[int], object]
) -> None:
    ready = asyncio.Event()
    watch(file, ready.set)
    try:
        await ready.wait()
    finally:
        unwatch(file)
