"""The queue tree in force, kept in step with the config file and with the queues in the cluster."""

import time
from collections.abc import Callable

from phalanx.adapters.postgres.database import Database
from phalanx.adapters.postgres.registry import read_cluster_queues
from phalanx.config.queue_sources import all_queues
from phalanx.config.settings import Settings
from phalanx.model.scheduling.queues import Queue, QueueTree


class QueueDirectory:
    def __init__(self, database: Database, settings: Callable[[], Settings]) -> None:
        self._database = database
        self._settings = settings
        self._read_at = float("-inf")
        self._from_cluster: list[Queue] = []
        self._current: tuple[Settings, QueueTree] | None = None

    async def current(self, max_age_seconds: float = 1) -> tuple[Settings, QueueTree]:
        """The very same pair is returned for as long as nothing changes."""
        if time.monotonic() - self._read_at >= max_age_seconds:
            found = [queue for _, queue in await read_cluster_queues(self._database)]
            self._read_at = time.monotonic()
            if found != self._from_cluster:
                self._from_cluster, self._current = found, None
        if self._current is None or self._current[0] is not self._settings():
            self._current = self._settings(), all_queues(self._settings(), self._from_cluster)[0]
        return self._current
