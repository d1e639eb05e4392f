"""Puts bad nodes in quarantine, and lets them out when their time is up or an operator says so."""

import asyncio
import time
from collections import Counter
from collections.abc import Hashable
from dataclasses import replace

import structlog

from phalanx.adapters.postgres.database import Database
from phalanx.adapters.postgres.observing import read_quarantines
from phalanx.model.life.quarantine import Quarantine
from phalanx.model.life.records import storable
from phalanx.model.nodes.cluster import Node
from phalanx.model.pods.resources import is_device
from phalanx.observer.cluster import Cluster
from phalanx.runtime.service import Service

log = structlog.get_logger(__name__)

_EVERY_SECONDS = 0.5


class Warden:
    def __init__(self, service: Service, cluster: Cluster) -> None:
        self._service = service
        self._cluster = cluster

    async def recall(self, database: Database) -> None:
        """Quarantines outlast an observer. The strikes that would lead to the next ones do not."""
        self._cluster.quarantines = await read_quarantines(database, self._cluster.name)

    async def run(self) -> None:
        while True:
            await asyncio.sleep(_EVERY_SECONDS)
            if not self._cluster.behind:
                self._release(now := time.time())
                self._confine(now)

    def _release(self, now: float) -> None:
        cluster = self._cluster
        for name, quarantine in list(cluster.quarantines.items()):
            if name not in cluster.nodes:
                del cluster.quarantines[name]
            elif quarantine.cause and cluster.lift_marks.get(name, "") != quarantine.lift_mark:
                self._set(name, Quarantine())
            elif quarantine.cause and (
                quarantine.until <= now or not self._service.settings.quarantine.seconds
            ):
                self._set(name, replace(quarantine, cause=""))

    def _confine(self, now: float) -> None:
        cluster, policy = self._cluster, self._service.settings.quarantine
        bad = dict(cluster.strikes.bad_nodes(policy, now))
        if not bad:
            return
        kinds = {name: self._kind(node) for name, node in cluster.nodes.items() if node.is_open}
        alike = Counter(kinds.values())
        confined = Counter(kinds.get(name) for name, each in cluster.quarantines.items() if each.cause)
        for name, cause in bad.items():
            last, kind = cluster.quarantines.get(name, Quarantine()), kinds.get(name)
            if kind and not last.cause and confined[kind] < policy.most_of(alike[kind]):
                confined[kind] += 1
                self._set(name, last.followed(policy, now, storable(cause), cluster.lift_marks.get(name, "")))
            cluster.strikes.forget(name)

    def _kind(self, node: Node) -> Hashable:
        """Nodes that can stand in for each other."""
        labels, settings = dict(node.labels), self._service.settings
        devices = tuple(name for name, _ in node.allocatable if is_device(name))
        return settings.pool_of_node(labels), labels.get(settings.kubernetes.node_type_label), devices

    def _set(self, name: str, quarantine: Quarantine) -> None:
        log.warning(
            "quarantine begins" if quarantine.cause else "quarantine ends", node=name, cause=quarantine.cause
        )
        self._cluster.quarantines[name] = quarantine
        self._cluster.strikes.forget(name)
        self._cluster.node_changed(name)
