"""Paces the garbage collector for processes that hold millions of objects and make few cycles."""

import gc
import sys

_LARGE_HEAP_BLOCKS = 2_000_000


def collect_rarely() -> None:
    gc.set_threshold(50_000, 20, 100)


def promote_all() -> None:
    """Make every object old without looking at it, which spares what was just loaded two collections."""
    gc.freeze()
    gc.unfreeze()


def collect_if_large() -> None:
    """Old cycles are otherwise hardly ever freed. Call it before building a large structure anew."""
    if sys.getallocatedblocks() > _LARGE_HEAP_BLOCKS:
        gc.collect()
