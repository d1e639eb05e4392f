"""A waiting unit, for the length of its turn."""

from phalanx.engine.placement.constraints import is_constrained
from phalanx.engine.state.accounts import Account
from phalanx.engine.state.backlog import Row
from phalanx.engine.state.demand import Ask
from phalanx.engine.state.state import State


class Unit:
    """What starts as one: a job's minimum, what a broken gang lacks, or one surplus pod."""

    __slots__ = (
        "_pledge",
        "_ran_from",
        "account",
        "asks",
        "avoided",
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
        self.avoided = run.avoided if run else ()
        self._ran_from = now if self.run else 0
        self.seconds = row.limit - self._ran_from
        """How long it would run at most."""
        self.uniform = demand.uniform
        """Set if its pods are all alike and need nothing but room."""
        self._pledge = run.unused_pledge if run else None
        if self._pledge is not None or (
            (state.runs.repelling or state.nodes.repelling)
            and self.uniform
            and is_constrained(state, self.job, self.asks[0])
        ):
            self.uniform = None

    def limit_of(self, seconds: float) -> float:
        """The `Row.limit` of a like unit that would run so long."""
        return seconds + self._ran_from

    def is_pledged(self, ask: Ask) -> bool:
        """An admitted group has a right to its minimum, and to all that its `minResources` cover."""
        if (pledge := self._pledge) is None:
            return False
        return not self.surplus or all(amount <= pledge.get(name, amount) for name, amount in ask.requests)

    def headroom(self, ask: Ask, queue: Account, resource: str, *, later: bool = False) -> int:
        """What a `max` leaves for these pods. What is pledged to other groups counts as used."""
        left = queue.headroom(resource, later=later)
        if (pledged := queue.pledged[resource]) and not self.is_pledged(ask):
            return left - pledged + (self._pledge or {}).get(resource, 0)
        return left

    def caps_hit(self, ask: Ask, *, later: bool = False) -> list[tuple[Account, str]]:
        """The caps from its queue upward that leave too little, each with the resource."""
        if not self.account.capped:
            return []
        return [
            (queue, resource)
            for queue in self.account.capped
            for resource, amount in ask.requests
            if resource in queue.max and amount > self.headroom(ask, queue, resource, later=later)
        ]
