"""The scheduler service: one runner for each pool that the consumer group deals to this worker."""

from phalanx.adapters.backbone import run_on_backbone
from phalanx.adapters.kafka.leading import Leader
from phalanx.adapters.kafka.topics import Topic
from phalanx.adapters.postgres.registry import pool_partitions
from phalanx.adapters.postgres.store import Store
from phalanx.adapters.redis.inventory import open_inventory
from phalanx.runtime.service import Service, run_beside
from phalanx.scheduler.running import PoolRunner


async def serve(service: Service) -> None:
    async def main(store: Store) -> None:
        partitions: dict[str, int] = {}

        async def pools() -> dict[int, str]:
            names = [pool.name for pool in service.settings.pools]
            if not partitions.keys() >= set(names):
                partitions.update(await pool_partitions(store.database, names))
            return {partitions[name]: name for name in names}

        async with open_inventory(service.settings.redis, store.instance, store.era) as inventory:
            leader = Leader(
                service, Topic.ACCEPTED, pools, lambda pool: PoolRunner(service, store, inventory, pool)
            )
            await run_beside(service.persist(leader.run), [service.probing("redis", inventory.ping)])

    await run_on_backbone(service, main)
