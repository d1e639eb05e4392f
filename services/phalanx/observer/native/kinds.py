"""Watches the dialects' kinds. One that keeps failing by itself does not hold back the inventory."""

import asyncio
import time
from collections.abc import Callable
from functools import partial

import structlog

from phalanx.adapters.kubernetes.client import Kubernetes
from phalanx.adapters.kubernetes.watching import Changed, Interrupted, Listed, watch
from phalanx.formats.kubernetes.dialects import (
    KINDS,
    Definition,
    Kind,
    read_definition,
    unreadable_definition,
)
from phalanx.observer.cluster import Cluster, Watch

log = structlog.get_logger(__name__)

Take = Callable[[Kind, Listed[Definition] | Changed[Definition]], None]

_PATIENCE_SECONDS = 1
_PATHS = frozenset(kind.path() for kind in KINDS)


class Kinds:
    def __init__(self, cluster: Cluster, take: Take, on_readability: Callable[[], None]) -> None:
        self.unreadable: dict[Kind, str] = {}
        """With the cause. A missing right or a broken conversion webhook can last for days."""
        self._cluster = cluster
        self._take = take
        self._on_readability = on_readability

    def watch(self, client: Kubernetes) -> Watch:
        self._cluster.behind |= {path: f"listing {path}" for path in sorted(_PATHS)}

        async def run() -> None:
            async with asyncio.TaskGroup() as group:
                for kind in KINDS:
                    group.create_task(self._follow(client, kind))

        return run()

    async def _follow(self, client: Kubernetes, kind: Kind) -> None:
        path, behind = kind.path(), self._cluster.behind
        failing_since: float | None = None
        read = self._cluster.aside.guard(
            (kind.api_version, kind.name),
            partial(read_definition, kind),
            partial(unreadable_definition, kind),
        )
        async for update in watch(client, path, read):
            if not isinstance(update, Interrupted):
                failing_since = None
                self._take(kind, update)
                if self.unreadable.pop(kind, None) is not None:
                    log.info("can read a kind again", path=path)
                    self._on_readability()
                self._cluster.stop_waiting_for(path)
            elif kind not in self.unreadable:
                behind[path], now = update.cause, time.monotonic()
                # While nodes or pods are behind too, the fault may be the whole API server's.
                failing_since = (failing_since or now) if behind.keys() <= _PATHS else None
                if failing_since is not None and now - failing_since >= _PATIENCE_SECONDS:
                    log.warning("cannot read a kind; going on without it", path=path, cause=update.cause)
                    self.unreadable[kind] = update.cause
                    self._on_readability()
                    self._cluster.stop_waiting_for(path)
