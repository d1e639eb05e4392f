"""The scheduling policy, as a pure function of a pool's state and the time. docs/policy.md has its rules.

face         pool, updates, report, explain, estimates, memory, invariants
cycle        cycle, order, actions, holds, timers
fit          fit, packing, lineup, topology, sites, constraints, arranging, neighbours, volumes
eviction     evictions, grounds, preference, victims, clearing
backfill     backfill, reservation, forecast
state        state, nodes, accounts, runs, demand, backlog, census
shortcuts    sieve, roster, ceilings, supply, refusals, leeway
"""

from phalanx.engine.estimates import estimate_starts
from phalanx.engine.invariants import BrokenInvariant
from phalanx.engine.memory import PoolMemory
from phalanx.engine.pool import Pool

__all__ = ["BrokenInvariant", "Pool", "PoolMemory", "estimate_starts"]
