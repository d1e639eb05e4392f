"""A waiting unit, for the length of its turn."""

from copy import copy

from phalanx.engine.placement.constraints import is_constrained
from phalanx.engine.state.accounts import Account, User
from phalanx.engine.state.backlog import Row
from phalanx.engine.state.demand import Ask
from phalanx.engine.state.room import Mask
from phalanx.engine.state.state import State
from phalanx.engine.state.windows import closes_at
from phalanx.model.scheduling.windows import Window


class Unit:
    """What starts as one: a job's minimum, what a broken gang lacks, or one surplus pod."""

    __slots__ = (
        "_pledge",
        "_ran_from",
        "account",
        "asks",
        "avoided",
        "bucket",
        "caps",
        "job",
        "now",
        "open",
        "row",
        "run",
        "seconds",
        "spec",
        "surplus",
        "uniform",
        "users",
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
        self.now = now
        self.users: tuple[User, ...] = ()
        self.caps = self.account.capped
        """Its user's, and then its queues' from the leaf upward."""
        self.open: Mask | None = None
        """The nodes that no window keeps it from. None for all."""
        if bucket.terms:
            self.take_terms(state)

    def take_terms(self, state: State) -> None:
        self.users = state.accounts.users(self.account, self.job.owner)
        self.caps = (*(user for user in self.users if user.max), *self.account.capped)
        self._mind_windows(state, self.now)

    @property
    def charged(self) -> tuple[Account, ...]:
        return self.account.path + self.users

    @property
    def is_repair(self) -> bool:
        return self.run is not None and not self.surplus

    def windows(self, state: State) -> dict[Window, float]:
        """Those of other queues, each with the time from which it keeps this unit off its nodes."""
        terms = self.seconds, self.job.gang.preemptible, state.policy.windows.lead_seconds
        return {each: closes_at(each, *terms) for each in state.windows.against(self.account, self.now)}

    def starting_at(self, state: State, at: float) -> "Unit":
        """As the windows will treat it then. At `inf` none is left."""
        if not state.windows.all:
            return self
        later = copy(self)
        later._mind_windows(state, at)
        return later

    def within(self, allowed: Mask | None) -> Mask | None:
        return allowed if self.open is None else self.open if allowed is None else allowed & self.open

    def _mind_windows(self, state: State, at: float) -> None:
        closed = [window for window, since in self.windows(state).items() if since <= at < window.end]
        self.open = ~state.windows.nodes_of(closed) if closed else None
        self.uniform = None if closed else self.uniform

    def caps_exceeded(self, ask: Ask) -> list[tuple[Account, str]]:
        """The caps that are smaller than these pods alone."""
        return [
            (cap, name)
            for cap in self.caps
            for name, amount in ask.requests
            if amount > cap.max.get(name, amount)
        ]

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
        """Those that leave too little, each with the resource."""
        if not self.caps:
            return []
        return [
            (queue, resource)
            for queue in self.caps
            for resource, amount in ask.requests
            if resource in queue.max and amount > self.headroom(ask, queue, resource, later=later)
        ]
