"""The spec of a PodGroup: Volcano's, of which the older dialects have a part, and Kubernetes's own."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace
from math import ceil
from typing import Any

from phalanx.formats.checking.names import label_key
from phalanx.formats.checking.typed import Part, one_of, typed
from phalanx.formats.kubernetes import native
from phalanx.formats.kubernetes.constraints import label_selector
from phalanx.formats.kubernetes.pods import Quantities
from phalanx.formats.kubernetes.wishes import wishes_of
from phalanx.model.errors import InvalidInput
from phalanx.model.jobs.gangs import Topology
from phalanx.model.life.records import storable
from phalanx.model.native.groups import GroupKey, PodGroup, SubgroupPolicy
from phalanx.model.native.network import NetworkRule
from phalanx.model.pods.quantities import parse_quantity
from phalanx.model.pods.resources import amounts
from phalanx.model.pods.selectors import labels

Object = Mapping[str, Any]

_INT32 = 2**31 - 1
_MOST = 2**62


class _Network(Part):
    mode: str = ""
    highest_tier_allowed: int | None = None
    highest_tier_name: str = ""


class _Subgroup(Part):
    name: str = ""
    sub_group_size: int = 1
    min_sub_groups: int = 0
    label_selector: dict[str, Any] | None = None
    match_label_keys: list[str] | None = None
    network_topology: _Network | None = None


class _Spec(Part):
    min_member: int = 0
    min_task_member: dict[str, int] | None = None
    min_resources: Quantities | None = None
    queue: str = ""
    priority_class_name: str = ""
    network_topology: _Network | None = None
    sub_group_policy: list[_Subgroup] | None = None


class _Gang(Part):
    min_count: int


class _Policy(Part):
    gang: _Gang | None = None


class _Key(Part):
    key: str


class _Constraints(Part):
    topology: list[_Key] | None = None


class _OwnSpec(Part):
    scheduling_policy: _Policy
    scheduling_constraints: _Constraints | None = None
    priority_class_name: str = ""
    priority: int | None = None
    preemption_policy: str = ""
    disruption_mode: str | dict[str, Any] = ""


def pod_group(key: GroupKey, raw: Object, metadata: Object, ignored: list[str]) -> PodGroup:
    spec = typed(raw, _Spec, "spec")
    by_task = spec.min_task_member or {}
    counts = {"minMember": spec.min_member} | {f"minTaskMember.{task}": n for task, n in by_task.items()}
    for name, number in (counts | {"minTaskMember": sum(by_task.values())}).items():
        _check_count(number, f"spec.{name}")
    if 0 < spec.min_member < sum(by_task.values()):
        # Volcano's Job controller fills in every task's replicas, also for a Job that asks for fewer.
        ignored.append("spec.minTaskMember (it adds up to more than minMember)")
        by_task = {}
    # That controller also repeats each request in the words of a ResourceQuota.
    needs = {
        name.removeprefix("requests."): quantity
        for name, quantity in (spec.min_resources or {}).items()
        if not name.startswith(("count/", "limits."))
    }
    return PodGroup(
        key,
        max(1, spec.min_member, sum(by_task.values())),
        tuple(sorted((native.task_name(task), least) for task, least in by_task.items() if least)),
        amounts(read_amounts(needs, "spec.minResources")),
        storable(spec.queue, 253),
        storable(spec.priority_class_name, 253),
        native.is_preemptible(metadata),
        labels(metadata.get("labels") or {}),
        wishes=wishes_of(metadata),
        network=_network(spec.network_topology, "spec.networkTopology"),
        subgroups=tuple(_subgroups(spec.sub_group_policy or ())),
    )


def kubernetes_group(key: GroupKey, raw: Object, metadata: Object) -> PodGroup:
    spec, wishes = typed(raw, _OwnSpec, "spec"), wishes_of(metadata)
    gang, mode = spec.scheduling_policy.gang, spec.disruption_mode
    keys = (spec.scheduling_constraints and spec.scheduling_constraints.topology) or []
    if len(keys) > 1:
        raise InvalidInput("spec.schedulingConstraints.topology", f"has {len(keys)} keys; the most is 1")
    for each in keys:
        label_key(each.key, "spec.schedulingConstraints.topology[0].key")
        wishes = replace(wishes, topology=replace(wishes.topology or Topology(), required=each.key))
    if spec.priority is not None:
        _check_count(spec.priority, "spec.priority", -_INT32 - 1)
    return PodGroup(
        key,
        _check_count(gang.min_count, "spec.schedulingPolicy.gang.minCount", 1) if gang else 1,
        priority_class=storable(spec.priority_class_name, 253),
        preemptible=native.is_preemptible(metadata),
        labels=labels(metadata.get("labels") or {}),
        wishes=wishes,
        priority=spec.priority,
        may_preempt=spec.preemption_policy != "Never",
        evicted_whole="all" in mode if isinstance(mode, dict) else mode == "PodGroup",
    )


def read_amounts(quantities: Quantities | None, field: str) -> dict[str, int]:
    return {
        storable(name, 320): min(ceil(parse_quantity(name, value, f"{field}.{name}")), _MOST)
        for name, value in (quantities or {}).items()
    }


def _check_count(number: int, field: str, least: int = 0) -> int:
    if not least <= number <= _INT32:
        raise InvalidInput(field, f"must be from {least} to {_INT32}")
    return number


def _network(spec: _Network | None, field: str) -> NetworkRule | None:
    if spec is None:
        return None
    if spec.highest_tier_allowed is not None and spec.highest_tier_name:
        raise InvalidInput(field, "has both highestTierAllowed and highestTierName; give one")
    is_hard = one_of(spec.mode or "hard", ("hard", "soft"), f"{field}.mode") == "hard"
    return NetworkRule(is_hard, spec.highest_tier_allowed, storable(spec.highest_tier_name, 253))


def _subgroups(specs: Sequence[_Subgroup]) -> Iterator[SubgroupPolicy]:
    for index, spec in enumerate(specs):
        field = f"spec.subGroupPolicy[{index}]"
        yield SubgroupPolicy(
            native.task_name(spec.name) or str(index),
            _check_count(spec.sub_group_size, f"{field}.subGroupSize", 1),
            _check_count(spec.min_sub_groups, f"{field}.minSubGroups"),
            label_selector(spec.label_selector, f"{field}.labelSelector"),
            tuple(spec.match_label_keys or ()),
            _network(spec.network_topology, f"{field}.networkTopology"),
        )
