"""How far a PodGroup has come."""

from collections import Counter
from dataclasses import dataclass
from enum import Enum, auto

from phalanx.model.life.sightings import Phase
from phalanx.model.native.groups import Members


class Stage(Enum):
    GATHERING = auto()
    """It has fewer pods than its minimum, perhaps none, and no pod has a node."""
    WAITING = auto()
    PARTIAL = auto()
    RUNNING = auto()
    SUCCEEDED = auto()
    FAILED = auto()


@dataclass(frozen=True, slots=True)
class Standing:
    stage: Stage
    running: int = 0
    succeeded: int = 0
    failed: int = 0
    surplus: int = 0
    """How many more pods it has than its minimum. Negative when it has too few."""

    @property
    def is_queued(self) -> bool:
        return self.stage in (Stage.GATHERING, Stage.WAITING)

    @property
    def has_ended(self) -> bool:
        return self.stage in (Stage.SUCCEEDED, Stage.FAILED)

    def is_about_to_run(self, waiting: int) -> bool:
        """Whether it makes its minimum without those of its pods that are known to wait."""
        return self.stage in (Stage.WAITING, Stage.PARTIAL) and waiting <= self.surplus


def standing_of(pods: Members, min_member: int) -> Standing:
    existing = [member for member in pods.values() if not member.seen.gone]
    phases = Counter(member.seen.phase for member in existing)
    live = [member.seen for member in existing if member.is_live and not member.seen.deleting]
    bound, succeeded = sum(seen.node is not None for seen in live), phases[Phase.SUCCEEDED]
    surplus = len(live) + succeeded - min_member
    if bound:
        stage = Stage.RUNNING if bound + succeeded >= min_member else Stage.PARTIAL
    elif live:
        stage = Stage.WAITING if surplus >= 0 else Stage.GATHERING
    elif succeeded >= min_member:
        stage = Stage.SUCCEEDED
    elif any(member.seen.phase is Phase.FAILED and not member.seen.deleting for member in existing):
        stage = Stage.FAILED
    else:
        stage = Stage.GATHERING
    return Standing(stage, phases[Phase.RUNNING], succeeded, phases[Phase.FAILED], surplus)
