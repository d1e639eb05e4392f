"""Stops a whole sandbox: when asked to, or when the process that it belongs to dies."""

import signal
import subprocess
import sys
from collections.abc import Iterator
from contextlib import contextmanager

from phalanx.sandbox import processes
from phalanx.sandbox.folder import Folder
from phalanx.sandbox.planes import PARTS
from phalanx.sandbox.real import cgroups
from phalanx.sandbox.waiting import locked

_STORES = ("postgres", "redis", "kafka", "etcd")


def stop_signal(name: str) -> signal.Signals:
    # On SIGTERM, Postgres would wait for its clients to leave.
    return signal.SIGINT if name == "postgres" else signal.SIGTERM


def stop_all(folder: Folder) -> None:
    """The services drain while their servers still answer. The caller holds the folder's lock."""
    folder.addresses.unlink(missing_ok=True)
    machines = [name for name in processes.running(folder) if name.startswith("real-")]
    processes.end(folder, dict.fromkeys(machines, signal.SIGKILL))
    stateless = [name for name in processes.running(folder) if name.startswith(PARTS)]
    clients = [name for name in processes.running(folder) if name not in (*_STORES, *stateless)]
    processes.end(folder, dict.fromkeys(clients, signal.SIGTERM))
    processes.end(folder, dict.fromkeys(stateless, signal.SIGKILL))
    processes.end(folder, {name: stop_signal(name) for name in _STORES})
    cgroups.remove(folder)


def stop(folder: Folder) -> None:
    if folder.memory.exists():
        with locked(folder.lock, "starting or stopping this sandbox"):
            stop_all(folder)


@contextmanager
def guarding(folder: Folder) -> Iterator[None]:
    """Has another process stop the sandbox if this one dies within the block, even by SIGKILL."""
    with subprocess.Popen(
        [sys.executable, "-P", "-m", __name__, folder.path],
        stdin=subprocess.PIPE,
        stdout=subprocess.DEVNULL,
        stderr=subprocess.DEVNULL,
        start_new_session=True,
    ) as guard:
        try:
            yield
        except BaseException:
            # A second Ctrl-C may have cut the cleaning short. The end of its input lets the guard finish it.
            if not processes.running(folder):
                guard.kill()
            raise
        guard.kill()


if __name__ == "__main__":
    sys.stdin.read()
    stop(Folder(sys.argv[1]))
