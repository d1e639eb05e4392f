"""How a pod is doing, from its Kubernetes JSON."""

from collections.abc import Mapping
from datetime import datetime
from typing import Any, NamedTuple

from phalanx.model.life.records import storable
from phalanx.model.life.sightings import Phase, Sighting

Object = Mapping[str, Any]

WAITS_ITS_TURN = ("", "PodInitializing", "ContainerCreating")
"""The reasons of a container with which nothing is known to be wrong."""
_PLACEHOLDER = "ContainerStatusUnknown"
"""Stands, with exit code 137, for a container that the kubelet never started or cannot find."""
_PHASES = {phase.value: phase for phase in Phase}
_CRASHES_IN_A_LOOP = 2
_LAST_WORDS = 1000


class _Trouble(NamedTuple):
    reason: str = ""
    message: str = ""
    exit_code: int | None = None


def sighting_of(pod: Object) -> Sighting:
    metadata, status = pod["metadata"], pod.get("status") or {}
    phase = _PHASES.get(status.get("phase", ""), Phase.PENDING)
    containers = _containers(status)
    states = [_state(each, "running") or _state(each, "terminated") for each in containers]
    starts = [time for state in states if (time := seconds_of(state.get("startedAt")))]
    finished_at = max(
        (time for state in states if (time := seconds_of(state.get("finishedAt")))), default=None
    )
    failed = failed_container(pod) if phase is Phase.FAILED else None
    if phase is Phase.FAILED:
        trouble = _failure(failed) if failed else _Trouble()
    elif phase is Phase.SUCCEEDED:
        trouble = _Trouble(exit_code=0)
    else:
        trouble = _crash_loop(containers) or _waiting(containers)
    deleting = _deleted_while_alive(metadata, phase, finished_at)
    return Sighting(
        metadata["uid"],
        pod["spec"].get("nodeName") or None,
        phase,
        storable(status.get("reason") or trouble.reason, 200),
        storable(status.get("message") or trouble.message),
        trouble.exit_code,
        None if phase is Phase.PENDING else min(starts, default=None),
        finished_at,
        deleting,
        # Evicting a pod that has ended marks it too.
        _disruption(status) if deleting or "deletionTimestamp" not in metadata else "",
        _image(pod["spec"], failed) if phase in (Phase.SUCCEEDED, Phase.FAILED) else "",
    )


def failed_container(pod: Object) -> Object | None:
    """The status of the container that failed first. A sidecar is killed when its pod is done, so later."""
    containers = _containers(pod.get("status") or {})
    failed = [each for each in containers if _state(each, "terminated").get("exitCode")]
    first = min(failed, key=lambda each: _state(each, "terminated").get("finishedAt") or "~", default=None)
    return first or next(filter(_is_looping, containers), None)


def seconds_of(timestamp: str | None) -> float | None:
    """None for a time that cannot be meant: a runtime gives 1970 for a container that it could not start."""
    try:
        seconds = datetime.fromisoformat(timestamp).timestamp() if timestamp else 0
    except ValueError:
        return None
    return seconds if seconds > 0 else None


def _containers(status: Object) -> list[Object]:
    return [*(status.get("containerStatuses") or ()), *(status.get("initContainerStatuses") or ())]


def _state(container: Object, name: str, when: str = "state") -> Object:
    return (container.get(when) or {}).get(name) or {}


def _about(container: Object, words: str) -> str:
    """The end of a program's last words says the most."""
    return ": ".join(filter(None, (f"container {container.get('name', '')}", words.strip()[-_LAST_WORDS:])))


def _failure(container: Object) -> _Trouble:
    end = _state(container, "terminated") or _state(container, "terminated", "lastState")
    exit_code = None if end.get("reason") == _PLACEHOLDER else end["exitCode"]
    return _Trouble(end.get("reason", ""), _about(container, end.get("message", "")), exit_code)


def _is_looping(container: Object) -> bool:
    """Also between two crashes, so that what is shown does not come and go."""
    has_crashed = _state(container, "terminated", "lastState").get("exitCode")
    is_done = _state(container, "terminated").get("exitCode") == 0
    backs_off = _state(container, "waiting").get("reason") == "CrashLoopBackOff"
    return (
        bool(has_crashed)
        and not is_done
        and (backs_off or container.get("restartCount", 0) >= _CRASHES_IN_A_LOOP)
    )


def _crash_loop(containers: list[Object]) -> _Trouble | None:
    if (container := next(filter(_is_looping, containers), None)) is None:
        return None
    last = _state(container, "terminated", "lastState")
    words = f"has crashed repeatedly, last with exit code {last['exitCode']} ({last.get('reason', '')})"
    last_words = last.get("message", "").strip()[-_LAST_WORDS // 2 :]
    return _Trouble("CrashLoopBackOff", _about(container, ": ".join(filter(None, (words, last_words)))))


def _waiting(containers: list[Object]) -> _Trouble:
    """The container that holds the pod up, rather than one that only waits its turn."""
    waiting = [(each, state) for each in containers if (state := _state(each, "waiting"))]
    if not waiting:
        return _Trouble()
    container, state = min(waiting, key=lambda each: each[1].get("reason", "") in WAITS_ITS_TURN)
    return _Trouble(state.get("reason", ""), state.get("message", "") and _about(container, state["message"]))


def _image(spec: Object, failed: Object | None) -> str:
    """As the spec has it: runtimes each spell the name in a status in their own way."""
    containers = [*spec.get("containers", ()), *spec.get("initContainers", ())]
    named = [each for each in containers if not failed or each["name"] == failed.get("name")]
    return str(named[0].get("image", "")) if named else ""


def _deleted_while_alive(metadata: Object, phase: Phase, finished_at: float | None) -> bool:
    """The deletion timestamp lies one grace period after the request."""
    if not metadata.get("deletionTimestamp"):
        return False
    due = seconds_of(metadata["deletionTimestamp"]) or 0
    asked_at = due - (metadata.get("deletionGracePeriodSeconds") or 0)
    return phase in (Phase.PENDING, Phase.RUNNING) or finished_at is None or finished_at >= asked_at


def _disruption(status: Object) -> str:
    for condition in status.get("conditions") or ():
        if condition["type"] == "DisruptionTarget" and condition["status"] == "True":
            return str(condition.get("reason") or "Disrupted")
    return ""
