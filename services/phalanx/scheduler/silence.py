"""Notices which clusters are silent or removed, and applies that to the pool's jobs in them.

Silence is timed by this worker's own clock, and only while it works, so no downtime of ours counts.
"""

import asyncio
import time
from collections.abc import Callable, Sequence

from phalanx.adapters.postgres import clusters
from phalanx.adapters.postgres.clusters import ClusterRow
from phalanx.adapters.postgres.epochs import Epoch, fence, observer_of, require_epoch
from phalanx.adapters.postgres.store import Store
from phalanx.model.clusters import ClusterState
from phalanx.model.life import silence
from phalanx.model.life.records import JobRecord, Moment
from phalanx.runtime import metrics
from phalanx.runtime.service import Service
from phalanx.scheduler.mirroring import Mirror

_EVERY_SECONDS = 1
_GRACE_SECONDS = 10
"""For observers to come back after an outage of a server that we share with them."""
_OUR_SERVERS = {"postgres", "kafka", "redis"}


class Silence:
    def __init__(self, service: Service, store: Store, mirror: Mirror, epoch: Epoch) -> None:
        self._service = service
        self._store = store
        self._mirror = mirror
        self._epoch = epoch
        self._due = 0.0
        self._lost_since: dict[str, float] = {}
        self._has_changed = False

    async def tend(self) -> bool:
        """Call it between two plans. Returns whether it changed a job."""
        if (began := time.monotonic()) < self._due:
            return False
        self._has_changed, database, pool = False, self._store.database, self._mirror.pool
        rows = await clusters.read_clusters(database)
        for name in sorted({*rows, *(each.name for each in self._mirror.settings.clusters)}):
            state = self._state_of(name, row := rows.get(name), began)
            if row is None or state is not row.state:
                async with database.transaction() as transaction:
                    await require_epoch(transaction, self._epoch)
                    await clusters.set_state(transaction, name, state)
            metrics.CLUSTER_SILENT.labels(name).set(state is ClusterState.SILENT)
            self._time(name, state, row, began)
            if state in (ClusterState.SILENT, ClusterState.REMOVED):
                await self._follow(name, is_removed=state is ClusterState.REMOVED)
        heard = self._mirror.inventories.heard
        await self._edit(await clusters.unknown_in(database, pool, heard), silence.find_again)
        now = time.monotonic()
        self._due = now + (0 if self._has_changed else max(_EVERY_SECONDS, 20 * (now - began)))
        return self._has_changed

    def _state_of(self, name: str, row: ClusterRow | None, now: float) -> ClusterState:
        """With one cluster there is no other to turn to, and its silence is an outage like any of ours."""
        settings, inventories = self._mirror.settings, self._mirror.inventories
        if (entry := next((each for each in settings.clusters if each.name == name), None)) is None:
            return ClusterState.REMOVED
        if len(settings.clusters) > 1 and name not in inventories.heard:
            unheard = now - inventories.unheard_since.get(name, now)
            was_silent = row is not None and row.state is ClusterState.SILENT
            if was_silent or unheard >= min(_GRACE_SECONDS, settings.redis.stale_seconds):
                return ClusterState.SILENT
        return ClusterState.DRAINING if entry.drain else ClusterState.OPEN

    def _time(self, name: str, state: ClusterState, row: ClusterRow | None, now: float) -> None:
        """The fault may be ours if no cluster is heard, or if this one answers some worker."""
        is_ours = not self._mirror.inventories.heard or not _OUR_SERVERS.isdisjoint(self._service.waiting)
        if is_ours or state in (ClusterState.OPEN, ClusterState.DRAINING) or (row and row.answers):
            self._lost_since.pop(name, None)
        else:
            self._lost_since.setdefault(name, now)

    async def _follow(self, name: str, *, is_removed: bool) -> None:
        database, mirror = self._store.database, self._mirror

        def catch(job: JobRecord, at: Moment) -> None:
            if job.cluster == name and job.pods:
                silence.go_unknown(job, at)
                if is_removed:
                    silence.write_off(job, at)

        def fail_over(job: JobRecord, at: Moment) -> None:
            if job.cluster == name and job.unknown_since is not None and not job.finished:
                silence.fail_over(job, at)

        await self._edit(await clusters.caught_in(database, mirror.pool, name, is_removed=is_removed), catch)
        if is_removed:
            await clusters.give_up_logs(database, [name])
        if (since := self._lost_since.get(name)) is not None:
            due = await clusters.due_to_fail_over(database, mirror.pool, name, time.monotonic() - since)
            able = await asyncio.to_thread(
                lambda: [each for each in due if mirror.engine.could_run_elsewhere(each, time.time())]
            )
            await self._edit(able[: clusters.BATCH], fail_over, fenced=name)

    async def _edit(
        self, job_ids: Sequence[int], change: Callable[[JobRecord, Moment], None], fenced: str | None = None
    ) -> None:
        """A fenced observer starts afresh if it ever returns, and so finds the pods that no row wants now."""
        if not job_ids or self._service.settings.adoption.shadow:
            return
        async with self._store.editing(self._epoch, quiet_pool=self._mirror.pool) as edit:
            if fenced:
                await fence(edit.transaction, observer_of(fenced))
            for job in await edit.lock(job_ids):
                change(job, edit.at)
        for job in edit.jobs.values():
            self._has_changed |= job.version != self._mirror.versions.get(job.id)
            self._mirror.put(job)
