"""With what a queue competes against its siblings, and a memory of that from one pass to the next."""

from phalanx.engine.state.accounts import Account, Accounts
from phalanx.engine.state.backlog import Row
from phalanx.engine.state.journal import Reader
from phalanx.engine.state.state import State

Precedence = tuple[bool, float, float, int]
"""The lowest goes first."""
Contender = tuple[Precedence, Row]


class Contenders:
    def __init__(self, state: State) -> None:
        self._state = state
        self._accounts: Accounts | None = None
        self._rows = Reader(state.backlog.queue_changes)
        self._known: dict[Account, Contender | None] = {}

    def current(self) -> dict[Account, Contender | None]:
        """Without the queues below which the use or a waiting unit has changed."""
        accounts = self._state.accounts
        if accounts is not self._accounts:
            self._accounts, self._uses = accounts, Reader(accounts.changes)
        leaves, names = self._uses.take(), self._rows.take()
        if leaves is None or names is None:
            self._known = {}
            return self._known
        for leaf in (*leaves, *map(accounts.leaf, names)):
            for account in leaf.path:
                self._known.pop(account, None)
        return self._known
