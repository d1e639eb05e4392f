"""A waiting unit, for the length of its turn."""

from phalanx.engine.placement.constraints import is_constrained
from phalanx.engine.state.backlog import Row
from phalanx.engine.state.state import State


class Unit:
    """What starts as one: a job's minimum, what a broken gang lacks, or one surplus pod."""

    __slots__ = (
        "_ran_from",
        "account",
        "asks",
        "bucket",
        "job",
        "row",
        "run",
        "seconds",
        "spec",
        "surplus",
        "uniform",
    )

    def __init__(self, state: State, row: Row, now: float) -> None:
        self.row, self.job, self.surplus = row, row.job, row.surplus
        bucket = self.bucket = row.bucket
        demand = bucket.demand
        self.spec, self.asks = demand.spec, demand.asks
        self.account = state.accounts.leaves.get(bucket.queue) or state.accounts.leaf(bucket.queue)
        run = state.runs.get(row.job_id)
        self.run = run if run and run.active else None
        """Only if the job has pods running."""
        self._ran_from = now if self.run else 0
        self.seconds = row.limit - self._ran_from
        """How long it would run at most."""
        self.uniform = demand.uniform
        """Set if its pods are all alike and need nothing but room."""
        if (
            (state.runs.repelling or state.nodes.repelling)
            and self.uniform
            and is_constrained(state, self.job, self.asks[0])
        ):
            self.uniform = None

    def limit_of(self, seconds: float) -> float:
        """The `Row.limit` of a like unit that would run so long."""
        return seconds + self._ran_from
