"""What a plan says. As JSON, these are the output of `phalanx plan -o json`."""

from enum import StrEnum

import msgspec


class Outcome(StrEnum):
    STARTS = "starts"
    WAITS = "waits"
    RUNS = "runs"
    """It runs already, and would get no further pod."""
    REFUSED = "refused"
    IGNORED = "ignored"


class PodAnswer(msgspec.Struct, rename="camel", omit_defaults=True):
    name: str
    node: str | None
    devices: list[str] = msgspec.field(default_factory=list)


class Eviction(msgspec.Struct, rename="camel", omit_defaults=True):
    namespace: str
    job: str
    pod: str
    node: str
    ground: str
    moves_to: str | None = None
    """On the ground `consolidate`: the node on which it would run again."""


class JobAnswer(msgspec.Struct, rename="camel"):
    namespace: str
    name: str
    workloads: list[str]
    """The objects in the manifests that its pods come from, such as "Job/train"."""
    outcome: Outcome
    reason: str = ""
    message: str = ""
    queue: str | None = None
    priority: int | None = None
    min_available: int | None = None
    pods: list[PodAnswer] = msgspec.field(default_factory=list)
    evictions: list[Eviction] = msgspec.field(default_factory=list)


class Answers(msgspec.Struct, rename="camel"):
    jobs: list[JobAnswer]
    notes: list[str]
