"""The adopted pods by group, and which groups Postgres is behind on."""

import asyncio
import time
from collections import Counter, deque
from collections.abc import Iterable
from dataclasses import replace

from phalanx.model.native.groups import GroupKey, Member, Members, Obstacle, Verdict
from phalanx.observer.pods import SeenPod

_MOST_JUST_BOUND = 1000
_RUSH_BINDS_PER_SECOND = 50


class Roster:
    def __init__(self) -> None:
        self.groups: dict[GroupKey, dict[str, Member]] = {}
        """By UID. A pod that is gone stays until that is recorded."""
        self.gone = 0
        self.changed: dict[GroupKey, None] = {}
        self.stirred = asyncio.Event()
        self.is_urgent = False
        """Whether a change gives the scheduler work. That a pod is bound or runs does not."""
        self.unreported: dict[GroupKey, None] = {}
        """The groups whose PodGroup's status may be out of date."""
        self.unbound: dict[str, SeenPod] = {}
        self.just_bound: deque[SeenPod] = deque(maxlen=_MOST_JUST_BOUND)
        self.of_others: Counter[GroupKey] = Counter()
        """How many pods of each group are for another scheduler."""
        self.verdicts: dict[GroupKey, Verdict] = {}
        """On the admission of each group with `minResources`."""
        self.turned_away: deque[tuple[SeenPod, Obstacle]] = deque(maxlen=_MOST_JUST_BOUND)
        """Pods that came after we had ended their job, and have yet to be told."""
        self._bound_at: deque[float] = deque(maxlen=_RUSH_BINDS_PER_SECOND)

    def is_in_a_rush(self) -> bool:
        return len(self._bound_at) == _RUSH_BINDS_PER_SECOND and time.monotonic() - self._bound_at[0] < 1

    def touch(self, keys: Iterable[GroupKey], *, urgent: bool = True) -> None:
        for key in keys:
            self.changed[key] = None
            if not key.is_lone:
                self.unreported[key] = None
        self.is_urgent |= urgent
        self.stirred.set()

    def take(self, known: SeenPod | None, pod: SeenPod) -> None:
        seen, native = pod.sighting, pod.native
        self._count_others(known.others_group if known else None, None if seen.gone else pod.others_group)
        if known and known.native and (native is None or known.native.key != native.key):
            self._remove(known.native.key, seen.uid)
            self.touch([known.native.key])
        if self.unbound.pop(seen.uid, None) and seen.node is not None:
            self.just_bound.append(pod)
            self._bound_at.append(time.monotonic())
        if native is None:
            return
        if seen.node is None and not (seen.ended or seen.deleting):
            self.unbound[seen.uid] = pod
        group = self.groups.setdefault(native.key, {})
        before = group.get(seen.uid)
        if before is not None and before.seen.ended:
            # A pod that is deleted in the second of its end could pass for one that was killed.
            seen = replace(before.seen, gone=seen.gone)
        if (member := Member(native, seen)) != before:
            group[seen.uid] = member
            self.gone += seen.gone
            self.touch([native.key], urgent=not before or before.pod != native or seen.ended or seen.deleting)

    def recorded(self, key: GroupKey, members: Members) -> None:
        for uid, member in members.items():
            if member.seen.gone:
                self._remove(key, uid)
                self.gone -= 1
                if not key.is_lone:
                    self.unreported[key] = None

    def _remove(self, key: GroupKey, uid: str) -> None:
        del self.groups[key][uid]
        if not self.groups[key]:
            del self.groups[key]

    def _count_others(self, before: GroupKey | None, now: GroupKey | None) -> None:
        if now is not None:
            self.of_others[now] += 1
            if self.of_others[now] == 1:
                self.unreported[now] = None
        if before is not None:
            self.of_others[before] -= 1
            if not self.of_others[before]:
                del self.of_others[before]
                self.unreported[before] = None
