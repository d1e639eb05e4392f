"""The queue, priority and minimum of native pods, from the cluster's objects and the settings."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass

from phalanx.config.queue_sources import all_queues, pool_of
from phalanx.config.settings import Settings
from phalanx.formats.kubernetes.dialects import Definition
from phalanx.model.native.groups import (
    GroupKey,
    NativePod,
    NativeReason,
    Obstacle,
    PodGroup,
    PriorityClass,
    Terms,
)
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


def is_adopted(settings: Settings, namespace: str) -> bool:
    return not settings.adoption.namespaces or namespace in settings.adoption.namespaces


def rules_of(
    settings: Settings, definitions: Iterable[Definition], classes: Mapping[str, PriorityClass]
) -> Rules:
    """Of `definitions` it reads the Queues, and the ElasticQuotas of the adopted namespaces."""
    winners: dict[str, Definition] = {}
    offered: list[Queue] = []
    left_out: list[tuple[Definition, str]] = []
    for each in sorted(definitions, key=lambda each: each.rank):
        if each.queue is None or (each.namespace and not is_adopted(settings, each.namespace)):
            continue
        if (winner := winners.setdefault(each.queue.name, each)) is each:
            offered.append(each.queue)
        else:
            rival = f"the {winner.kind.name} {winner.name} of {winner.kind.api_version}"
            left_out.append((each, f'{rival} defines the queue "{each.queue.name}", and wins'))
    tree, refused = all_queues(settings, offered)
    left_out += [(winners[name], cause) for name, cause in refused.items()]
    closed = frozenset(name for name, each in winners.items() if each.closed and name not in refused)
    return Rules(settings, tree, dict(classes), tuple(offered), closed, tuple(left_out))


def terms_of(key: GroupKey, group: PodGroup | None, pods: Sequence[NativePod], rules: Rules) -> Terms:
    """`pods` are the live ones, and may be none."""
    missing: Obstacle | None = None
    if group is None and not key.is_lone:
        missing = NativeReason.NO_POD_GROUP, f'waits for the PodGroup "{key.name}", which does not exist'
    elif group is not None and group.problem:
        missing = NativeReason.INVALID_POD_GROUP, f'the PodGroup "{key.name}" is not valid: {group.problem}'
    group = group or PodGroup(key, labels=pods[0].role.labels if key.is_lone and pods else ())
    queue = group.queue or next((pod.queue for pod in pods if pod.queue), "")
    queue = queue or (key.namespace if rules.tree.is_leaf(key.namespace) else DEFAULT_QUEUE)
    named = rules.classes.get(group.priority_class)
    priority = named.value if named else max((pod.priority for pod in pods), default=0)
    most = rules.settings.rules(queue).max_priority
    return Terms(
        queue,
        pool_of(queue, rules.tree, rules.settings),
        priority if most is None else min(priority, most),
        group.min_member,
        group.task_minimums,
        group.preemptible and all(pod.preemptible for pod in pods),
        (named is None or named.may_preempt) and all(pod.may_preempt for pod in pods),
        group.labels,
        missing or _refusal(key.namespace, queue, priority, rules),
        provisional=missing is not None,
    )


def _refusal(namespace: str, queue: str, priority: int, rules: Rules) -> Obstacle | None:
    limits = rules.settings.rules(queue)
    if limits.namespaces is not None and namespace not in limits.namespaces:
        return NativeReason.FORBIDDEN, f'the queue "{queue}" is not open to the namespace "{namespace}"'
    if limits.max_priority is not None and priority > limits.max_priority:
        cause = f'has the priority {priority}; the queue "{queue}" allows at most {limits.max_priority}'
        return NativeReason.FORBIDDEN, cause
    if queue in rules.tree and not rules.closed.isdisjoint(rules.tree.path(queue)):
        return NativeReason.QUEUE_CLOSED, f'the queue "{queue}" is closed'
    return None
