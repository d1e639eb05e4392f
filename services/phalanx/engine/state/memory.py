"""What the engine knows that no job's progress tells: its clocks, its loans and past use."""

from collections.abc import Mapping
from dataclasses import dataclass, field

from phalanx.model.jobs.slots import Slot


@dataclass(frozen=True, slots=True)
class Loan:
    head: int
    job_id: int
    slots: tuple[Slot, ...]


@dataclass(frozen=True, slots=True)
class Move:
    """Where a job that was stopped to make room is to run again."""

    pods: tuple[tuple[str, str], ...]
    """The role and the node of each."""
    until: float
    lenders: tuple[int, ...] = ()
    """The heads whose loan it is there."""

    @property
    def roles(self) -> list[str]:
        return [role for role, _ in self.pods]


@dataclass(frozen=True, slots=True)
class PoolMemory:
    """Survives a restart. The clocks are keyed by job id."""

    cooling_since: dict[int, float] = field(default_factory=dict)
    head_since: dict[int, float] = field(default_factory=dict)
    draining_since: dict[int, float] = field(default_factory=dict)
    loans: tuple[Loan, ...] = ()
    past_shares: dict[str, float] = field(default_factory=dict)
    past_shares_at: float | None = None
    moves: dict[int, Move] = field(default_factory=dict)
    spent: Mapping[str, Mapping[str, float]] = field(default_factory=dict)
    spent_at: float = 0


class Loans:
    """Which pods run on room that which heads wait for."""

    def __init__(self) -> None:
        self.by_head: dict[int, dict[int, set[Slot]]] = {}
        self.by_job: dict[int, dict[int, set[Slot]]] = {}
        """The same sets, by borrower and then by head."""

    def lend(self, head: int, job_id: int, slots: list[Slot]) -> None:
        lent = self.by_head.setdefault(head, {}).setdefault(job_id, set())
        lent.update(slots)
        self.by_job.setdefault(job_id, {})[head] = lent

    def keep_only(self, job_id: int, placed: set[Slot]) -> None:
        for head, lent in list(self.by_job.get(job_id, {}).items()):
            lent &= placed
            if not lent:
                self._close(head, job_id)

    def forgive(self, head: int) -> list[int]:
        """Turn the head's loans into ordinary jobs, and return their ids."""
        borrowers = list(self.by_head.get(head, ()))
        for job_id in borrowers:
            self._close(head, job_id)
        return borrowers

    def listed(self) -> tuple[Loan, ...]:
        return tuple(
            Loan(head, job_id, tuple(sorted(slots)))
            for head, borrowers in self.by_head.items()
            for job_id, slots in borrowers.items()
        )

    def _close(self, head: int, job_id: int) -> None:
        for index, outer, inner in ((self.by_head, head, job_id), (self.by_job, job_id, head)):
            del index[outer][inner]
            if not index[outer]:
                del index[outer]


class PastUse:
    """Each queue's share, averaged over the past with a weight that halves every half-life."""

    def __init__(self) -> None:
        self.shares: dict[str, float] = {}
        self.at: float | None = None
        self.current: dict[str, float] = {}
        """The shares since `at`."""

    def advance(self, now: float, half_life_seconds: float) -> None:
        if self.at is not None and now > self.at:
            kept = 0.5 ** ((now - self.at) / half_life_seconds)
            blended = {
                name: self.shares.get(name, 0) * kept + self.current.get(name, 0) * (1 - kept)
                for name in self.shares | self.current
            }
            self.shares = {name: share for name, share in blended.items() if share > 1e-12}
        self.at = now


class Memory:
    """`PoolMemory` as the engine works with it."""

    def __init__(self) -> None:
        self.cooling_since: dict[int, float] = {}
        self.head_since: dict[int, float] = {}
        self.draining_since: dict[int, float] = {}
        self.loans = Loans()
        self.moves: dict[int, Move] = {}
        self.past_use = PastUse()
        self.heads: list[int] = []
        """The jobs that were heads when the last cycle ended, in order."""
        self.held_back: set[object] = set()
        """The keys of the buckets in which a head may have held a unit back in the last pass."""
        self.stirred = False
        """Whether a job arrived or a pod finished since the last cycle."""
