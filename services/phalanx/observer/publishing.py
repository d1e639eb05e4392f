"""Writes the nodes to Postgres and then to Redis, and keeps confirming that they are current."""

import asyncio
import time
from collections import Counter
from dataclasses import replace

from phalanx.adapters.postgres.epochs import Epoch, require_epoch
from phalanx.adapters.postgres.observing import NodeRow, node_row, write_nodes
from phalanx.adapters.postgres.store import Store
from phalanx.adapters.postgres.windows import write_disruption_budgets
from phalanx.adapters.redis.inventory import Changes, Cursor, Inventory, NodeEntry
from phalanx.config.settings import PoolSettings
from phalanx.model.life.quarantine import Quarantine
from phalanx.model.nodes.cluster import Budget
from phalanx.observer.cluster import Cluster
from phalanx.observer.surroundings import SurroundingsWatch
from phalanx.runtime import metrics
from phalanx.runtime.backoff import wait_for
from phalanx.runtime.service import Service

_NEVER = Quarantine()
_CONFIRM_SECONDS = 1
_LINGER_SECONDS = 0.02
_MOST_REMOVALS = 10_000
"""Redis remembers each removed node until the next whole write."""


class Publisher:
    def __init__(
        self,
        service: Service,
        store: Store,
        inventory: Inventory,
        epoch: Epoch,
        cluster: Cluster,
        surroundings: SurroundingsWatch,
    ) -> None:
        self._service = service
        self._store = store
        self._inventory = inventory
        self._epoch = epoch
        self._cluster = cluster
        self._surroundings = surroundings
        self._rows: dict[str, NodeRow] = {}
        self._budgets: tuple[Budget, ...] = ()
        self._removals = 0

    async def run(self) -> None:
        """Begins with a whole write, so a restart after an outage mends whatever that cost."""
        cluster, service = self._cluster, self._service
        cursor: Cursor | None = None
        pools, label = service.settings.pools, service.settings.scheduling.device_type_label
        while True:
            cluster.inventory_changed.clear()
            problem = next(iter(cluster.behind.values()), None) or service.waiting.get("kubernetes")
            service.wait_on(
                "cluster", problem or (None if cluster.has_been_recorded else "recording its pods")
            )
            if not problem and cluster.has_been_recorded:
                now = service.settings.pools, service.settings.scheduling.device_type_label
                if (pools, label) != now or self._removals > _MOST_REMOVALS:
                    cursor, (pools, label) = None, now
                cursor = await self._publish(cursor, pools)
                if cursor is None:
                    continue
                cluster.first_published_at = min(cluster.first_published_at, time.monotonic())
            elif cursor and "kubernetes" in service.waiting and len(service.settings.clusters) > 1:
                await self._inventory.withdraw()
            await wait_for(
                cluster.inventory_changed, min(_CONFIRM_SECONDS, service.settings.redis.stale_seconds / 3)
            )
            await asyncio.sleep(_LINGER_SECONDS)

    async def _publish(self, cursor: Cursor | None, pools: tuple[PoolSettings, ...]) -> Cursor | None:
        cluster, whole = self._cluster, cursor is None
        self._surroundings.outdated |= self._surroundings.devices.catch_up()
        names, cluster.changed_nodes = set(cluster.nodes) if whole else cluster.changed_nodes, set()
        entries = {name: self._entry(name) for name in names if name in cluster.nodes or name in self._rows}
        surroundings = self._surroundings.current() if whole or self._surroundings.outdated else None
        self._surroundings.outdated = False
        if whole:
            self._rows, self._removals = {}, 0
        label = self._service.settings.scheduling.device_type_label
        rows = [
            node_row(
                entry.node,
                entry.pool,
                entry.node_type,
                self._quarantine(name),
                dict(entry.node.labels).get(label, ""),
            )
            for name, entry in entries.items()
            if entry
        ]
        changed = [row for row in rows if self._rows.get(row.name) != row]
        removed = [name for name, entry in entries.items() if entry is None]
        async with self._store.database.transaction() as transaction:
            await require_epoch(transaction, self._epoch)
            if whole or changed or removed:
                await write_nodes(transaction, cluster.name, changed, removed, whole=whole)
            if surroundings and (whole or surroundings.budgets != self._budgets):
                await write_disruption_budgets(transaction, cluster.name, surroundings.budgets)
                self._budgets = surroundings.budgets
        self._remember(changed, removed, pools)
        if whole or removed:
            cluster.needs_reconciling.set()
        return await self._inventory.write(
            self._epoch.number, cursor or Cursor(), Changes(entries, surroundings, whole)
        )

    def _entry(self, name: str) -> NodeEntry | None:
        if (node := self._cluster.nodes.get(name)) is None:
            return None
        labels = dict(node.labels)
        pool = self._service.settings.pool_of_node(labels)
        foreign = tuple(self._cluster.foreign.get(name, {}).values())
        node_type = labels.get(self._service.settings.kubernetes.node_type_label, "")
        quarantined = bool(self._quarantine(name).cause)
        node = self._surroundings.devices.directory.equipped(node)
        return NodeEntry(
            replace(
                self._cluster.network.labelled(node),
                foreign_pods=foreign,
                quarantined=quarantined,
                cluster=self._cluster.name,
            ),
            pool,
            node_type,
        )

    def _quarantine(self, name: str) -> Quarantine:
        return self._cluster.quarantines.get(name, _NEVER)

    def _remember(self, changed: list[NodeRow], removed: list[str], pools: tuple[PoolSettings, ...]) -> None:
        self._rows |= {row.name: row for row in changed}
        for name in removed:
            del self._rows[name]
        self._removals += len(removed)
        if changed or removed:
            counts = Counter(row.pool for row in self._rows.values())
            confined = Counter(row.pool for row in self._rows.values() if row.quarantine.cause)
            for pool in pools:
                metrics.QUARANTINED.labels(pool.name, self._cluster.name).set(confined[pool.name])
                metrics.NODES.labels(pool.name, self._cluster.name).set(counts[pool.name])
