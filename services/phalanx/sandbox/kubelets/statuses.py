"""The statuses that a kubelet writes, as strategic merge patches. They leave others' conditions alone."""

import time
from collections.abc import Callable

from phalanx.adapters.kubernetes.client import Object
from phalanx.sandbox.kubelets.pods import Container, Pod

SIGTERM_EXIT = 143
SIGKILL_EXIT = 137
UNREADABLE = {
    "phase": "Failed",
    "reason": "UnexpectedAdmissionError",
    "message": "Pod was rejected: its requests cannot be read",
}


def timestamp(seconds: float) -> str:
    return time.strftime("%Y-%m-%dT%H:%M:%SZ", time.gmtime(seconds))


def refused(resource: str, requested: int, used: int, capacity: int) -> Object:
    return {
        "phase": "Failed",
        "startTime": timestamp(time.time()),
        "reason": f"OutOf{resource}",
        "message": f"Pod was rejected: Node didn't have enough resource: {resource}, "
        f"requested: {requested}, used: {used}, capacity: {capacity}",
    }


def pulling(pod: Pod, now: float) -> Object:
    initialized = not any(each.init and each.missing for each in pod.containers)

    def state(container: Container) -> Object:
        if container.missing:
            message = f'Back-off pulling image "{container.image}"'
            return {"waiting": {"reason": "ImagePullBackOff", "message": message}}
        return {"waiting": {"reason": "ContainerCreating" if initialized else "PodInitializing"}}

    return {
        "startTime": timestamp(now),
        "conditions": _started(now, initialized) + _readiness(now, "ContainersNotReady"),
    } | _containers(pod, state)


def running(pod: Pod, now: float) -> Object:
    def state(container: Container) -> Object:
        if container.init and not container.sidecar:
            return _terminated(0, now, now)
        return {"running": {"startedAt": timestamp(now)}}

    return {
        "phase": "Running",
        "startTime": timestamp(pod.admitted_at or now),
        "conditions": _started(now, True) + _readiness(now, None),
    } | _containers(pod, state)


def ended(pod: Pod, since: float | None, now: float, exit_code: int) -> Object:
    """The first container has the exit code. Without `since`, no container ever ran."""

    def state(container: Container) -> Object:
        if since is None:
            return {"terminated": {"exitCode": SIGKILL_EXIT, "reason": "ContainerStatusUnknown"}}
        if container.init and not container.sidecar:
            return _terminated(0, since, since)
        return _terminated(exit_code if container is pod.containers[0] else 0, since, now)

    return {
        "phase": "Failed" if exit_code else "Succeeded",
        "conditions": [
            *_readiness(now, "PodFailed" if exit_code else "PodCompleted"),
            _sandbox(now, "False"),
        ],
    } | _containers(pod, state)


def _terminated(exit_code: int, since: float, now: float) -> Object:
    reason = "Error" if exit_code else "Completed"
    times = {"startedAt": timestamp(since), "finishedAt": timestamp(now)}
    return {"terminated": {"exitCode": exit_code, "reason": reason, **times}}


def _containers(pod: Pod, state_of: Callable[[Container], Object]) -> Object:
    lists: dict[str, list[Object]] = {}
    for container in pod.containers:
        state = state_of(container)
        lists.setdefault("initContainerStatuses" if container.init else "containerStatuses", []).append(
            {
                "name": container.name,
                "image": container.image,
                "imageID": "",
                "restartCount": 0,
                "ready": "running" in state
                or (container.init and state.get("terminated", {}).get("exitCode") == 0),
                "started": "running" in state,
                "state": state,
            }
        )
    return lists


def _condition(kind: str, now: float, failure: str | None) -> Object:
    status = "False" if failure else "True"
    return {"type": kind, "status": status, "reason": failure, "lastTransitionTime": timestamp(now)}


def _sandbox(now: float, status: str) -> Object:
    return {"type": "PodReadyToStartContainers", "status": status, "lastTransitionTime": timestamp(now)}


def _started(now: float, initialized: bool) -> list[Object]:
    return [
        {"type": "PodScheduled", "status": "True"},
        _sandbox(now, "True"),
        _condition("Initialized", now, None if initialized else "ContainersNotInitialized"),
    ]


def _readiness(now: float, failure: str | None) -> list[Object]:
    return [_condition("ContainersReady", now, failure), _condition("Ready", now, failure)]
