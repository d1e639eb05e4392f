"""Starts, finds and ends a sandbox's processes.

There is no supervisor. Each process is recorded in the folder, so any later command can end it. The record
has its start time too, so that a process that was given the same id later is never signalled.
"""

import asyncio
import json
import os
import signal
import subprocess
import time
from collections.abc import Awaitable, Callable, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, field
from pathlib import Path

import psutil

from phalanx.sandbox.errors import SandboxError, with_log
from phalanx.sandbox.folder import Folder, write_private

_POLL_SECONDS = 0.05
_START_SECONDS = 240
_STOP_SECONDS = 20
# Anything else, such as PHALANX_POSTGRES__URL or a proxy, could point a process away from the sandbox.
_INHERITED = (
    "PATH",
    "HOME",
    "TMPDIR",
    "LANG",
    "LD_LIBRARY_PATH",
    "PYTHONPATH",
    "SSL_CERT_FILE",
    "SSL_CERT_DIR",
)

_children: dict[int, subprocess.Popen[bytes]] = {}


@dataclass(frozen=True, slots=True)
class Launch:
    command: Sequence[str | Path]
    environment: Mapping[str, str] = field(default_factory=dict)
    cwd: Path | None = None
    user: tuple[int, int] | None = None
    """A user id and a group id. The process enters `cwd` before it takes them."""


def spawn(folder: Folder, name: str, launch: Launch) -> subprocess.Popen[bytes]:
    user, group = launch.user or (None, None)
    with folder.log(name).open("ab") as log:
        try:
            child = subprocess.Popen(
                launch.command,
                env={key: os.environ[key] for key in _INHERITED if key in os.environ}
                | {**launch.environment},
                cwd=launch.cwd or folder.data,
                stdin=subprocess.DEVNULL,
                stdout=log,
                stderr=log,
                start_new_session=True,
                user=user,
                group=group,
                extra_groups=[] if launch.user else None,
            )
        except OSError as error:
            raise SandboxError(f"cannot start {name}: {error}") from error
    _children[child.pid] = child
    write_private(_record(folder, name), json.dumps([child.pid, *_started(psutil.Process(child.pid))]))
    return child


async def serve(folder: Folder, name: str, launch: Launch, is_ready: Callable[[], Awaitable[bool]]) -> None:
    """Starts a server unless it runs, and returns when it is ready."""
    if find(folder, name) is None:
        spawn(folder, name, launch)
    deadline = time.monotonic() + _START_SECONDS
    while not await is_ready():
        if find(folder, name) is None:
            raise with_log(f"{name} stopped before it was ready", folder.log(name))
        if time.monotonic() > deadline:
            raise with_log(f"{name} was not ready after {_START_SECONDS} s", folder.log(name))
        await asyncio.sleep(2 * _POLL_SECONDS)


async def serve_until_sign(folder: Folder, name: str, command: Sequence[str | Path]) -> None:
    """For a server that takes, as its last argument, a file to create once it is ready."""
    sign = folder.run / f"{name}.ready"
    if find(folder, name) is None:
        sign.unlink(missing_ok=True)

    async def is_ready() -> bool:
        return sign.exists()

    await serve(folder, name, Launch([*command, sign]), is_ready)


async def complete(folder: Folder, name: str, launch: Launch) -> None:
    """Runs a step to its end."""
    child = spawn(folder, name, launch)
    deadline = time.monotonic() + _START_SECONDS
    while child.poll() is None:
        if time.monotonic() > deadline:
            raise with_log(f"{name} had not finished after {_START_SECONDS} s", folder.log(name))
        await asyncio.sleep(_POLL_SECONDS)
    del _children[child.pid]
    _record(folder, name).unlink()
    if child.returncode:
        raise with_log(f"{name} failed with exit code {child.returncode}", folder.log(name))


def find(folder: Folder, name: str) -> psutil.Process | None:
    try:
        pid, *started = json.loads(_record(folder, name).read_text())
        process = psutil.Process(pid)
        same = any(abs(now - then) < 0.005 for now, then in zip(_started(process), started, strict=True))
    except (FileNotFoundError, ValueError, psutil.Error):
        return None
    return process if same and _is_alive(process) else None


def running(folder: Folder) -> list[str]:
    return [record.stem for record in sorted(folder.run.glob("*.pid")) if find(folder, record.stem)]


def end(folder: Folder, signals: Mapping[str, signal.Signals]) -> None:
    """Sends each named process its signal, and returns when they and all their children are gone."""
    family: list[psutil.Process] = []
    for name, how in signals.items():
        if process := find(folder, name):
            with suppress(psutil.NoSuchProcess):
                children = process.children(recursive=True)
                family += [process, *children]
                _send([process, *children] if how == signal.SIGKILL else [process], how)
                _send([process], signal.SIGCONT)
    if not _all_gone(family):
        _send(family, signal.SIGKILL)
        if not _all_gone(family):
            raise SandboxError(f"cannot end the processes {[p.pid for p in family if _is_alive(p)]}")
    for name in signals:
        _record(folder, name).unlink(missing_ok=True)


def _record(folder: Folder, name: str) -> Path:
    return folder.run / f"{name}.pid"


def _started(process: psutil.Process) -> tuple[float, float]:
    """By the clock, and from boot. Setting the clock moves one of the two, depending on the system."""
    booted, created = psutil.boot_time(), process.create_time()
    return created, created - booted


def _send(processes: Sequence[psutil.Process], how: signal.Signals) -> None:
    for process in processes:
        with suppress(psutil.NoSuchProcess):
            process.send_signal(how)


def _is_alive(process: psutil.Process) -> bool:
    if (child := _children.get(process.pid)) and child.poll() is not None:
        _children.pop(process.pid, None)
    try:
        # A zombie's other threads may still hold its ports and locks.
        return process.is_running() and (
            process.status() != psutil.STATUS_ZOMBIE or process.num_threads() > 1
        )
    except psutil.NoSuchProcess:
        return False


def _all_gone(processes: Sequence[psutil.Process]) -> bool:
    deadline = time.monotonic() + _STOP_SECONDS
    while [process for process in processes if _is_alive(process)]:
        if time.monotonic() > deadline:
            return False
        time.sleep(_POLL_SECONDS)
    return True
