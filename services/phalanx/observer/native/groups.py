"""Keeps what each PodGroup's status should be, and admits those that wait."""

import time
from collections import Counter, defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import dataclass

from phalanx.adapters.postgres import adopting
from phalanx.adapters.postgres.adopting import NativeWait
from phalanx.adapters.postgres.database import Database
from phalanx.config.native_terms import Rules, terms_of
from phalanx.config.queue_sources import pool_of
from phalanx.engine.groups import Stake, unadmitted
from phalanx.formats.kubernetes.dialects import Definition
from phalanx.formats.kubernetes.statuses import Status, group_status, has_ended, phase_of, was_admitted
from phalanx.model.native.groups import GroupKey, Obstacle
from phalanx.model.native.standing import Standing, standing_of
from phalanx.model.scheduling.plans import WaitReason
from phalanx.observer.native.definitions import Definitions
from phalanx.observer.native.events import Events, subject_of
from phalanx.observer.native.roster import Roster

_BINDING_SECONDS = 30
"""How long a group that is about to run keeps its old status. Volcano's controller acts on `Unknown`."""


@dataclass(slots=True)
class _Group:
    definition: Definition
    standing: Standing
    queue: str
    priority: int
    obstacle: Obstacle | None
    admitted: bool
    binding_since: float | None
    phase: str = ""

    def is_being_bound(self, waiting: int, now: float) -> bool:
        if self.obstacle or not self.standing.is_about_to_run(waiting):
            self.binding_since = None
            return False
        self.binding_since = self.binding_since or now
        return now - self.binding_since < _BINDING_SECONDS


class Groups:
    def __init__(self, database: Database, roster: Roster, definitions: Definitions, events: Events) -> None:
        self.open: set[GroupKey] = set()
        """The groups that wait, or whose status is yet to be seen as it should be."""
        self._database = database
        self._roster = roster
        self._definitions = definitions
        self._events = events
        self._groups: dict[GroupKey, _Group] = {}
        self._phases: defaultdict[str, Counter[str]] = defaultdict(Counter)
        self._refused: dict[GroupKey, Obstacle] = {}
        self._rules: Rules | None = None

    def phases(self, queue: str) -> Counter[str]:
        return self._phases.get(queue) or Counter()

    async def refresh(self, rules: Rules) -> None:
        keys, self._roster.unreported = self._roster.unreported, {}
        if rules is not self._rules:
            self._rules = rules
            keys |= dict.fromkeys(self._definitions.group_keys())
        for key in keys:
            self._read(key, rules)
        await self._admit(rules)

    def statuses(self, native_waits: Sequence[NativeWait]) -> Iterator[tuple[Definition, Status, bool]]:
        """Of each open group that is not being bound, with whether it still waits."""
        waits = {each.key: (each.reason, each.message) for each in native_waits}
        waiting: Counter[GroupKey] = Counter()
        for each in native_waits:
            waiting[each.key] += len(each.uids)
        now = time.monotonic()
        for key in list(self.open):
            group = self._groups[key]
            if group.is_being_bound(waiting[key], now):
                self._count(group, phase_of(group.definition))
                continue
            wait = group.obstacle or waits.get(key) or self._refused.get(key)
            status = group_status(group.definition, group.standing, group.admitted, wait)
            self._count(group, status["phase"])
            if wait and group.standing.is_queued and wait[0] != WaitReason.WAITING_FOR_PODS:
                self._events.waits(subject_of(group.definition), wait)
            yield group.definition, status, group.standing.is_queued or key in waits

    def _read(self, key: GroupKey, rules: Rules) -> None:
        if before := self._groups.pop(key, None):
            self._count(before, "")
        self.open.discard(key)
        found, pods = self._definitions.groups(key), self._roster.groups.get(key, {})
        if not found or (not pods and (key in self._roster.of_others or has_ended(found[0]))):
            return
        definition, group = found[0], found[0].group
        assert group is not None
        terms = terms_of(key, group, [member.pod for member in pods.values() if member.is_live], rules)
        obstacle = terms.obstacle
        if obstacle is None and not rules.tree.is_leaf(terms.queue):
            problem = "has queues below it" if terms.queue in rules.tree else "does not exist"
            obstacle = WaitReason.UNKNOWN_QUEUE, f'the queue "{terms.queue}" {problem}'
        standing = standing_of(pods, group.min_member)
        is_in = was_admitted(definition) or bool(
            before and before.admitted and before.definition.uid == definition.uid
        )
        admitted = obstacle is None and (is_in or not group.min_resources or not standing.is_queued)
        since = before.binding_since if before else None
        self._groups[key] = _Group(
            definition, standing, terms.queue, terms.priority, obstacle, admitted, since
        )
        self.open.add(key)
        if group.priority_class and group.priority_class not in rules.classes:
            cause = (
                f'the PriorityClass "{group.priority_class}" does not exist, so its pods\' priority counts'
            )
            self._events.complain(definition, ("UnknownPriorityClass", cause))
        else:
            self._events.complain(definition)
        for loser in found[1:]:
            cause = f"the PodGroup of that name in {definition.kind.api_version} wins"
            self._events.complain(loser, ("Overridden", cause))

    async def _admit(self, rules: Rules) -> None:
        queued = {
            key: group
            for key in sorted(self.open)
            if (group := self._groups[key]).standing.is_queued and group.obstacle is None
        }
        self._refused = {}
        if all(group.admitted for group in queued.values()):
            return
        tree = rules.tree
        capped = [name for name in tree.queues if any(tree.queues[each].max for each in tree.path(name))]
        stakes = await adopting.stakes_in(self._database, capped, self._created_at) if capped else []
        stakes += [
            Stake(
                each.queue, each.priority, each.definition.created_at, spec.min_resources, key, each.admitted
            )
            for key, each in queued.items()
            if (spec := each.definition.group)
        ]
        sizes = await adopting.pool_sizes(self._database)
        room = {name: sizes.get(pool_of(name, tree, rules.settings), {}) for name in tree.queues}
        self._refused = unadmitted(stakes, tree, room)
        for key, each in queued.items():
            each.admitted = key not in self._refused

    def _created_at(self, key: GroupKey) -> float | None:
        return self._groups[key].definition.created_at if key in self._groups else None

    def _count(self, group: _Group, phase: str) -> None:
        if phase != group.phase:
            counts = self._phases[group.queue]
            counts.update({phase: 1, group.phase: -1})
            del counts[""]
            group.phase = phase
            if not any(counts.values()):
                del self._phases[group.queue]
