"""Each cluster's nodes of one pool, as its inventory last had them."""

import time
from collections.abc import Iterable
from dataclasses import dataclass, field, replace

from phalanx.adapters.redis.inventory import Changes, Cursor, Inventory
from phalanx.config.settings import ClusterSettings
from phalanx.engine import Pool
from phalanx.model.clusters import ClusterState, node_key
from phalanx.model.errors import Unavailable
from phalanx.model.nodes.cluster import Node

_STRAGGLER_SECONDS = 2
"""After a start or a flush, the others wait so long for a cluster, lest they evict beside its free room."""


@dataclass(slots=True)
class _Known:
    cursor: Cursor = field(default_factory=Cursor)
    state: ClusterState = ClusterState.OPEN


@dataclass(slots=True)
class News:
    changed: bool = False
    is_whole: bool = False
    """Some cluster's was read anew."""
    has_new_nodes: bool = False
    to_put: set[str] = field(default_factory=set)


class Inventories:
    def __init__(self, inventory: Inventory, engine: Pool, pool: str) -> None:
        self.nodes: dict[str, Node] = {}
        """By key."""
        self.problem: str | None = "waiting for the inventory"
        self.unheard_since: dict[str, float] = {}
        """On the monotonic clock, by cluster whose inventory is missing or stale while Redis answers."""
        self.heard: set[str] = set()
        self._inventory = inventory
        self._engine = engine
        self._pool = pool
        self._known: dict[str, _Known] = {}
        self._none_heard_at = float("inf")

    async def follow(self, clusters: Iterable[ClusterSettings]) -> News:
        """The engine is told of all but the nodes that are to be put."""
        news, now, draining = News(), time.monotonic(), {each.name: each.drain for each in clusters}
        for name in self._known.keys() - draining.keys():
            self._take(name, Changes({}, whole=True), news)
            self._engine.set_surroundings(None, name)
            del self._known[name]
        try:
            self.heard = {name for name in draining if await self._read(name, news)}
        except Unavailable as outage:
            self.problem, self.heard, self.unheard_since, self._none_heard_at = str(outage), set(), {}, now
            return news
        self.unheard_since = {
            name: self.unheard_since.get(name, now) for name in draining.keys() - self.heard
        }
        self._none_heard_at = min(self._none_heard_at, now) if self.heard else now
        if self.unheard_since and now - self._none_heard_at < _STRAGGLER_SECONDS:
            self.problem = "the inventory is missing or stale; is an observer running?"
            return news
        self.problem = None
        for name, drain in draining.items():
            heard = ClusterState.DRAINING if drain else ClusterState.OPEN
            self._set_state(name, heard if name in self.heard else ClusterState.SILENT, news)
        return news

    def as_the_engine_has_it(self, key: str) -> Node:
        node = self.nodes[key]
        state = self._known[node.cluster].state
        return node if state is ClusterState.OPEN else replace(node, cluster_state=state)

    async def _read(self, cluster: str, news: News) -> bool:
        known = self._known.setdefault(cluster, _Known())
        if found := await self._inventory.of(cluster).read(known.cursor):
            known.cursor, changes = found
            self._take(cluster, changes, news)
        return bool(found)

    def _take(self, cluster: str, changes: Changes, news: News) -> None:
        ours = {
            each.node.key: each.node for each in changes.nodes.values() if each and each.pool == self._pool
        }
        named = (
            self._keys_in(cluster) if changes.whole else {node_key(cluster, name) for name in changes.nodes}
        )
        for key in (named & self.nodes.keys()) - ours.keys():
            del self.nodes[key]
            self._engine.remove_node(key)
        news.changed |= changes.whole or bool(changes.nodes) or changes.surroundings is not None
        news.is_whole |= changes.whole
        news.has_new_nodes |= not ours.keys() <= self.nodes.keys()
        news.to_put.update(key for key, node in ours.items() if self.nodes.get(key) != node)
        self.nodes |= ours
        if changes.surroundings is not None:
            self._engine.set_surroundings(changes.surroundings, cluster)

    def _set_state(self, cluster: str, state: ClusterState, news: News) -> None:
        if self._known[cluster].state is not state:
            self._known[cluster].state, news.changed = state, True
            news.to_put |= self._keys_in(cluster)

    def _keys_in(self, cluster: str) -> set[str]:
        return {key for key, node in self.nodes.items() if node.cluster == cluster}
