"""The scheduling policy, as a pure function of a pool's state and the time. docs/policy.md has its rules."""

from phalanx.engine.estimates import estimate_starts
from phalanx.engine.invariants import BrokenInvariant
from phalanx.engine.memory import PoolMemory
from phalanx.engine.pool import Pool

__all__ = ["BrokenInvariant", "Pool", "PoolMemory", "estimate_starts"]
