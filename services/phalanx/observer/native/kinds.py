"""Watches kinds that we can do without. One that keeps failing by itself does not hold back the inventory."""

import asyncio
import time
from collections.abc import Callable, Mapping
from typing import Generic, TypeVar

import structlog

from phalanx.adapters.kubernetes.client import Kubernetes, Object
from phalanx.adapters.kubernetes.watching import Changed, Interrupted, Listed, watch
from phalanx.observer.cluster import Cluster, Watch

log = structlog.get_logger(__name__)

T = TypeVar("T")

_PATIENCE_SECONDS = 1


class Kinds(Generic[T]):
    """A kind is known by its path."""

    def __init__(
        self,
        cluster: Cluster,
        readers: Mapping[str, Callable[[Object], T]],
        take: Callable[[str, Listed[T] | Changed[T]], None],
        on_readability: Callable[[], None],
    ) -> None:
        self.unreadable: dict[str, str] = {}
        """With the cause. A missing right or a broken conversion webhook can last for days."""
        self._cluster = cluster
        self._readers = readers
        self._take = take
        self._on_readability = on_readability

    def watch(self, client: Kubernetes) -> Watch:
        self._cluster.behind |= {path: f"listing {path}" for path in sorted(self._readers)}
        self._cluster.dispensable |= self._readers.keys()

        async def run() -> None:
            async with asyncio.TaskGroup() as group:
                for path in self._readers:
                    group.create_task(self._follow(client, path))

        return run()

    async def _follow(self, client: Kubernetes, path: str) -> None:
        behind = self._cluster.behind
        failing_since: float | None = None
        async for update in watch(client, path, self._readers[path]):
            if not isinstance(update, Interrupted):
                failing_since = None
                self._take(path, update)
                if self.unreadable.pop(path, None) is not None:
                    log.info("can read a kind again", path=path)
                    self._on_readability()
                self._cluster.stop_waiting_for(path)
            elif path not in self.unreadable:
                behind[path], now = update.cause, time.monotonic()
                # While nodes or pods are behind too, the fault may be the whole API server's.
                failing_since = (failing_since or now) if behind.keys() <= self._cluster.dispensable else None
                if failing_since is not None and now - failing_since >= _PATIENCE_SECONDS:
                    log.warning("cannot read a kind; going on without it", path=path, cause=update.cause)
                    self.unreadable[path] = update.cause
                    self._on_readability()
                    self._cluster.stop_waiting_for(path)
