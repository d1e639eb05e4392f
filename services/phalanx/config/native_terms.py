"""The queue, priority and minimum of native pods, from the cluster's objects and the settings."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import reduce

from phalanx.config.queue_sources import all_queues, pool_of
from phalanx.config.settings import QueueRules, Settings
from phalanx.formats.kubernetes.dialects import Definition
from phalanx.model.jobs.gangs import Topology
from phalanx.model.life.records import Reason
from phalanx.model.native.groups import (
    GroupKey,
    NativePod,
    NativeReason,
    Obstacle,
    PodGroup,
    PriorityClass,
    SubgroupPolicy,
    Terms,
    TimeLimit,
    Verdict,
    Wishes,
)
from phalanx.model.native.network import Network
from phalanx.model.scheduling.plans import WaitReason
from phalanx.model.scheduling.queues import DEFAULT_QUEUE, Queue, QueueTree


@dataclass(frozen=True, slots=True)
class Rules:
    settings: Settings
    tree: QueueTree
    classes: Mapping[str, PriorityClass]
    offered: tuple[Queue, ...] = ()
    """One queue per name from the cluster, before the config file has had its say."""
    closed: frozenset[str] = frozenset()
    left_out: tuple[tuple[Definition, str], ...] = ()
    """The objects whose queue is not in the tree, and why."""
    network: Network = field(default_factory=Network)


def is_adopted(settings: Settings, namespace: str) -> bool:
    return not settings.adoption.namespaces or namespace in settings.adoption.namespaces


def rules_of(
    settings: Settings,
    definitions: Iterable[Definition],
    classes: Mapping[str, PriorityClass],
    network: Network,
    of_other_clusters: Sequence[Queue] = (),
) -> Rules:
    """Of `definitions` it reads the Queues, and the ElasticQuotas of the adopted namespaces."""
    winners: dict[str, Definition] = {}
    offered: list[Queue] = []
    left_out: list[tuple[Definition, str]] = []
    unreadable: dict[str, str] = {}
    for each in sorted(definitions, key=lambda each: each.rank):
        if each.group or (each.namespace and not is_adopted(settings, each.namespace)):
            continue
        if each.queue is None:
            unreadable |= {each.queue_name: each.problem} if each.problem else {}
        elif (winner := winners.setdefault(each.queue.name, each)) is each:
            offered.append(each.queue)
        else:
            rival = f"the {winner.kind.name} {winner.name} of {winner.kind.api_version}"
            left_out.append((each, f'{rival} defines the queue "{each.queue.name}", and wins'))
    in_force = {queue.name: queue for queue in (*offered, *of_other_clusters)}
    tree, refused = all_queues(settings, in_force.values(), unreadable)
    overruled = [queue.name for queue in offered if in_force[queue.name] != queue]
    refused = dict.fromkeys(overruled, "another cluster defines this queue, and wins") | refused
    left_out += [(winners[name], cause) for name, cause in refused.items() if name in winners]
    closed = frozenset(name for name, each in winners.items() if each.closed and name not in refused)
    return Rules(settings, tree, dict(classes), tuple(offered), closed, tuple(left_out), network)


def terms_of(key: GroupKey, group: PodGroup | None, pods: Sequence[NativePod], rules: Rules) -> Terms:
    """`pods` are the live ones, and may be none."""
    newest = max(pods, key=lambda pod: pod.created_at or 0, default=None)
    group = group or (newest.implied if newest else None)
    missing = _missing(key, group)
    group = group or PodGroup(key, labels=pods[0].role.labels if key.is_lone and pods else ())
    wishes = reduce(Wishes.over, dict.fromkeys(pod.wishes for pod in pods), group.wishes)
    if wishes.problem:
        missing = missing or (NativeReason.INVALID_ANNOTATION, wishes.problem)
    queue = (
        group.queue or wishes.queue or (key.namespace if rules.tree.is_leaf(key.namespace) else DEFAULT_QUEUE)
    )
    named = rules.classes.get(group.priority_class)
    priority = named.value if named else max((pod.priority for pod in pods), default=0)
    priority = priority if group.priority is None else group.priority
    most, network = rules.settings.rules(queue).max_priority, rules.network
    tasks = {pod.role.name for pod in pods} if group.later else ()
    begun = tuple(each for stage in group.later if any(task in tasks for task, _ in stage) for each in stage)
    staged = [
        SubgroupPolicy(task, count, task=task) for stage in group.later for task, count in stage if count
    ]
    return Terms(
        queue,
        pool_of(queue, rules.tree, rules.settings),
        priority if most is None else min(priority, most),
        max(1, group.min_member + sum(count for _, count in begun)),
        group.task_minimums + begun,
        group.preemptible and all(pod.preemptible for pod in pods),
        group.may_preempt and (named is None or named.may_preempt) and all(pod.may_preempt for pod in pods),
        group.labels,
        missing or _refusal(key.namespace, queue, priority, rules),
        provisional=missing is not None,
        user=wishes.user or "",
        time_limit=_time_limit(wishes, pods, rules.settings.rules(queue)),
        topology=network.topology(group.network) or wishes.topology,
        subgroups=tuple(
            (each, network.topology(each.network) or Topology()) for each in (*group.subgroups, *staged)
        ),
        evicted_whole=group.evicted_whole,
    )


def under_admission(terms: Terms, group: PodGroup | None, verdict: Verdict | None, tree: QueueTree) -> Terms:
    """Under a `max`, a group's pods wait until it is admitted, and it then counts at its `minResources`."""
    if group is None or not group.min_resources or terms.obstacle or not tree.is_capped(terms.queue):
        return terms
    if verdict is None or verdict.refusal:
        return replace(
            terms, obstacle=verdict.refusal if verdict else (Reason.QUEUED, "waits to be admitted")
        )
    capped = {resource for name in tree.path(terms.queue) for resource in tree.queues[name].max}
    return replace(
        terms, pledge=tuple(each for each in group.min_resources if verdict.counts and each[0] in capped)
    )


def _missing(key: GroupKey, group: PodGroup | None) -> Obstacle | None:
    if group is None and not key.is_lone:
        return NativeReason.NO_POD_GROUP, f'waits for the PodGroup "{key.name}", which does not exist'
    if group is not None and group.problem:
        return NativeReason.INVALID_POD_GROUP, f'the {key.kind} "{key.name}" is not valid: {group.problem}'
    return None


def _time_limit(wishes: Wishes, pods: Sequence[NativePod], limits: QueueRules) -> TimeLimit:
    most = limits.max_time_limit_seconds if limits.limit_native_jobs else None
    if seconds := wishes.time_limit_seconds or wishes.deadline_seconds:
        return TimeLimit(seconds, wishes.time_limit_seconds is None, most=most)
    own = [pod.deadline_seconds or 0 for pod in pods]
    return TimeLimit(max(own) if own and all(own) else None, per_pod=True, most=most)


def _refusal(namespace: str, queue: str, priority: int, rules: Rules) -> Obstacle | None:
    limits = rules.settings.rules(queue)
    if limits.namespaces is not None and namespace not in limits.namespaces:
        return NativeReason.FORBIDDEN, f'the queue "{queue}" is not open to the namespace "{namespace}"'
    if limits.max_priority is not None and priority > limits.max_priority:
        cause = f'has the priority {priority}; the queue "{queue}" allows at most {limits.max_priority}'
        return NativeReason.FORBIDDEN, cause
    if queue not in rules.tree and queue in rules.tree.faults:
        return WaitReason.UNKNOWN_QUEUE, rules.tree.why_no_leaf(queue)
    if queue in rules.tree and not rules.closed.isdisjoint(rules.tree.path(queue)):
        return NativeReason.QUEUE_CLOSED, f'the queue "{queue}" is closed'
    return None
