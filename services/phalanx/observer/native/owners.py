"""Watches the kinds of owner in the table, and has their pods joined anew when one changes."""

import asyncio
from functools import partial

from phalanx.adapters.kubernetes.client import Kubernetes, Object
from phalanx.adapters.kubernetes.watching import Changed, Listed
from phalanx.config.native_terms import is_adopted
from phalanx.config.settings import Settings
from phalanx.formats.kubernetes.owner_kinds import OwnerKind, owner_kinds
from phalanx.formats.kubernetes.owners import Owner, read_owner
from phalanx.observer.cluster import Cluster, Watch
from phalanx.observer.native.kinds import Kinds

_TICK_SECONDS = 1


class Owners:
    def __init__(self, settings: Settings, cluster: Cluster) -> None:
        self._settings = settings
        self._cluster = cluster
        self._table = {
            kind.path: kind for kind in owner_kinds(settings.adoption.owner_kinds) if kind.api_version
        }
        readers = {
            path: cluster.aside.guard(
                (kind.api_version, kind.kind),
                partial(read_owner, kind, settings.scheduling.scheduler_names),
                partial(_bare, kind),
            )
            for path, kind in self._table.items()
        }
        self._kinds = Kinds(cluster, readers, self._take, self._take_readability)

    def watches(self, client: Kubernetes) -> list[Watch]:
        return [self._kinds.watch(client), self._end_waits()]

    async def _end_waits(self) -> None:
        while True:
            await asyncio.sleep(_TICK_SECONDS)
            self._cluster.rejoin(self._cluster.lineages.waiting())

    def _take(self, path: str, update: Listed[Owner] | Changed[Owner]) -> None:
        lineages = self._cluster.lineages
        if isinstance(update, Listed):
            listed = {owner.key for owner in update.items}
            changes = [
                (Owner(key), True) for key in lineages.keys_of(self._table[path].link) if key not in listed
            ]
            changes += [(owner, False) for owner in update.items]
        else:
            changes = update.items
        for owner, deleted in changes:
            if deleted:
                lineages.remove(owner.key)
            elif is_adopted(self._settings, owner.key[1]):
                self._cluster.rejoin(lineages.put(owner))

    def _take_readability(self) -> None:
        lineages = self._cluster.lineages
        lineages.unreadable = {self._table[path].link for path in self._kinds.unreadable}
        self._cluster.rejoin(lineages.waiting())


def _bare(kind: OwnerKind, raw: Object, problem: str) -> Owner:
    key = kind.link, raw["metadata"].get("namespace", ""), raw["metadata"]["name"]
    return Owner(key, size=None if kind.opt_in else 1, problem=problem)
