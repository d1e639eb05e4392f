"""What a pod's owners say about its job: whether it is a gang, how large, and on which terms."""

from collections.abc import Callable, Collection, Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any, NamedTuple

from phalanx.formats.checking.typed import typed
from phalanx.formats.kubernetes import native
from phalanx.formats.kubernetes.expressions import evaluate
from phalanx.formats.kubernetes.owner_kinds import OwnerKind
from phalanx.formats.kubernetes.wishes import MOST_SECONDS, wishes_of
from phalanx.model.errors import InvalidInput
from phalanx.model.life.records import storable
from phalanx.model.native.groups import NO_WISHES, GroupKey, NativePod, PodGroup, Stages, Wishes
from phalanx.model.pods.selectors import Labels, labels

Object = Mapping[str, Any]
OwnerKey = tuple[str, str, str]
"""Its kind's link, its namespace and its name."""

_VOLCANO = "volcano"
_MOST_PODS = 2**31 - 1


@dataclass(frozen=True, slots=True)
class Owner:
    key: OwnerKey
    wishes: Wishes = NO_WISHES
    size: int | None = None
    """None unless its pods are a gang."""
    later: Stages = ()
    labels: Labels = ()
    problem: str = ""
    is_most: bool = False
    """It makes no more than `size` pods until some run."""


class Reference(NamedTuple):
    """From a pod to one of its owners."""

    owner: OwnerKey
    gang: str
    is_an_object: bool


class Lineage(NamedTuple):
    """A pod as it reads by itself, and the owners that may have more to say."""

    pod: NativePod
    owners: tuple[Reference, ...]
    volcano_group: str
    """The PodGroup that Volcano's controller would make for it, if it names that scheduler."""


def read_owner(kind: OwnerKind, ours: Collection[str], raw: Object) -> Owner:
    """Never raises for a bad spec: the result then has a `problem`. `ours` are our scheduler names."""
    metadata, spec = raw["metadata"], raw.get("spec") or {}
    key, wishes = (kind.link, metadata.get("namespace") or "default", metadata["name"]), wishes_of(metadata)
    # Its size counts all its pods, and we would wait for ever for those of another scheduler.
    is_shared = {name in ours for name in _schedulers(spec)} == {True, False}
    is_gang = (
        bool(wishes.min_available)
        if is_shared
        else not kind.opt_in
        or any(
            each.min_available is not None
            for each in (wishes, wishes_of((spec.get("template") or {}).get("metadata") or {}))
        )
    )
    try:
        if deadline := typed(evaluate(kind.deadline, raw, "its deadline"), int, "its deadline"):
            wishes = replace(wishes, deadline_seconds=max(1, min(deadline, MOST_SECONDS)))
        size, later = _size(kind, raw) if is_gang else (None, ())
    except InvalidInput as error:
        return Owner(key, wishes, 1 if is_gang else None, problem=storable(str(error), 500))
    found = labels(metadata.get("labels") or {}) if is_gang else ()
    return Owner(key, wishes, size, later, found, is_most=kind.opt_in or bool(later))


def lineage_of(raw: Object, pod: NativePod, kinds: Sequence[OwnerKind]) -> Lineage:
    metadata = raw["metadata"]
    found, controller, owners = metadata.get("labels") or {}, native.controller_of(metadata), []
    group = controller.get("apiVersion"), controller.get("kind")
    for kind in kinds:
        name = controller.get("name", "") if group == (kind.api_version, kind.kind) else ""
        if not name and kind.name_label and kind.pod_labels.items() <= found.items():
            name = found.get(kind.name_label, "")
        part = found.get(kind.gang_label, "") if kind.gang_label else ""
        if (name or not kind.api_version) and (part or not kind.gang_label):
            gang = storable("-".join(filter(None, (name, part))), 253)
            owners.append(Reference((kind.link, pod.key.namespace, name), gang, bool(kind.api_version)))
    is_volcanos = raw["spec"].get("schedulerName") == _VOLCANO
    return Lineage(pod, tuple(owners), f"podgroup-{pod.controller or metadata['uid']}" if is_volcanos else "")


def joined(lineage: Lineage, find: Callable[[OwnerKey], Owner | None]) -> NativePod:
    """The pod in its gang. A PodGroup that it names wins, then one that Volcano will make, then an owner."""
    pod = lineage.pod
    owners = [
        (each, owner)
        for each in lineage.owners
        if (owner := find(each.owner) if each.is_an_object else Owner(each.owner, size=1, is_most=True))
    ]
    wishes = pod.wishes
    for _, owner in reversed(owners):
        wishes = owner.wishes.over(wishes)
    pod = pod if wishes == pod.wishes else replace(pod, wishes=wishes)
    if not pod.key.is_lone:
        return pod
    if lineage.volcano_group and wishes.volcano_gang:
        return replace(pod, key=GroupKey(pod.key.namespace, lineage.volcano_group, native.GROUP_ANNOTATION))
    for reference, owner in owners:
        if (size := owner.size) is not None:
            if stated := wishes.min_available:
                size = min(stated, size) if owner.is_most else stated
            key = GroupKey(pod.key.namespace, reference.gang, owner.key[0])
            group = PodGroup(key, size, labels=owner.labels, problem=owner.problem, later=owner.later)
            return replace(pod, key=key, implied=group)
    return pod


def _schedulers(value: object) -> Iterator[object]:
    """The one that each pod template in here names."""
    if isinstance(value, dict) and isinstance(value.get("containers"), list):
        yield value.get("schedulerName")
    elif isinstance(value, dict | list):
        for item in value.values() if isinstance(value, dict) else value:
            yield from _schedulers(item)


def _size(kind: OwnerKind, raw: Object) -> tuple[int, Stages]:
    size = evaluate(kind.size, raw, "its size")
    parts = typed(size if isinstance(size, list) else [size], list[int], "its size")
    stages = typed(evaluate(kind.later, raw, "its stages"), list[list[dict[str, int]]], "its stages")
    later = tuple(
        tuple((native.task_name(task), _pods(count)) for tasks in stage for task, count in tasks.items())
        for stage in stages
    )
    return _pods(sum(parts)), later


def _pods(count: int) -> int:
    return max(0, min(count, _MOST_PODS))
