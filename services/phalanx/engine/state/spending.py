"""What the queues with a budget have spent, and what their running jobs may still spend."""

from collections import Counter, defaultdict
from collections.abc import Mapping
from math import inf

from phalanx.engine.state.accounts import Account, Accounts
from phalanx.engine.state.journal import Reader
from phalanx.engine.state.runs import Run, Runs, requests_of

Spent = Mapping[str, Mapping[str, float]]
"""By queue and resource: the engine's units times seconds, in the present period."""
_Promised = tuple[tuple[Account, ...], dict[str, int], int | None]
"""A run's budgets, its requests, and the millisecond in which it ends."""


class Spending:
    def __init__(self, runs: Runs, epoch_seconds: float) -> None:
        self.spent: Spent = {}
        self.at = 0.0
        self._rates: dict[str, dict[str, int]] = {}
        """What their pods have taken since `at`."""
        self._epoch_seconds = epoch_seconds
        self._runs = runs
        self._changes = Reader(runs.changes)
        self._promised: dict[Run, _Promised] = {}
        self._sums: defaultdict[tuple[Account, str], Counter[str]] = defaultdict(Counter)

    def period(self, queue: Account, now: float) -> tuple[float, float]:
        start, end = queue.period.around(now + self._epoch_seconds)
        return start - self._epoch_seconds, end - self._epoch_seconds

    def spent_by(self, queue: Account, resource: str, now: float) -> float:
        start, _ = self.period(queue, now)
        before = self.spent.get(queue.name, {}).get(resource, 0) if self.at >= start else 0
        return before + self._rates.get(queue.name, {}).get(resource, 0) * max(0, now - max(self.at, start))

    def left(self, queue: Account, resource: str, now: float) -> float:
        """A job with no limit, which started before there was a budget, may spend until the renewal."""
        self._follow_runs()
        sums = self._sums[queue, resource]
        ahead = max(0, sums["ends"] - sums["limited"] * round(1000 * now)) / 1000
        ahead += sums["endless"] * (self.period(queue, now)[1] - now)
        return queue.budget[resource] - self.spent_by(queue, resource, now) - ahead

    def note_rates(self, accounts: Accounts, now: float) -> None:
        """When a cycle ends. Every change to a pod is followed by one."""
        queues = accounts.budgeted
        self.spent = {of.name: {name: self.spent_by(of, name, now) for name in of.budget} for of in queues}
        self._rates = {
            of.name: {name: of.used[name] - of.held[name] + of.leaving[name] for name in of.budget}
            for of in queues
        }
        self.at = now

    def _follow_runs(self) -> None:
        if (stale := self._changes.take()) is None:
            self._promised.clear()
            self._sums.clear()
            stale = self._runs.values()
        for run in stale:
            if old := self._promised.pop(run, None):
                self._add(old, -1)
            if run.account.budgeted and (pods := [*run.active.values(), *run.held.values()]):
                ends = None if run.ends_at == inf else round(1000 * run.ends_at)
                self._promised[run] = run.account.budgeted, requests_of(pods), ends
                self._add(self._promised[run], 1)

    def _add(self, promised: _Promised, sign: int) -> None:
        queues, requests, ends = promised
        for queue in queues:
            for name in queue.budget.keys() & requests:
                sums, amount = self._sums[queue, name], sign * requests[name]
                sums.update(
                    {"endless": amount} if ends is None else {"limited": amount, "ends": amount * ends}
                )
