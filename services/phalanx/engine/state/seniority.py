"""The last step of the order within a leaf, where that is not the submit time alone."""

import heapq
from collections.abc import Mapping
from math import inf

from phalanx.engine.state.demand import Spec
from phalanx.model.jobs.gangs import Job
from phalanx.model.pods.resources import PODS
from phalanx.model.scheduling.policy import BackfillOrder, OrderBy, Policy

OVERDUE = 0
_DRIFT = 1 / 16
_FEW_JOBS = 10_000
"""Beyond so many, the jobs are sorted anew only once a total of the pool has changed by `_DRIFT`."""


class Seniority:
    def __init__(self, policy: Policy, totals: Mapping[str, int]) -> None:
        self._order = policy.order
        self._weighs_predictions = policy.backfill.order is BackfillOrder.PREDICTED
        self._pool_totals = totals
        self._totals: dict[str, int] = {}
        self._overdue_since = -inf
        self._ripening: list[tuple[float, int]] = []
        self._is_ripening: set[tuple[float, int]] = set()

    def of(self, job: Job, spec: Spec) -> tuple[float, ...]:
        """The lowest goes first: the overdue by age, and then the others by size or by age."""
        if job.submitted_at <= self._overdue_since:
            return OVERDUE, job.submitted_at
        if (entry := (job.submitted_at, job.id)) not in self._is_ripening:
            self._is_ripening.add(entry)
            heapq.heappush(self._ripening, entry)
        return 1, self._size(job, spec) if self._order.by is OrderBy.SMALLEST else 0, job.submitted_at

    def _size(self, job: Job, spec: Spec) -> float:
        """Its time limit, times its minimum's largest fraction of the pool."""
        if (seconds := job.time_limit_seconds) is None or not spec.fresh.asks:
            return inf
        if self._weighs_predictions and job.predicted_seconds is not None:
            seconds = job.predicted_seconds
        wanted, totals = spec.fresh.asks[0].requests, self._totals
        return max(
            (seconds * amount / totals[name] for name, amount in wanted if name != PODS and totals.get(name)),
            default=0,
        )

    def next_overdue(self) -> float:
        return self._ripening[0][0] + self._order.overdue_seconds if self._ripening else inf

    def outdated(self, now: float, waiting: Mapping[int, object]) -> list[int]:
        """The waiting jobs whose seniority has changed since the last call."""
        self._overdue_since, ripe = now - self._order.overdue_seconds, []
        while self._ripening and (self.next_overdue() <= now or self._ripening[0][1] not in waiting):
            self._is_ripening.remove(entry := heapq.heappop(self._ripening))
            if entry[1] in waiting:
                self._overdue_since = max(self._overdue_since, entry[0])
                ripe.append(entry[1])
        if len(self._ripening) > 2 * len(waiting) + _FEW_JOBS:
            self._ripening = sorted(entry for entry in self._ripening if entry[1] in waiting)
            self._is_ripening = set(self._ripening)
        old, new, drift = self._totals, self._pool_totals, _DRIFT if len(waiting) > _FEW_JOBS else 0
        if self._order.by is OrderBy.SMALLEST and any(
            abs(new[name] - old.get(name, 0)) > drift * new[name] for name in new
        ):
            self._totals = dict(new)
            return list(waiting)
        return ripe
