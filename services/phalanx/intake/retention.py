"""Prunes what is older than the retention settings allow."""

import asyncio
import time

from phalanx.adapters.postgres.gangs import prune_gangs
from phalanx.adapters.postgres.pruning import prune_batch
from phalanx.adapters.postgres.store import Store
from phalanx.runtime.service import Service

_GANGS_EVERY_SECONDS = 600


async def prune(service: Service, store: Store) -> None:
    gangs_pruned_at = time.monotonic()
    while True:
        retention = service.settings.retention
        shortest = min(retention.job_seconds, retention.event_seconds, retention.rejection_seconds)
        more = await prune_batch(store.database, retention)
        if time.monotonic() - gangs_pruned_at > _GANGS_EVERY_SECONDS:
            async with store.database.transaction() as transaction:
                await prune_gangs(transaction)
            gangs_pruned_at = time.monotonic()
        await asyncio.sleep(0.1 if more else min(max(shortest / 2, 0.5), 30))
