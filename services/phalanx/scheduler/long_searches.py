"""Plans, and makes the searches that the engine has postponed while no other job needs the pool."""

import asyncio
import time
from collections.abc import Callable
from math import inf

from phalanx.engine import Pool
from phalanx.model.scheduling.plans import Plan

_PATIENCE_SECONDS = 30
_REST_PER_SEARCH = 20
"""Searches that do not yield take at most about a twentieth of the pool's time."""


class LongSearches:
    """On a pool that is never quiet for long enough, one does not yield now and then."""

    def __init__(self, engine: Pool, is_quiet: Callable[[], bool]) -> None:
        engine.postpone_long_searches()
        self._engine = engine
        self._is_quiet = is_quiet
        self._overdue_at = inf
        self._patience_seconds: float = _PATIENCE_SECONDS

    async def plan(self, max_decisions: int) -> Plan:
        """An ordinary cycle's plan, or if that decides nothing, the first of those searches that does."""
        engine, began = self._engine, time.monotonic()
        if engine.owes_a_search and began >= self._overdue_at:
            plan = await asyncio.to_thread(engine.search_on, time.time(), lambda: True, max_decisions)
            self._patience_seconds = max(_PATIENCE_SECONDS, _REST_PER_SEARCH * (time.monotonic() - began))
            self._overdue_at = inf
        else:
            plan = await asyncio.to_thread(engine.schedule, time.time(), max_decisions)
        while engine.owes_a_search and not plan.decisions and self._is_quiet():
            plan = await asyncio.to_thread(engine.search_on, time.time(), self._is_quiet, max_decisions)
        overdue_at = min(self._overdue_at, time.monotonic() + self._patience_seconds)
        self._overdue_at = overdue_at if engine.owes_a_search else inf
        return plan
