"""The `queues` list. An entry gives both a queue of the tree and the rules on what it accepts."""

from collections.abc import Collection, Mapping
from dataclasses import dataclass, field
from typing import Any

from phalanx.config.settings import Allowances, QueueRules
from phalanx.formats.checking.names import dns_label, dns_name, label_key, label_value, queue_name
from phalanx.formats.checking.records import build, check_range, inside, overlay, suggestion
from phalanx.model.errors import InvalidInput
from phalanx.model.pods.quantities import parse_quantity, thousandths
from phalanx.model.pods.resources import CPU, Amount, is_device
from phalanx.model.scheduling.budgets import Period, QueueBudget
from phalanx.model.scheduling.queues import PerUser, Queue, QueueTree

_INT32 = 2**31 - 1


@dataclass(frozen=True, slots=True)
class _PerUserEntry:
    max: Mapping[str, str] = field(default_factory=dict)
    max_running_jobs: int | None = None


@dataclass(frozen=True, slots=True)
class _BudgetEntry:
    resource_hours: Mapping[str, str] = field(default_factory=dict)
    period: Period = Period.MONTH


@dataclass(frozen=True, slots=True)
class QueueEntry:
    name: str
    parent: str | None = None
    pool: str | None = None
    weight: float = 1
    min: Mapping[str, str] | None = None
    max: Mapping[str, str] = field(default_factory=dict)
    reclaimable: bool = True
    per_user: _PerUserEntry = field(default_factory=_PerUserEntry)
    budget: _BudgetEntry = field(default_factory=_BudgetEntry)
    namespaces: tuple[str, ...] | None = None
    groups: tuple[str, ...] | None = None
    max_priority: int | None = None
    max_time_limit_seconds: int | None = None
    limit_native_jobs: bool = False
    max_pending_jobs: int | None = None
    allow: Allowances = field(default_factory=Allowances)


def parse_queues(document: Any, pools: Collection[str]) -> tuple[QueueTree, dict[str, QueueRules]]:
    entries = build(tuple[QueueEntry, ...], document, "queues")
    tree = QueueTree([_queue(entry, f"queues[{i}]", pools) for i, entry in enumerate(entries)])
    rules: dict[str, QueueRules] = {}
    for i, entry in sorted(enumerate(entries), key=lambda pair: len(tree.path(pair[1].name))):
        inherited = rules.get(entry.parent or "", QueueRules())
        _check_rules(entry, inherited, f"queues[{i}]")
        rules[entry.name] = QueueRules(
            namespaces=entry.namespaces or inherited.namespaces,
            groups=inherited.groups + ((entry.groups,) if entry.groups else ()),
            max_priority=_tighter(entry.max_priority, inherited.max_priority),
            max_time_limit_seconds=_tighter(entry.max_time_limit_seconds, inherited.max_time_limit_seconds),
            max_pending_jobs=_tighter(entry.max_pending_jobs, inherited.max_pending_jobs),
            allow=overlay(inherited.allow, entry.allow, document[i].get("allow") or ()),
            limit_native_jobs=entry.limit_native_jobs or inherited.limit_native_jobs,
        )
    return tree, rules


def parse_resources(
    quantities: Mapping[str, str], field: str, *, of_queue: bool = False
) -> dict[str, Amount]:
    """A queue may name the devices of one type."""
    for name in quantities:
        resource, at, device_type = name.partition("@") if of_queue else (name, "", "")
        label_key(resource, field)
        if at and not (is_device(resource) and device_type):
            raise InvalidInput(
                f"{field}.{name}", "must be a device and its type, such as nvidia.com/gpu@h100"
            )
        if at:
            label_value(device_type, f"{field}.{name}")
    return {name: parse_quantity(name, text, f"{field}.{name}") for name, text in quantities.items()}


def _queue(entry: QueueEntry, field: str, pools: Collection[str]) -> Queue:
    queue_name(entry.name, f"{field}.name")
    if entry.pool is not None and entry.pool not in pools:
        cause = f'queue "{entry.name}" is in "{entry.pool}", which is not a pool'
        raise InvalidInput(f"{field}.pool", f"{cause}; {suggestion(entry.pool, pools)}")
    per_user = PerUser(
        parse_resources(entry.per_user.max, f"{field}.perUser.max", of_queue=True),
        entry.per_user.max_running_jobs,
    )
    return Queue(
        name=entry.name,
        parent=entry.parent,
        weight=entry.weight,
        min=None if entry.min is None else parse_resources(entry.min, f"{field}.min", of_queue=True),
        max=parse_resources(entry.max, f"{field}.max", of_queue=True),
        pool=entry.pool,
        reclaimable=entry.reclaimable,
        per_user=None if per_user == PerUser() else per_user,
        budget=_budget(entry.budget, f"{field}.budget.resourceHours"),
    )


def _budget(entry: _BudgetEntry, field: str) -> QueueBudget | None:
    """Hours need not be whole, even where the resource is."""
    parse_resources(dict.fromkeys(entry.resource_hours, "0"), field, of_queue=True)
    hours = {}
    for name, text in entry.resource_hours.items():
        with inside(f"{field}.{name}"):
            hours[name] = thousandths(text) / (1 if name == CPU else 1000)
    return QueueBudget(hours, entry.period) if hours else None


def _check_rules(entry: QueueEntry, inherited: QueueRules, field: str) -> None:
    for key, listed in (("namespaces", entry.namespaces), ("groups", entry.groups)):
        if listed == ():
            raise InvalidInput(f"{field}.{key}", f"is empty; list {key}, or remove the key to allow all")
    for i, namespace in enumerate(entry.namespaces or ()):
        dns_label(namespace, f"{field}.namespaces[{i}]")
        if inherited.namespaces is not None and namespace not in inherited.namespaces:
            cause = f'queue "{entry.name}" lists "{namespace}", which its parent does not allow'
            raise InvalidInput(f"{field}.namespaces[{i}]", cause)
    for i, account in enumerate(entry.allow.service_accounts):
        dns_name(account, f"{field}.allow.serviceAccounts[{i}]")
    for key, value, least in (
        ("maxPriority", entry.max_priority, -_INT32 - 1),
        ("maxTimeLimitSeconds", entry.max_time_limit_seconds, 1),
        ("maxPendingJobs", entry.max_pending_jobs, 0),
        ("perUser.maxRunningJobs", entry.per_user.max_running_jobs, 0),
    ):
        if value is not None:
            check_range(value, least, _INT32, f"{field}.{key}")


def _tighter(own: int | None, inherited: int | None) -> int | None:
    return min((limit for limit in (own, inherited) if limit is not None), default=None)
