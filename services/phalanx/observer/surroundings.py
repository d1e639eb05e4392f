"""Watches the objects besides nodes and pods that limit placement and eviction."""

from collections.abc import Callable, Hashable
from typing import Generic, TypeVar

from phalanx.adapters.kubernetes.client import Object
from phalanx.adapters.kubernetes.watching import Changed, Listed
from phalanx.formats.kubernetes import volumes
from phalanx.formats.kubernetes.surroundings import BUDGETS_PATH, NAMESPACES_PATH, budget_of, namespace_of
from phalanx.model.nodes.cluster import Surroundings
from phalanx.model.nodes.storage import Storage
from phalanx.observer.cluster import Cluster, Watch
from phalanx.observer.setting_aside import whole

T = TypeVar("T")


class Known(Generic[T]):
    """All objects of one kind, by namespace and name. `parse` gives None for one that does not matter."""

    def __init__(
        self,
        cluster: Cluster,
        kind: tuple[str, str],
        path: str,
        parse: Callable[[Object], T | None],
        changed: Callable[[], None],
    ) -> None:
        self.items: dict[Hashable, T] = {}
        self._parse = cluster.aside.guard(kind, whole(parse), lambda *_: None)
        self._changed = changed
        self.watch: Watch = cluster.follow(path, self._keyed, self._take)

    def _keyed(self, raw: Object) -> tuple[Hashable, T | None]:
        return (raw["metadata"].get("namespace", ""), raw["metadata"]["name"]), self._parse(raw)

    def _take(self, update: Listed[tuple[Hashable, T | None]] | Changed[tuple[Hashable, T | None]]) -> None:
        if isinstance(update, Listed):
            self.items = {key: value for key, value in update.items if value is not None}
            self._changed()
            return
        for (key, value), deleted in update.items:
            if self.items.get(key) != (None if deleted else value):
                if deleted or value is None:
                    del self.items[key]
                else:
                    self.items[key] = value
                self._changed()


class SurroundingsWatch:
    def __init__(self, cluster: Cluster) -> None:
        self.outdated = True
        self._cluster = cluster
        self._budgets = Known(
            cluster, ("policy/v1", "PodDisruptionBudget"), BUDGETS_PATH, budget_of, self._changed
        )
        self._namespaces = Known(cluster, ("v1", "Namespace"), NAMESPACES_PATH, namespace_of, self._changed)
        self._claims = Known(
            cluster, ("v1", "PersistentVolumeClaim"), volumes.CLAIMS_PATH, volumes.request_of, self._changed
        )
        self._volumes = Known(
            cluster, ("v1", "PersistentVolume"), volumes.VOLUMES_PATH, volumes.volume_of, self._changed
        )
        self._classes = Known(
            cluster,
            ("storage.k8s.io/v1", "StorageClass"),
            volumes.CLASSES_PATH,
            volumes.class_of,
            self._changed,
        )

    def watches(self) -> list[Watch]:
        kinds = self._budgets, self._namespaces, self._claims, self._volumes, self._classes
        return [kind.watch for kind in kinds]

    def current(self) -> Surroundings:
        without_storage = Surroundings(
            budgets=tuple(self._budgets.items.values()),
            namespace_labels=dict(self._namespaces.items.values()),
        )
        storage = Storage(self._volumes.items.values(), self._classes.items.values())
        return storage.added_to(without_storage, self._claims.items.values())

    def _changed(self) -> None:
        self.outdated = True
        self._cluster.inventory_changed.set()
