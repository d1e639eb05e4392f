"""Puts a scheduler's inputs straight into Postgres and Redis, for states too large for the sandbox."""

import contextlib
import time
from collections.abc import Mapping

from phalanx.adapters.kafka.producing import Producer
from phalanx.adapters.postgres.database import Database
from phalanx.adapters.postgres.editing import skimming
from phalanx.adapters.postgres.observing import node_row, write_nodes
from phalanx.adapters.postgres.registry import installation_id, pool_partitions
from phalanx.adapters.postgres.store import Store
from phalanx.adapters.redis.inventory import Changes, Cursor, NodeEntry, open_inventory
from phalanx.adapters.relay import Relay
from phalanx.model.life import members
from phalanx.model.life.quarantine import Quarantine
from phalanx.model.life.records import JobRecord
from phalanx.model.life.sightings import Phase, Sighting
from phalanx.model.nodes.cluster import Surroundings

NEVER_STALE = {"staleSeconds": 86400}


class Seeder:
    """Stands where intake and the observer would, and writes through the same store."""

    def __init__(self, phalanx, store, relay):
        self.phalanx = phalanx
        self.store = store
        self.relay = relay

    async def add_jobs(self, jobs, pool, prepare=lambda job, at: None):
        for first in range(0, len(jobs), 2000):
            batch = jobs[first : first + 2000]
            async with self.store.editing() as edit:
                for job, job_id in zip(batch, await edit.new_job_ids(len(batch)), strict=True):
                    record = JobRecord(
                        job_id, job.namespace, job.name, pool, job.queue, job.priority, edit.at.now, job.gang
                    )
                    record.time_limit_seconds = job.time_limit_seconds
                    prepare(record, edit.at)
                    edit.add(record)
        await self.phalanx.sql("TRUNCATE {store}.outbox")

    async def publish_nodes(self, nodes_by_pool: Mapping):
        entries = {
            node.name: NodeEntry(node, pool, "") for pool, nodes in nodes_by_pool.items() for node in nodes
        }
        async with self.store.database.transaction() as transaction:
            rows = [node_row(entry.node, entry.pool, "", Quarantine(), "") for entry in entries.values()]
            await write_nodes(transaction, "default", rows, [], whole=True)
        async with open_inventory(self.phalanx.settings.redis, self.store.instance) as inventory:
            await inventory.write(1, Cursor(), Changes(entries, Surroundings(), whole=True))

    async def finish(self, pods):
        """Ends so many of the oldest pods, which must be of one job. Returns when it began to."""
        statement = "SELECT id, job_id FROM {store}.pods WHERE state = 'running' ORDER BY id LIMIT $1"
        oldest = {row["id"]: row["job_id"] for row in await self.phalanx.sql(statement, pods)}

        async def record(skim):
            async with self.store.editing() as edit:
                (job,) = await edit.lock(set(oldest.values()), skim=skim)
                for pod in [pod for pod in job.pods if pod.id in oldest]:
                    members.observe(job, pod, Sighting(pod.uid, pod.node, Phase.SUCCEEDED), edit.at)

        began = time.perf_counter()
        await skimming(record, oldest)
        await self.relay.flush()
        return began

    async def last_pod_id(self):
        return (await self.phalanx.sql("SELECT coalesce(max(id), 0) AS id FROM {store}.pods"))[0]["id"]


@contextlib.asynccontextmanager
async def seeded(stage, **config):
    async with stage.installation(redis=NEVER_STALE, **config) as phalanx:
        settings = phalanx.settings
        database, producer = Database(settings.postgres), Producer(settings.kafka)
        try:
            await pool_partitions(database, [pool.name for pool in settings.pools])
            store = Store(database, lambda: settings, await installation_id(database))
            yield Seeder(phalanx, store, Relay(store, producer, settings.kafka))
        finally:
            await producer.close()
            await database.close()
