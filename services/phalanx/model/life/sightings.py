"""What the API server shows of a pod."""

from dataclasses import dataclass
from enum import StrEnum


class Phase(StrEnum):
    PENDING = "Pending"
    RUNNING = "Running"
    SUCCEEDED = "Succeeded"
    FAILED = "Failed"


@dataclass(frozen=True, slots=True)
class Sighting:
    uid: str
    node: str | None
    phase: Phase
    reason: str = ""
    message: str = ""
    exit_code: int | None = None
    """None unless a container ran, or was at least tried."""
    started_at: float | None = None
    finished_at: float | None = None
    deleting: bool = False
    """Its deletion began before it ended."""
    disruption: str = ""
    """The reason of its `DisruptionTarget` condition, if that came before it ended."""
    image: str = ""
    """Set once it has ended: that of the container that failed, or else of its first."""
    gone: bool = False

    @property
    def ended(self) -> bool:
        return self.gone or self.phase in (Phase.SUCCEEDED, Phase.FAILED)

    @property
    def detail(self) -> str:
        return ": ".join(filter(None, (self.reason, self.message)))
