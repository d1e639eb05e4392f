"""Watches the objects besides nodes and pods that limit placement and eviction."""

from phalanx.formats.kubernetes import volumes
from phalanx.formats.kubernetes.surroundings import BUDGETS_PATH, NAMESPACES_PATH, budget_of, namespace_of
from phalanx.model.nodes.cluster import Surroundings
from phalanx.model.nodes.storage import Storage
from phalanx.observer.cluster import Cluster, Watch
from phalanx.observer.devices import DevicesWatch
from phalanx.observer.known import Known


class SurroundingsWatch:
    def __init__(self, cluster: Cluster, instance: str) -> None:
        self.outdated = True
        self.devices = DevicesWatch(cluster, instance)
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
        return [*(kind.watch for kind in kinds), *self.devices.watches()]

    def current(self) -> Surroundings:
        without_storage = Surroundings(
            budgets=tuple(self._budgets.items.values()),
            namespace_labels=dict(self._namespaces.items.values()),
            devices=self.devices.directory.objects,
        )
        storage = Storage(self._volumes.items.values(), self._classes.items.values())
        return storage.added_to(without_storage, self._claims.items.values())

    def _changed(self) -> None:
        self.outdated = True
        self._cluster.inventory_changed.set()
