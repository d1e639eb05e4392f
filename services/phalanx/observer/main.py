"""The observer service. For each cluster one worker is active, and the others stand by."""

import asyncio
from collections.abc import Sequence
from functools import partial

from phalanx.adapters.backbone import run_on_backbone
from phalanx.adapters.kafka.consuming import Record
from phalanx.adapters.kafka.leading import Leader
from phalanx.adapters.kafka.topics import Topic
from phalanx.adapters.kubernetes.client import Kubernetes, connect
from phalanx.adapters.postgres.epochs import Epoch, observer_of, take_over
from phalanx.adapters.postgres.store import Store
from phalanx.adapters.redis.inventory import Inventory, open_inventory
from phalanx.config.settings import Settings
from phalanx.observer.cluster import Cluster
from phalanx.observer.identity import Identity
from phalanx.observer.native.adopting import Adopter
from phalanx.observer.native.definitions import Definitions
from phalanx.observer.native.owners import Owners
from phalanx.observer.native.reporting import Reporter
from phalanx.observer.orphans import Orphans
from phalanx.observer.outcomes import Outcomes
from phalanx.observer.publishing import Publisher
from phalanx.observer.quarantining import Warden
from phalanx.observer.reconciling import Reconciler
from phalanx.observer.stranding import Stranding
from phalanx.observer.surroundings import SurroundingsWatch
from phalanx.observer.warnings import warning_watches
from phalanx.runtime.clusters import InCluster, in_each_cluster
from phalanx.runtime.service import Service, run_beside

_SCOPE_SECONDS = 0.25


class Observer:
    def __init__(self, service: InCluster, store: Store, client: Kubernetes, inventory: Inventory) -> None:
        self._service = service
        self._store = store
        self._client = client
        self._inventory = inventory

    def deliver(self, records: Sequence[Record]) -> None:
        """Its topic is there to choose the active observer, and carries nothing."""

    async def run(self) -> None:
        try:
            await self._service.persist(self._observe)
        finally:
            self._service.wait_on("cluster", None)

    async def _observe(self) -> None:
        service = self._service
        service.wait_on("cluster", "taking over")
        epoch = await take_over(self._store.database, observer_of(service.cluster))
        while not service.stopping.is_set():
            await run_beside(self._follow_cluster(epoch), [self._show_pools()])

    async def _show_pools(self) -> None:
        """It works for all of them, also for those that a reload adds."""
        while True:
            pools = self._service.settings.pools
            with self._service.active_for([pool.name for pool in pools]):
                while pools == self._service.settings.pools:
                    await asyncio.sleep(0.2)

    async def _follow_cluster(self, epoch: Epoch) -> None:
        """Returns when the settings change which pods are ours, because all must then be read anew."""
        service, store, client = self._service, self._store, self._client
        scope = _scope(service.settings)
        cluster = Cluster(service, client, store.instance)
        warden = Warden(service, cluster)
        await warden.recall(store.database)
        surroundings = SurroundingsWatch(cluster, store.instance)
        definitions = Definitions(service, cluster)
        outcomes = Outcomes(store, epoch, cluster)
        adopter = Adopter(service, store, epoch, cluster, definitions)
        reconciler = Reconciler(service, store, client, epoch, cluster)
        publisher = Publisher(service, store, self._inventory, epoch, cluster, surroundings)
        reporter = Reporter(service, store.database, client, cluster, definitions)
        loops = [
            Identity(store, client, epoch, cluster).run,
            outcomes.run,
            adopter.run,
            reporter.run,
            reconciler.run,
            Orphans(service, store, client, epoch, cluster).run,
            Stranding(service, store, epoch, cluster).run,
            warden.run,
            publisher.run,
            lambda: surroundings.devices.sweep(service, store, client),
        ]
        watches = [
            *cluster.watches(),
            *surroundings.watches(),
            *definitions.watches(client),
            *Owners(service.settings, cluster).watches(client),
            *warning_watches(client, cluster),
        ]

        async def while_in_scope() -> None:
            while await service.pause(_SCOPE_SECONDS) and _scope(service.settings) == scope:
                pass

        await run_beside(while_in_scope(), [*watches, *map(service.persist, loops)])


def _scope(settings: Settings) -> object:
    return settings.scheduling.scheduler_names, settings.adoption


async def serve(service: Service) -> None:
    async def main(store: Store) -> None:
        async with open_inventory(service.settings.redis, store.instance, store.era) as inventory:
            await run_beside(
                in_each_cluster(service, partial(_serve_cluster, store, inventory)),
                [service.probing("redis", inventory.ping)],
            )

    await run_on_backbone(service, main)


async def _serve_cluster(store: Store, inventory: Inventory, service: InCluster) -> None:
    async def duties() -> dict[int, str]:
        return {0: observer_of(service.cluster)}

    async with connect(service.settings.kubernetes) as client:
        own = inventory.of(service.cluster)
        leader = Leader(service, Topic.OBSERVER, duties, lambda _: Observer(service, store, client, own))
        await run_beside(service.persist(leader.run), [service.probing("kubernetes", client.ping)])
