"""What can come of a unit's turn."""

from enum import Enum, auto

from msgspec import Struct

from phalanx.engine.backfill.heads import Admission
from phalanx.engine.backfill.reservation import Reservation
from phalanx.engine.eviction.search import Eviction
from phalanx.engine.state.demand import Ask
from phalanx.engine.state.runs import Run


class Obstacle(Enum):
    ROOM = auto()
    """There is none for it, on the nodes or under a cap, and it may not evict for any."""
    RESERVATION = auto()
    """It has room, or victims, but would delay a head. A shorter job might not."""
    ORDER = auto()
    """It could start, but other units get the chance to pass a head first."""


class Starts(Struct):
    ask: Ask
    admission: Admission


class Moved(Struct):
    """A victim that is placed again."""

    run: Run
    ask: Ask
    admission: Admission


class Evicts(Struct):
    ask: Ask
    admission: Admission
    eviction: Eviction
    moved: tuple[Moved, ...] = ()


class Waits(Struct):
    obstacle: Obstacle
    reservation: Reservation | None = None
    """Set if it becomes a head."""


Outcome = Starts | Evicts | Waits
