"""The objects of one kind that the inventory depends on."""

from collections.abc import Callable, Hashable
from typing import Generic, TypeVar

from phalanx.adapters.kubernetes.client import Object
from phalanx.adapters.kubernetes.watching import Changed, Listed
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
