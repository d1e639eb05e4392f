"""Which of the groups that have pods would be admitted. The engine holds them to what other jobs use."""

from collections import defaultdict
from collections.abc import Mapping

from phalanx.config.native_terms import Rules, terms_of
from phalanx.formats.kubernetes.statuses import was_admitted
from phalanx.model.native.admitting import Stake, verdicts
from phalanx.model.native.groups import GroupKey, Members, Verdict
from phalanx.model.native.standing import standing_of
from phalanx.planner.snapshot import Snapshot


def admit(snapshot: Snapshot, rules: Rules, pods: Mapping[GroupKey, Members]) -> dict[GroupKey, Verdict]:
    stakes: dict[GroupKey, Stake] = {}
    for definition in sorted(snapshot.definitions.values(), key=lambda each: each.rank[0]):
        if not (group := definition.group) or not group.min_resources or group.key in stakes:
            continue
        members = pods.get(group.key, {})
        if live := [member.pod for member in members.values() if member.is_live]:
            terms = terms_of(group.key, group, live, rules)
            has_started = not standing_of(members, group.min_member).is_queued
            stakes[group.key] = Stake(
                terms.queue,
                terms.priority,
                definition.created_at or snapshot.now,
                group.min_resources,
                group.key,
                admitted=has_started or was_admitted(definition),
                has_started=has_started,
                has_pods=True,
            )
    return verdicts(stakes.values(), rules.tree, defaultdict(dict), beyond_pool=False)
