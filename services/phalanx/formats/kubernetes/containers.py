"""Which of a pod's containers have a log, from its Kubernetes JSON."""

from dataclasses import dataclass

from phalanx.formats.kubernetes.sightings import Object, failed_container

_DEFAULT_CONTAINER = "kubectl.kubernetes.io/default-container"


@dataclass(frozen=True, slots=True)
class Run:
    """The latest time that a container was started."""

    container: str
    started_at: str
    is_over: bool


def default_container(pod: Object) -> str:
    """The one that failed, or else the one that kubectl would choose."""
    default = (pod["metadata"].get("annotations") or {}).get(_DEFAULT_CONTAINER)
    return str((failed_container(pod) or {}).get("name") or default or pod["spec"]["containers"][0]["name"])


def latest_runs(pod: Object) -> list[Run]:
    """The default container's first, and the init containers' last."""
    status = pod.get("status") or {}
    runs = []
    for each in [
        *(status.get("containerStatuses") or ()),
        *reversed(status.get("initContainerStatuses") or ()),
    ]:
        state = each.get("state") or {}
        ends = (state.get("terminated") or {}, (each.get("lastState") or {}).get("terminated") or {})
        if "running" in state:
            runs.append(Run(each["name"], state["running"].get("startedAt", ""), is_over=False))
        elif starts := [end["startedAt"] for end in ends if end.get("startedAt")]:
            runs.append(Run(each["name"], starts[0], is_over=True))
    default = default_container(pod)
    return sorted(runs, key=lambda run: run.container != default)
