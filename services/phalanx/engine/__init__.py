"""The scheduling policy, as a pure function of a pool's state and the time.

docs/concepts/architecture.md leads from each rule to the function that holds it.
"""

from phalanx.engine.estimates import estimate_starts
from phalanx.engine.eviction.protection import stays_through_windows
from phalanx.engine.pool import Pool
from phalanx.engine.state.invariants import BrokenInvariant
from phalanx.engine.state.memory import PoolMemory

__all__ = ["BrokenInvariant", "Pool", "PoolMemory", "estimate_starts", "stays_through_windows"]
