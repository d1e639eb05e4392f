"""Keeps what each PodGroup's status should be, and admits those that wait."""

import time
from collections import Counter, defaultdict
from collections.abc import Container, Iterator, Mapping, Sequence
from dataclasses import dataclass, replace

from phalanx.adapters.postgres import adopting
from phalanx.adapters.postgres.adopting import NativeWait
from phalanx.adapters.postgres.database import Database
from phalanx.config.native_terms import Rules, terms_of
from phalanx.config.queue_sources import pool_of
from phalanx.formats.kubernetes.dialects import Definition
from phalanx.formats.kubernetes.statuses import Status, group_status, has_ended, phase_of, was_admitted
from phalanx.model.native.admitting import Stake, verdicts
from phalanx.model.native.groups import GroupKey, Obstacle
from phalanx.model.native.standing import Standing, standing_of
from phalanx.model.pods.resources import Amounts, amounts
from phalanx.model.scheduling.plans import HOPELESS, WaitReason
from phalanx.observer.cluster import Cluster
from phalanx.observer.native.definitions import Definitions
from phalanx.observer.native.events import Events, subject_of

_HOPELESS = (*HOPELESS, WaitReason.VOLUME_NOT_READY)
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
    has_pods: bool
    phase: str = ""

    @property
    def min_resources(self) -> Amounts:
        return self.definition.group.min_resources if self.definition.group else ()

    def is_being_bound(self, waiting: int, now: float) -> bool:
        if self.obstacle or not self.standing.is_about_to_run(waiting):
            self.binding_since = None
            return False
        self.binding_since = self.binding_since or now
        return now - self.binding_since < _BINDING_SECONDS


class Groups:
    def __init__(
        self, database: Database, cluster: Cluster, definitions: Definitions, events: Events
    ) -> None:
        self.open: set[GroupKey] = set()
        """The groups that wait, or whose status is yet to be seen as it should be."""
        self._database = database
        self._cluster, self._roster = cluster.name, cluster.roster
        self._definitions = definitions
        self._events = events
        self._groups: dict[GroupKey, _Group] = {}
        self._phases: defaultdict[str, Counter[str]] = defaultdict(Counter)
        self._refused: dict[GroupKey, Obstacle] = {}
        self._rules: Rules | None = None

    def phases(self, queue: str) -> Counter[str]:
        return self._phases.get(queue) or Counter()

    async def refresh(self, rules: Rules, waits: Sequence[NativeWait]) -> None:
        keys, self._roster.unreported = self._roster.unreported, {}
        if rules is not self._rules:
            self._rules = rules
            keys |= dict.fromkeys(self._definitions.group_keys())
        for key in keys:
            self._read(key, rules)
        await self._admit(rules, waits)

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
            wait = group.obstacle or self._refused.get(key) or waits.get(key)
            status = group_status(group.definition, group.standing, group.admitted, wait)
            self._count(group, status.get("phase", ""))
            if wait and group.standing.is_queued and wait[0] != WaitReason.WAITING_FOR_PODS:
                self._events.waits(subject_of(group.definition), wait)
            yield group.definition, status, group.standing.is_queued or key in waits

    def _read(self, key: GroupKey, rules: Rules) -> None:
        if before := self._groups.pop(key, None):
            self._count(before, "")
        self.open.discard(key)
        found, pods = self._definitions.groups(key), self._roster.groups.get(key, {})
        if not found or (not pods and (key in self._roster.of_others or has_ended(found[0]))):
            self._roster.verdicts.pop(key, None)
            return
        definition, group = found[0], found[0].group
        assert group is not None
        terms = terms_of(
            key, group, live := [member.pod for member in pods.values() if member.is_live], rules
        )
        obstacle = terms.obstacle
        if obstacle is None and not rules.tree.is_leaf(terms.queue):
            obstacle = WaitReason.UNKNOWN_QUEUE, rules.tree.why_no_leaf(terms.queue)
        standing = standing_of(pods, group.min_member)
        is_in = was_admitted(definition) or bool(
            before and before.admitted and before.definition.uid == definition.uid
        )
        admitted = obstacle is None and (is_in or not group.min_resources or not standing.is_queued)
        since = before.binding_since if before else None
        self._groups[key] = _Group(
            definition, standing, terms.queue, terms.priority, obstacle, admitted, since, bool(live)
        )
        self.open.add(key)
        if group.priority_class and group.priority_class not in rules.classes:
            cause = (
                f'the PriorityClass "{group.priority_class}" does not exist, so its pods\' priority counts'
            )
            self._events.complain(definition, ("UnknownPriorityClass", cause))
        else:
            self._events.complain(definition)
        for loser in (each for each in found[1:] if each.uid != definition.uid):
            cause = f"the PodGroup of that name in {definition.kind.api_version} wins"
            self._events.complain(loser, ("Overridden", cause))

    async def _admit(self, rules: Rules, waits: Sequence[NativeWait]) -> None:
        asking = {
            key: group
            for key, group in self._groups.items()
            if group.min_resources and group.obstacle is None and not group.standing.has_ended
        }
        hopeless = {each.key for each in waits if each.reason in _HOPELESS and each.key not in self._refused}
        tree, is_settled = rules.tree, all(group.admitted for group in asking.values())
        capped = [] if is_settled else [name for name in tree.queues if tree.is_capped(name)]
        used = await adopting.stakes_in(self._database, self._cluster, capped) if capped else []
        minds_the_pool = not all(group.has_pods for group in asking.values())
        sizes = await adopting.pool_sizes(self._database, self._cluster) if minds_the_pool else {}
        room = {name: sizes.get(pool_of(name, tree, rules.settings), {}) for name in tree.queues}
        stakes = [*self._stakes(asking, used, hopeless)]
        found = verdicts(stakes, tree, room, beyond_pool=rules.settings.adoption.admit_beyond_pool)
        self._refused = {key: verdict.refusal for key, verdict in found.items() if verdict.refusal}
        for key, verdict in found.items():
            asking[key].admitted = verdict.refusal is None
            if self._roster.verdicts.get(key) != verdict:
                self._roster.verdicts[key] = verdict
                self._roster.touch([key] if tree.is_capped(asking[key].queue) else ())

    def _stakes(
        self,
        asking: Mapping[GroupKey, _Group],
        used: Sequence[tuple[GroupKey, Stake]],
        hopeless: Container[GroupKey],
    ) -> Iterator[Stake]:
        """A group counts at its `minResources` or its use, whichever is larger."""
        use: defaultdict[GroupKey, Counter[str]] = defaultdict(Counter)
        for key, stake in used:
            if key in asking:
                use[key].update(dict(stake.amounts))
            else:
                group = self._groups.get(key)
                yield replace(stake, since=group.definition.created_at) if group else stake
        for key, group in sorted(asking.items()):
            yield Stake(
                group.queue,
                group.priority,
                group.definition.created_at,
                amounts(use[key] | Counter(dict(group.min_resources))) if key in use else group.min_resources,
                key,
                group.admitted,
                has_started=not group.standing.is_queued,
                has_pods=group.has_pods,
                is_hopeless=key in hopeless,
            )

    def _count(self, group: _Group, phase: str) -> None:
        if phase != group.phase:
            counts = self._phases[group.queue]
            counts.update({phase: 1, group.phase: -1})
            del counts[""]
            group.phase = phase
            if not any(counts.values()):
                del self._phases[group.queue]
