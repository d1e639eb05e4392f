"""Gives each sandbox a block of loopback ports.

The blocks lie below the kernel's range for outgoing connections, so that a stopped server finds its port
still free.
"""

import random
import socket
from collections.abc import Iterator
from contextlib import contextmanager

from phalanx.sandbox.errors import SandboxError

HOST = "127.0.0.1"
_USES = (
    "claim",
    "postgres",
    "redis",
    "kafka",
    "kafka-controller",
    "etcd",
    "etcd-peer",
    "apiserver",
    "intake",
    "scheduler",
    "binder",
    "observer",
    "web",
    "dashboard",
    "kafka-for-pods",
    "api",
    "api-requests",
)
_BLOCKS = range(20000, 30000, 20)


def block(first: int) -> dict[str, int]:
    return {use: first + offset for offset, use in enumerate(_USES)}


@contextmanager
def claim_block(preferred: int) -> Iterator[int]:
    """Yields the first port of a free block, and listens on it to keep other sandboxes off the rest."""
    for first in [*([preferred] if preferred else []), *random.SystemRandom().sample(_BLOCKS, 100)]:
        try:
            claim = socket.create_server((HOST, first))
        except OSError:
            continue
        with claim:
            if all(_is_free(first + offset) for offset in range(1, len(_USES))):
                yield first
                return
    raise SandboxError(f"found no free ports between {_BLOCKS.start} and {_BLOCKS.stop}")


def _is_free(port: int) -> bool:
    try:
        socket.create_server((HOST, port)).close()
    except OSError:
        return False
    return True
