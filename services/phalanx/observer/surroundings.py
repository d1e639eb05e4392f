"""Watches the objects besides nodes and pods that limit placement and eviction."""

from collections.abc import Callable, Hashable
from typing import Generic, TypeVar

from phalanx.adapters.kubernetes.client import Object
from phalanx.adapters.kubernetes.watching import Changed, Listed
from phalanx.formats.constraints import label_selector
from phalanx.model.cluster import Budget, Surroundings
from phalanx.model.selectors import Labels, labels
from phalanx.observer.cluster import Cluster, Watch

T = TypeVar("T")


class Known(Generic[T]):
    """All objects of one kind, by namespace and name. `parse` gives None for one that does not matter."""

    def __init__(
        self, cluster: Cluster, path: str, parse: Callable[[Object], T | None], changed: Callable[[], None]
    ) -> None:
        self.items: dict[Hashable, T] = {}
        self._parse = parse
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
        self._budgets = Known(cluster, "/apis/policy/v1/poddisruptionbudgets", budget_of, self._changed)
        self._namespaces = Known(cluster, "/api/v1/namespaces", _namespace, self._changed)

    def watches(self) -> list[Watch]:
        return [self._budgets.watch, self._namespaces.watch]

    def current(self) -> Surroundings:
        return Surroundings(
            budgets=tuple(self._budgets.items.values()),
            namespace_labels=dict(self._namespaces.items.values()),
        )

    def _changed(self) -> None:
        self.outdated = True
        self._cluster.inventory_changed.set()


def budget_of(raw: Object) -> Budget | None:
    """A budget that its controller has not caught up with allows nothing, as for the Eviction API."""
    metadata, status = raw["metadata"], raw.get("status") or {}
    if (selector := label_selector((raw.get("spec") or {}).get("selector"))) is None:
        return None
    is_current = status.get("observedGeneration", 0) >= metadata.get("generation", 0)
    allowed = status.get("disruptionsAllowed", 0) if is_current else 0
    return Budget(metadata["namespace"], metadata["name"], selector, allowed)


def _namespace(raw: Object) -> tuple[str, Labels]:
    return raw["metadata"]["name"], labels(raw["metadata"].get("labels") or {})
