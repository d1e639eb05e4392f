"""The cluster's PodGroups, Queues, ElasticQuotas, PriorityClasses and HyperNodes. A missing kind is empty."""

from collections.abc import Iterable, Iterator
from functools import partial
from typing import TypeVar

from phalanx.adapters.kubernetes.client import Kubernetes, Object
from phalanx.adapters.kubernetes.watching import Changed, Listed
from phalanx.config.native_terms import Rules, is_adopted, rules_of
from phalanx.formats.kubernetes.dialects import (
    KINDS,
    Definition,
    Kind,
    priority_class,
    read_definition,
    unreadable_definition,
)
from phalanx.formats.kubernetes.hypernodes import HYPERNODE, HYPERNODES_PATH, hypernode_of
from phalanx.model.native.groups import GroupKey, PriorityClass
from phalanx.model.native.network import HyperNode, Network
from phalanx.model.scheduling.queues import Queue
from phalanx.observer.cluster import Cluster, Watch
from phalanx.observer.native.kinds import Kinds
from phalanx.runtime.service import Service

_CLASSES = "/apis/scheduling.k8s.io/v1/priorityclasses"
_Class = tuple[str, PriorityClass]
_Hyper = tuple[str, HyperNode | None]
T = TypeVar("T")


class Definitions:
    def __init__(self, service: Service, cluster: Cluster) -> None:
        self._service = service
        self._cluster = cluster
        self._objects: dict[str, dict[tuple[str, str], Definition]] = {kind.path(): {} for kind in KINDS}
        self._by_link: dict[str, list[dict[tuple[str, str], Definition]]] = {}
        for kind in KINDS:
            self._by_link.setdefault(kind.link, []).append(self._objects[kind.path()])
        guard = cluster.aside.guard
        readers = {
            kind.path(): guard(
                (kind.api_version, kind.name),
                partial(read_definition, kind),
                partial(unreadable_definition, kind),
            )
            for kind in KINDS
        }
        self._kinds = Kinds(cluster, readers, self._take, self._take_readability)
        self._hypernodes: dict[str, HyperNode | None] = {}
        self._recalled: dict[str, Definition] = {}
        self._of_others: list[Queue] = []
        self._classes: dict[str, PriorityClass] = {}
        self._rules: Rules | None = None

    def watches(self, client: Kubernetes) -> list[Watch]:
        read = self._cluster.aside.guard(HYPERNODE, _read_hypernode, _read_hypernode)
        return [
            self._cluster.follow(_CLASSES, priority_class, self._take_classes),
            self._kinds.watch(client),
            Kinds(self._cluster, {HYPERNODES_PATH: read}, self._take_hypernodes, self._outdate).watch(client),
        ]

    def rules(self) -> Rules:
        """The very same object is returned for as long as nothing changes."""
        if self._rules is None or self._rules.settings is not self._service.settings:
            queues = [*self.queues(), *self._recalled.values()]
            self._rules = rules_of(
                self._service.settings, queues, self._classes, self._cluster.network, self._of_others
            )
        return self._rules

    def recall(self, stored: Iterable[Queue]) -> None:
        """A stored queue that no object defines stays while a kind that may define it cannot be read."""
        if (kind := self._unreadable_kind("")) is not None:
            defined = {each.queue.name for each in self.queues() if each.queue}
            self._recalled = {
                queue.name: Definition(kind, "", queue.name, queue=queue)
                for queue in stored
                if queue.name not in defined
            }
            self._outdate()

    def take_others(self, queues: list[Queue]) -> None:
        """Those in force that other clusters define."""
        if queues != self._of_others:
            self._of_others = queues
            self._outdate()

    def queues(self) -> Iterator[Definition]:
        """The Queues and ElasticQuotas."""
        for objects in self._by_link[""]:
            yield from objects.values()

    def group_keys(self) -> list[GroupKey]:
        return [
            GroupKey(*name, link)
            for link, kinds in self._by_link.items()
            for objects in (kinds if link else ())
            for name in objects
        ]

    def groups(self, key: GroupKey) -> list[Definition]:
        """The PodGroups that the key's pods could mean. The first is the one in force."""
        name = key.namespace, key.name
        found = [objects[name] for objects in self._by_link.get(key.link, ()) if name in objects]
        unreadable = self._kinds.unreadable
        return [each for each in found if each.kind.path() not in unreadable] if unreadable else found

    def why_unknown(self, key: GroupKey) -> str:
        """Why the key's PodGroup may exist although `groups` has none. Empty if it cannot."""
        kind = self._unreadable_kind(key.link)
        return "" if kind is None or self.groups(key) else self._kinds.unreadable[kind.path()]

    def _unreadable_kind(self, link: str) -> Kind | None:
        return next(
            (each for each in KINDS if each.link == link and each.path() in self._kinds.unreadable), None
        )

    def _take_readability(self) -> None:
        if self._unreadable_kind("") is None:
            self._recalled = {}
        self._outdate()

    def _take(self, path: str, update: Listed[Definition] | Changed[Definition]) -> None:
        objects, roster = self._objects[path], self._cluster.roster
        if isinstance(update, Listed):
            listed = {(each.namespace, each.name) for each in update.items}
            changes = [(each, True) for name, each in objects.items() if name not in listed]
            changes += [(each, False) for each in update.items]
        else:
            changes = update.items
        for each, deleted in changes:
            if each.namespace and not is_adopted(self._service.settings, each.namespace):
                continue
            before = objects.pop((each.namespace, each.name), None)
            if not deleted:
                objects[each.namespace, each.name] = each
            is_news = deleted or before != each
            if each.group is not None and is_news:
                roster.touch([each.group.key])
            elif each.group is not None:
                roster.unreported[each.group.key] = None
            elif is_news:
                self._recalled.pop(each.queue.name if each.queue else "", None)
                self._outdate()

    def _take_classes(self, update: Listed[_Class] | Changed[_Class]) -> None:
        if _mirror(self._classes, update):
            self._outdate()

    def _take_hypernodes(self, _: str, update: Listed[_Hyper] | Changed[_Hyper]) -> None:
        if _mirror(self._hypernodes, update):
            self._cluster.network = Network(filter(None, self._hypernodes.values()))
            for name in self._cluster.nodes:
                self._cluster.node_changed(name)
            self._outdate()

    def _outdate(self) -> None:
        self._rules = None
        self._cluster.roster.touch(())


def _read_hypernode(raw: Object, problem: str = "") -> _Hyper:
    return raw["metadata"]["name"], None if problem else hypernode_of(raw)


def _mirror(known: dict[str, T], update: Listed[tuple[str, T]] | Changed[tuple[str, T]]) -> bool:
    """Returns whether anything changed."""
    before = dict(known)
    if isinstance(update, Listed):
        known.clear()
        known.update(update.items)
    else:
        for (name, found), deleted in update.items:
            known[name] = found
            if deleted:
                del known[name]
    return known != before
