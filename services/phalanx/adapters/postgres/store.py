"""The way in to stored jobs. Every change to one is made inside `Store.editing`."""

import asyncio
from collections import deque
from collections.abc import AsyncIterator, Callable
from contextlib import asynccontextmanager

from phalanx.adapters.postgres.database import Database
from phalanx.adapters.postgres.editing import Edit
from phalanx.adapters.postgres.epochs import Epoch, require_epoch
from phalanx.adapters.postgres.eras import ERA, EraOver
from phalanx.adapters.postgres.gangs import Gangs
from phalanx.adapters.postgres.outbox import Letter
from phalanx.config.settings import Settings
from phalanx.model.life.records import Moment

_MOST_UNSENT = 1000


class Store:
    def __init__(
        self, database: Database, settings: Callable[[], Settings], instance: str, era: int = 0
    ) -> None:
        self.database = database
        self.era = era
        """It changes nothing in another one, because its users may remember what the database has lost."""
        self.instance = instance
        """Tells this installation's pods from those of any other in the same cluster."""
        self.gangs = Gangs()
        self.outbox_filled = asyncio.Event()
        self.unsent: deque[tuple[int, Letter]] = deque(maxlen=_MOST_UNSENT)
        """The wake-ups that this process has just committed, by id. The outbox has them too."""
        self._settings = settings

    @asynccontextmanager
    async def editing(self, epoch: Epoch | None = None, *, quiet_pool: str = "") -> AsyncIterator[Edit]:
        """One transaction. On leaving, the jobs settle, and are written with their events and messages.

        With `epoch` it raises `Fenced` once another worker has taken over. The scheduler of `quiet_pool`
        is not told of the changes, because it is the one that makes them.
        """
        settings = self._settings()
        async with self.database.transaction() as transaction:
            if epoch is None:
                ((now, era),) = await transaction.rows(f"SELECT date_part('epoch', clock_timestamp()), {ERA}")
            else:
                now, era = await require_epoch(transaction, epoch), epoch.era
            if era != self.era:
                raise EraOver()
            at = Moment(
                now,
                settings.jobs.backoff_seconds,
                settings.jobs.max_backoff_seconds,
                settings.scheduling.repair_seconds,
                settings.retention.pod_seconds,
                settings.retention.failed_pod_seconds,
                settings.jobs.blame_seconds,
                settings.jobs.max_restarts,
            )
            edit = Edit(transaction, self.gangs, at)
            edit.archives_logs = settings.logs.archive is not None and not settings.adoption.shadow
            yield edit
            posted = await edit.write(quiet_pool, settings.kafka.partitions)
        self.unsent.extend(posted.wake_ups.items())
        if posted.wake_ups or posted.has_events:
            self.outbox_filled.set()
