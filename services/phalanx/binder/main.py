"""The binder service. Messages only wake it: what it does comes from the rows that it claims."""

import time
from functools import partial
from typing import TYPE_CHECKING

from phalanx.adapters.backbone import run_on_backbone
from phalanx.adapters.kafka.consuming import Partition, joining, wake_ups
from phalanx.adapters.kafka.topics import Topic
from phalanx.adapters.kubernetes.client import connect
from phalanx.adapters.postgres.store import Store
from phalanx.binder.autoscaling import ROUND_SECONDS, Autoscaling
from phalanx.binder.cleaning import remove_leftovers
from phalanx.binder.dispatching import Dispatcher
from phalanx.model.clusters import DEFAULT_CLUSTER
from phalanx.runtime import metrics
from phalanx.runtime.clusters import InCluster, in_each_cluster
from phalanx.runtime.service import Service, run_beside
from phalanx.v1.internal_pb2 import JobsToBind

if TYPE_CHECKING:
    from phalanx.binder.archiving import Archiver

_COMMIT_SECONDS = 2
_SWEEP_SECONDS = 0.5
_CLEAN_SECONDS = 2


async def serve(service: Service) -> None:
    async def main(store: Store) -> None:
        if service.settings.adoption.shadow:
            await service.stopping.wait()
        else:
            await in_each_cluster(service, partial(_serve_cluster, store))

    await run_on_backbone(service, main)


async def _serve_cluster(store: Store, service: InCluster) -> None:
    if service.settings.logs.archive is None:
        await _bind(service, store, None)
    else:
        from phalanx.binder.archiving import with_archiver

        await with_archiver(service, store.database, partial(_bind, service, store))


async def _bind(service: InCluster, store: Store, archiver: "Archiver | None") -> None:
    async with connect(service.settings.kubernetes) as client:
        dispatcher = Dispatcher(service, store, client, archiver)
        clean = partial(remove_leftovers, service, store.database, client, archives_logs=archiver is not None)
        await run_beside(
            dispatcher.run(),
            [
                service.persist(lambda: _listen(service, dispatcher)),
                service.every(_SWEEP_SECONDS, dispatcher.sweep),
                service.every(_CLEAN_SECONDS, clean),
                service.every(ROUND_SECONDS, Autoscaling(service, store, client).round),
                service.probing("kubernetes", client.ping),
            ],
        )


async def _listen(service: InCluster, dispatcher: Dispatcher) -> None:
    """A wake-up that is lost with this process costs only a delay, since `sweep` finds overdue work."""
    kafka = service.settings.kafka
    service.wait_on("group", "joining the consumer group")
    async with joining(kafka, service.group, [Topic.PLACEMENTS.named(kafka)]) as membership:
        service.wait_on("group", None)
        offsets: dict[Partition, int] = {}
        uncommitted_since: float | None = None
        while True:
            await dispatcher.has_room.wait()
            for partition, records in (await membership.poll(1)).items():
                for message in wake_ups(JobsToBind, records):
                    if (message.cluster or DEFAULT_CLUSTER) == service.cluster:
                        dispatcher.wake(message.job_ids)
                offsets[partition] = records[-1].offset + 1
                uncommitted_since = uncommitted_since or time.monotonic()
            metrics.CONSUMER_LAG.labels(service.name).set(membership.lag(offsets))
            if uncommitted_since and time.monotonic() - uncommitted_since > _COMMIT_SECONDS:
                await membership.commit(offsets)
                uncommitted_since = None
