"""Makes the searches that the engine has postponed, while no other job needs the pool."""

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

    async def after(self, plan: Plan, max_decisions: int) -> Plan:
        """This plan if it decides anything, or else the first of those searches that does."""
        engine = self._engine
        while engine.owes_a_search and not plan.decisions:
            began = time.monotonic()
            self._overdue_at = min(self._overdue_at, began + self._patience_seconds)
            if began >= self._overdue_at:
                plan = await asyncio.to_thread(engine.search_on, time.time(), lambda: True, max_decisions)
                self._patience_seconds = max(_PATIENCE_SECONDS, _REST_PER_SEARCH * (time.monotonic() - began))
                self._overdue_at = inf
            elif self._is_quiet():
                plan = await asyncio.to_thread(engine.search_on, time.time(), self._is_quiet, max_decisions)
            else:
                break
        if not engine.owes_a_search:
            self._overdue_at = inf
        return plan
