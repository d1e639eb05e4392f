"""Joins each native pod to the gang that its owners make of it, whichever of them is seen first."""

import time
from collections import defaultdict
from collections.abc import Iterable

from phalanx.formats.kubernetes.owners import Lineage, Owner, OwnerKey, Reference, joined
from phalanx.model.native.groups import NativePod

_PATIENCE_SECONDS = 10
"""A pod with no node waits so long for an owner that has not been seen, and then does without."""


class Lineages:
    def __init__(self) -> None:
        self.unreadable: set[str] = set()
        """The kinds whose objects are not waited for."""
        self._owners: dict[OwnerKey, Owner] = {}
        self._deleted: set[OwnerKey] = set()
        """Those that are remembered only for the pods that they have left behind."""
        self._pods: defaultdict[OwnerKey, set[str]] = defaultdict(set)
        self._waiting: dict[str, float] = {}

    def keys_of(self, link: str) -> list[OwnerKey]:
        return [key for key in self._owners if key[0] == link]

    def put(self, owner: Owner) -> Iterable[str]:
        """Returns the UIDs of the pods to join anew."""
        before, self._owners[owner.key] = self._owners.get(owner.key), owner
        self._deleted.discard(owner.key)
        return () if before == owner else list(self._pods.get(owner.key, ()))

    def remove(self, key: OwnerKey) -> None:
        if key in self._pods:
            self._deleted.add(key)
        else:
            self._owners.pop(key, None)

    def join(self, uid: str, lineage: Lineage, *, may_wait: bool) -> NativePod | None:
        """None while it waits for an owner."""
        keys = [each.owner for each in lineage.owners if each.is_an_object]
        for key in keys:
            self._pods[key].add(uid)
        is_unknown = any(key not in self._owners and key[0] not in self.unreadable for key in keys)
        if is_unknown and may_wait and lineage.pod.key.is_lone:
            now = time.monotonic()
            if self._waiting.setdefault(uid, now) + _PATIENCE_SECONDS > now:
                return None
        self._waiting.pop(uid, None)
        return joined(lineage, self._owners.get)

    def forget(self, uid: str, owners: Iterable[Reference]) -> None:
        for key in (each.owner for each in owners):
            self._pods[key].discard(uid)
            if not self._pods[key]:
                del self._pods[key]
                if key in self._deleted:
                    self._deleted.remove(key)
                    self._owners.pop(key, None)

    def waiting(self) -> list[str]:
        return list(self._waiting)
