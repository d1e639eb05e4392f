"""The status of PodGroups, Queues and ElasticQuotas, each in its dialect's words."""

from collections import Counter
from collections.abc import Mapping
from typing import Any

from phalanx.formats.kubernetes.dialects import Definition, Dialect
from phalanx.model.native.groups import Obstacle
from phalanx.model.native.standing import Stage, Standing
from phalanx.model.pods.quantities import format_quantity
from phalanx.model.pods.resources import PODS

Status = dict[str, Any]

_QUEUED = {Stage.GATHERING: "Pending", Stage.WAITING: "Pending", Stage.FAILED: "Pending"}
_STARTED = {Stage.PARTIAL: "Unknown", Stage.RUNNING: "Running"}
_PHASES = {
    Dialect.KUBE_BATCH: _QUEUED | _STARTED | {Stage.SUCCEEDED: "Running"},
    Dialect.VOLCANO: _QUEUED | _STARTED | {Stage.SUCCEEDED: "Completed"},
    Dialect.PLUGINS: {
        Stage.GATHERING: "Pending",
        Stage.WAITING: "Scheduling",
        Stage.PARTIAL: "Scheduling",
        Stage.RUNNING: "Running",
        Stage.SUCCEEDED: "Finished",
        Stage.FAILED: "Failed",
    },
}
_ENDS = ("Completed", "Finished", "Failed")


def phase_of(group: Definition) -> str:
    return str(group.status.get("phase") or "Pending")


def has_ended(group: Definition) -> bool:
    return phase_of(group) in _ENDS


def was_admitted(group: Definition) -> bool:
    return phase_of(group) in ("Inqueue", "Running", "Unknown", "Completed")


def group_status(group: Definition, standing: Standing, admitted: bool, wait: Obstacle | None) -> Status:
    """Its conditions have no times yet: `changes` adds them."""
    dialect = group.kind.dialect
    if dialect is Dialect.KUBERNETES:
        return _kubernetes_status(group, standing, wait)
    phase = _PHASES[dialect][standing.stage]
    if dialect is Dialect.VOLCANO and phase == "Pending" and admitted:
        phase = "Inqueue"
    status: Status = {
        "phase": phase,
        "running": standing.running,
        "succeeded": standing.succeeded,
        "failed": standing.failed,
    }
    if dialect is Dialect.PLUGINS:
        return status
    has_started = standing.stage in (Stage.RUNNING, Stage.SUCCEEDED)
    status["conditions"] = []
    if has_started and dialect is Dialect.VOLCANO:
        status["conditions"].append({"type": "Scheduled", "status": "True", "reason": "Scheduled"})
    elif wait is not None and not has_started:
        status["conditions"].append(
            {"type": "Unschedulable", "status": "True", "reason": wait[0], "message": wait[1]}
        )
    return status


def _kubernetes_status(group: Definition, standing: Standing, wait: Obstacle | None) -> Status:
    """It has no phase. From 1.37 its condition tells only of the first start, and stays true."""
    is_initial = not group.kind.api_version.endswith("v1alpha2")
    name, found = (
        "PodGroupInitiallyScheduled" if is_initial else "PodGroupScheduled",
        _conditions(group.status),
    )
    was_scheduled = any((each.get("type"), each.get("status")) == (name, "True") for each in found)
    if standing.stage in (Stage.RUNNING, Stage.SUCCEEDED):
        own = {"status": "True", "reason": "Scheduled", "message": ""}
    elif wait is None or (is_initial and was_scheduled):
        return {}
    else:
        own = {"status": "False", "reason": "Unschedulable", "message": ": ".join(wait)}
    return {"conditions": [*(each for each in found if each.get("type") != name), {"type": name} | own]}


def _conditions(status: Mapping[str, Any]) -> list[Status]:
    listed = status.get("conditions")
    return [each for each in listed if isinstance(each, dict)] if isinstance(listed, list) else []


def queue_status(queue: Definition, used: Mapping[str, int], phases: Counter[str]) -> Status:
    """`phases` counts the queue's PodGroups."""
    assert queue.queue is not None
    named = dict.fromkeys([*(queue.queue.min or ()), *queue.queue.max], 0)
    amounts = named | {
        name: amount for name, amount in used.items() if amount and (name != PODS or name in named)
    }
    quantities = {name: format_quantity(name, amount) for name, amount in amounts.items()}
    if queue.kind.dialect is Dialect.PLUGINS:
        return {"used": quantities}
    counts = {"pending": phases["Pending"] + phases["Scheduling"], "running": phases["Running"]}
    if queue.kind.dialect is Dialect.KUBE_BATCH:
        return counts | {"pending": counts["pending"] + phases["Inqueue"]}
    state = {} if queue.closed else {"state": "Open"}
    return counts | state | {"inqueue": phases["Inqueue"], "allocated": quantities}


def changes(wanted: Status, found: Mapping[str, Any], timestamp: str) -> Status:
    """The merge patch that takes a status there, or nothing. Their own controllers leave out a zero."""
    patch: Status = {}
    for name, value in wanted.items():
        old = found.get(name)
        if name == "conditions":
            value = [_dated(condition, _conditions(found), timestamp) for condition in value]
        if value != old and (value or old):
            removed = dict.fromkeys(old) if isinstance(value, dict) and isinstance(old, dict) else None
            patch[name] = value if removed is None else removed | value
    return {name: value for name, value in wanted.items() if name != "conditions"} | patch if patch else {}


def _dated(condition: Status, old: list[Status], timestamp: str) -> Status:
    same = (each for each in old if all(each.get(key) == condition.get(key) for key in ("type", "status")))
    return condition | {"lastTransitionTime": next(same, {}).get("lastTransitionTime") or timestamp}
