"""How a pod is doing, from its Kubernetes JSON."""

from collections.abc import Mapping
from datetime import datetime
from typing import Any

from phalanx.model.members import Phase, Sighting
from phalanx.model.records import storable

Object = Mapping[str, Any]

_NOT_THE_PODS_FAULT = (
    "OutOf",
    "UnexpectedAdmissionError",
    "NodeAffinity",
    "NodePorts",
    "NodeName",
    "TaintToleration",
    "NodeShutdown",
    "NodeLost",
    "Terminated",
    "Preempting",
)
_PHASES = {phase.value: phase for phase in Phase}


def sighting_of(pod: Object) -> Sighting:
    metadata, status = pod["metadata"], pod.get("status") or {}
    phase = _PHASES.get(status.get("phase", ""), Phase.PENDING)
    init, main = status.get("initContainerStatuses") or (), status.get("containerStatuses") or ()
    # A sidecar is killed when its pod is done, so the pod's own containers speak first.
    states = [container.get("state") or {} for container in (*main, *init)]
    ends = [state["terminated"] for state in states if "terminated" in state]
    starts = [(state.get("running") or state.get("terminated") or {}).get("startedAt") for state in states]
    finished_at = max((time for end in ends if (time := seconds_of(end.get("finishedAt")))), default=None)
    reason, message, exit_code = status.get("reason", ""), status.get("message", ""), None
    if phase is Phase.SUCCEEDED:
        exit_code = 0
    elif phase is Phase.FAILED:
        failures = sorted(
            (end for end in ends if end.get("exitCode")), key=lambda end: end.get("finishedAt") or "~"
        )
        if failures:
            exit_code, reason = failures[0]["exitCode"], reason or failures[0].get("reason", "")
    elif waiting := _waiting(states):
        reason, message = waiting.get("reason", ""), waiting.get("message", "")
    return Sighting(
        metadata["uid"],
        pod["spec"].get("nodeName") or None,
        phase,
        storable(reason, 200),
        storable(message),
        exit_code,
        None
        if phase is Phase.PENDING
        else min((time for start in starts if (time := seconds_of(start))), default=None),
        finished_at,
        deleting=_deleted_while_alive(metadata, phase, finished_at),
        disrupted=phase is Phase.FAILED and _disrupted(status),
    )


def seconds_of(timestamp: str | None) -> float | None:
    return datetime.fromisoformat(timestamp).timestamp() if timestamp else None


def _waiting(states: list[Object]) -> Object | None:
    """The container that holds the pod up, rather than one that only waits its turn."""
    waiting = [state["waiting"] for state in states if "waiting" in state]
    return min(
        waiting, key=lambda each: each.get("reason") in ("PodInitializing", "ContainerCreating"), default=None
    )


def _deleted_while_alive(metadata: Object, phase: Phase, finished_at: float | None) -> bool:
    """The deletion timestamp lies one grace period after the request."""
    if (due := seconds_of(metadata.get("deletionTimestamp"))) is None:
        return False
    asked_at = due - (metadata.get("deletionGracePeriodSeconds") or 0)
    return phase in (Phase.PENDING, Phase.RUNNING) or finished_at is None or finished_at >= asked_at


def _disrupted(status: Object) -> bool:
    if status.get("reason", "").startswith(_NOT_THE_PODS_FAULT):
        return True
    # A node under pressure refuses a pod with the reason "Evicted", before any container exists.
    if status.get("reason") == "Evicted" and not status.get("containerStatuses"):
        return True
    return any(
        condition["type"] == "DisruptionTarget" and condition["status"] == "True"
        for condition in status.get("conditions") or ()
    )
