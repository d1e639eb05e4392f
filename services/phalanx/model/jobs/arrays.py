"""An array's tasks become jobs a few at a time, so that those which only wait cost nothing."""

from msgspec import Struct

from phalanx.model.jobs.indexes import Indexes

NO_INDEX = -1
_FEWEST_IN_LINE = 8
_MOST_IN_LINE = 1000


class Tasks(Struct, frozen=True):
    indexes: str
    """As they were written."""
    every: Indexes
    unmade: Indexes
    """Those that have no record of their own yet."""
    max_running: int | None = None
    cancelled: Indexes = ()
    """Those that were cancelled before they had one."""
    are_over: bool = False
    """The array and all its tasks have ended."""


def places_in_line(max_running: int | None, running: int, waiting: int) -> int:
    """How many more tasks the engine is to know of. Negative if it knows more than `max_running` allows."""
    enough = min(max(running, _FEWEST_IN_LINE), _MOST_IN_LINE)
    places = enough - waiting if 2 * waiting <= enough else 0
    return places if max_running is None else min(places, max_running - running - waiting)


def at_max_text(max_running: int | None) -> str:
    return f"its array runs at most {max_running} tasks at a time"
