"""What a binder has leased, and what came of it."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from enum import StrEnum

from phalanx.adapters.kubernetes.client import Object
from phalanx.contract.devices import with_claim
from phalanx.contract.rendering import Launch, render_pod
from phalanx.model.jobs.commands import Template
from phalanx.model.life.records import JobRecord, PodRecord, Reason
from phalanx.model.life.timers import Work
from phalanx.model.pods.resources import is_device
from phalanx.model.pods.shapes import PodShape

DO_NOT_DISRUPT = {
    "karpenter.sh/do-not-disrupt": "true",
    "cluster-autoscaler.kubernetes.io/safe-to-evict": "false",
}
"""An autoscaler that moves one pod to empty a node does not know that it stops a gang."""
_REQUESTS_WITH_DEVICES = 6


class Result(StrEnum):
    DONE = "done"
    NOT_SENT = "notSent"
    """Or turned away for now. Either way it had no effect."""
    UNKNOWN = "unknown"
    REFUSED = "refused"
    OVER_QUOTA = "overQuota"
    ABSENT = "absent"
    """Our pod is not there."""


@dataclass(frozen=True, slots=True)
class Answer:
    result: Result
    uid: str = ""
    message: str = ""
    retry_seconds: float = 0
    admitted: PodShape | None = None
    """The role's shape as admission left it, where that makes the plan wrong."""
    reason: str = Reason.API_ERROR
    """The code that the pod shows with `message` while it is not sent."""


DONE = Answer(Result.DONE)
NOT_SENT = Answer(Result.NOT_SENT)


def weight(pod: PodRecord) -> int:
    """About how many requests a call for the pod makes."""
    return _REQUESTS_WITH_DEVICES if pod.devices else 1


@dataclass(slots=True)
class Call:
    work: Work
    pod: PodRecord
    earlier_doubt: float | None
    """The pod's `doubt_until` before this lease."""
    answer: Answer = NOT_SENT


@dataclass(slots=True)
class Order:
    """One job's leased calls. The records are as they stood at the lease."""

    job: JobRecord
    deadline: float
    """On the monotonic clock. Nothing is sent after it."""
    calls: list[Call]
    vetting: list[PodRecord] = field(default_factory=list)
    """A pod of each role that room is held for, to be tried in a dry run before anything is evicted."""
    verdicts: list[tuple[PodRecord, Answer]] = field(default_factory=list)
    timeout_seconds: float = 10
    """For each call. The leases allow for it."""
    was_refused: bool = False
    """Once one of its pods is, no further one is created."""
    annotations: Mapping[str, str] = field(default_factory=dict)
    """For its pods, unless their template says otherwise."""
    owner: Object | None = None
    """The reference that its pods carry."""
    launch: Launch | None = None
    """With `templates`, set when there are pods to create or vet."""
    templates: Mapping[str, Template] = field(default_factory=dict)
    unbound: dict[int, Object] = field(default_factory=dict)
    """By placement id: the pods with claims, which exist before they are bound."""
    uids: dict[int, str] = field(default_factory=dict)
    """Of those, and of any that an earlier order bound."""
    followed: list[PodRecord] = field(default_factory=list)
    """The pods that it removes, and whose logs the archiver gets a head start on."""

    def has_claims(self, pod: PodRecord) -> bool:
        return bool(pod.devices or self.job.gang.role(pod.role).shape.device_claims)

    def may_have_claims(self, pod: PodRecord) -> bool:
        """A native pod outlives a placement that was not bound, and so does the claim made for it."""
        was_tried = self.job.gang.native and pod.leases > 1
        return self.has_claims(pod) or (was_tried and any(is_device(name) for name, _ in pod.requests))

    def grace_seconds(self, pod: PodRecord) -> int | None:
        """Set where the pod's own period is that of its job's warning."""
        return max(1, int(self.job.gang.role(pod.role).grace_seconds)) if self.job.warn_seconds else None

    def template(self, pod: PodRecord) -> Template:
        return self.templates[pod.role]

    def rendered(self, pod: PodRecord) -> Object:
        assert self.launch is not None and pod.node is not None
        rendered = render_pod(self.launch, pod.role, pod.index, pod.id, pod.node, self.template(pod))
        metadata = rendered["metadata"]
        metadata["annotations"] = {**self.annotations, **metadata["annotations"]}
        metadata["ownerReferences"] = [self.owner] if self.owner else []
        return with_claim(rendered, pod.devices) if self.has_claims(pod) else rendered

    @property
    def size(self) -> int:
        return sum(weight(call.pod) for call in self.calls) + len(self.vetting)
