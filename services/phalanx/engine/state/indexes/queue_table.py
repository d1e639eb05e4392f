"""The queues as arrays, for the candidate filter. Only the paths of the leaves that changed are read anew."""

from math import inf

import numpy as np

from phalanx.engine.state.accounts import Account, Accounts
from phalanx.engine.state.journal import Reader
from phalanx.engine.state.nodes import Nodes
from phalanx.engine.state.room import Floats, Ints, Mask


class QueueTable:
    """Each array is indexed by an account's `number`, and a matrix first by a resource's row."""

    def __init__(self, nodes: Nodes) -> None:
        self._nodes = nodes
        self._basis: object = None

    def refresh(self, accounts: Accounts) -> "QueueTable":
        basis = accounts, accounts.shared(), len(accounts.all), len(self._nodes.resources)
        if basis != self._basis:
            self._basis, self._changes = basis, Reader(accounts.changes)
            self._start_over(accounts)
        leaves = self._changes.take()
        changed = accounts.all if leaves is None else {each: None for leaf in leaves for each in leaf.path}
        for account in changed:
            self._describe(accounts, account)
        for parent in {account.parent for account in changed}:
            first, *others = accounts.by_level(parent)
            self.rival_level[[each.number for each in others]] = accounts.level(first)
            self.rival_level[first.number] = accounts.highest_rival_level(first)
        return self

    def _describe(self, accounts: Accounts, account: Account) -> None:
        at, rows, covered = account.number, self._nodes.resources, account.covered()
        for resource, _ in accounts.shared():
            self.above_min[rows[resource], at] = account.above_min(resource)
        for resource in account.min.keys() & rows.keys():
            self.left_of_min[rows[resource], at] = -account.above_min(resource)
            self.covered[rows[resource], at] = resource in covered
        self.level[at] = accounts.level(account)
        self.lowest_priority[at] = min(account.priorities, default=inf)
        self.has_leaving[at] = any(account.leaving.values())

    def _start_over(self, accounts: Accounts) -> None:
        every, rows = accounts.all, self._nodes.resources
        size = len(rows), len(every)
        heights = range(max(len(account.path) for account in every))
        self.paths: Ints = np.array(
            [[each.path[min(up, len(each.path) - 1)].number for each in every] for up in heights]
        )
        """By height: its ancestor there, or its topmost."""
        self.worth_a_share: Floats = np.full(size, inf)
        """Finite for the resources that count toward a share."""
        for resource, total in accounts.shared():
            self.worth_a_share[rows[resource]] = [each.worth_a_share(total) for each in every]
        self.shared_rows = [rows[resource] for resource, _ in accounts.shared()]
        self.above_min: Floats = np.zeros(size)
        self.left_of_min: Floats = np.zeros(size)
        self.covered: Mask = np.zeros(size, np.bool_)
        self.level: Floats = np.zeros(len(every))
        self.rival_level: Floats = np.zeros(len(every))
        self.lowest_priority: Floats = np.zeros(len(every))
        self.has_leaving: Mask = np.zeros(len(every), np.bool_)
