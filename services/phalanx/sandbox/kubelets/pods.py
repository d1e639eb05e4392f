"""What a kubelet needs to know of a pod, and what its command would do."""

import re
from dataclasses import dataclass

from phalanx.adapters.kubernetes.client import Object
from phalanx.formats.kubernetes.pods import pod_requests
from phalanx.formats.kubernetes.sightings import seconds_of
from phalanx.model.errors import InvalidInput
from phalanx.model.pods.resources import Amounts

TERMINATION_ANNOTATION = "sandbox.phalanx/termination-seconds"

_SECONDS = r"(?:[0-9]{1,9}\.?[0-9]*|\.[0-9]+)"
_STEP = re.compile(rf"(?:exec +)?(?:sleep +({_SECONDS})|exit +([0-9]{{1,9}})|(false))")
_SHELLS = ("sh", "bash")


@dataclass(frozen=True, slots=True)
class Ending:
    after_seconds: float
    exit_code: int


@dataclass(frozen=True, slots=True)
class Container:
    name: str
    image: str
    init: bool
    sidecar: bool

    @property
    def missing(self) -> bool:
        return self.image.partition(":")[0] == "missing"


@dataclass(frozen=True, slots=True)
class Pod:
    uid: str
    path: str
    node: str
    requests: Amounts
    """Empty when they cannot be read. Any other pod asks at least for its slot."""
    containers: tuple[Container, ...]
    ending: Ending | None
    """None: it runs until it is deleted."""
    phase: str
    admitted_at: float | None
    running_since: float | None
    deadline_seconds: float | None
    termination_seconds: float
    """How long it takes to stop."""
    deleted_at: float | None
    has_claims: bool = False

    @property
    def finished(self) -> bool:
        return self.phase in ("Succeeded", "Failed")


def read_pod(raw: Object) -> Pod:
    metadata, spec, status = raw["metadata"], raw["spec"], raw.get("status", {})
    first = spec["containers"][0]
    state = (status.get("containerStatuses") or [{}])[0].get("state", {})
    deadline = seconds_of(metadata.get("deletionTimestamp"))
    grace = metadata.get("deletionGracePeriodSeconds", spec.get("terminationGracePeriodSeconds", 0))
    slow = metadata.get("annotations", {}).get(TERMINATION_ANNOTATION, "")
    stopping = min(float(slow), grace) if re.fullmatch(_SECONDS, slow) else 0
    return Pod(
        uid=metadata["uid"],
        path=f"/api/v1/namespaces/{metadata['namespace']}/pods/{metadata['name']}",
        node=spec["nodeName"],
        requests=_requests(spec),
        containers=tuple(
            Container(
                each["name"], each.get("image", ""), init, init and each.get("restartPolicy") == "Always"
            )
            for init, key in ((False, "containers"), (True, "initContainers"))
            for each in spec.get(key, ())
        ),
        ending=ending_of([*first.get("command", ()), *first.get("args", ())]),
        phase=status.get("phase", "Pending"),
        admitted_at=seconds_of(status.get("startTime")),
        running_since=seconds_of(state.get("running", {}).get("startedAt")),
        deadline_seconds=spec.get("activeDeadlineSeconds"),
        termination_seconds=stopping,
        deleted_at=None if deadline is None else deadline - grace,
        has_claims="resourceClaims" in spec or "extendedResourceClaimStatus" in status,
    )


def ending_of(command: list[str]) -> Ending | None:
    """Knows `sleep N` and `false`, and shell scripts made only of those and `exit N`."""
    program = command[0].rpartition("/")[2] if command else ""
    if program in _SHELLS and command[1:2] == ["-c"] and len(command) > 2:
        parts = re.split(r"(;|&&|\n)", re.sub(r"\n\s*(#.*\s*)*", "\n", command[2]).strip().removesuffix(";"))
    elif program in ("sleep", "false"):
        parts = [" ".join([program, *command[1:]])]
    else:
        return None
    seconds, exit_code = 0.0, 0
    for joint, text in zip([";", *parts[1::2]], parts[::2], strict=True):
        if joint == "&&" and exit_code:
            continue
        step = _STEP.fullmatch(text.strip())
        if step is None:
            return None
        if step[2]:
            return Ending(seconds, int(step[2]) % 256)
        seconds, exit_code = seconds + float(step[1] or 0), 1 if step[3] else 0
    return Ending(seconds, exit_code)


def _requests(spec: Object) -> Amounts:
    try:
        return pod_requests(spec)
    except InvalidInput:
        return ()
