"""A long search yields to other jobs: it is postponed, and made in a cycle of its own."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager

_BRIEF_STEPS = 500
"""No search for a gang of up to 32 pods takes more."""


class Patience:
    def __init__(self) -> None:
        self.postpones = False
        self.owed: dict[int, None] = {}
        """The jobs that wait for a cycle of their own, first come first."""
        self.postponed: set[int] = set()
        """The jobs of which a search was postponed in this cycle."""
        self.postponements = 0
        self._slow: set[int] = set()
        self._serving: tuple[int, Callable[[], bool]] | None = None

    def allows_step(self, job_id: int, steps_so_far: int) -> bool:
        """If not, the search is postponed. A job that has had a long one gets no brief ones either."""
        if not self.postpones or (steps_so_far < _BRIEF_STEPS and job_id not in self._slow):
            return True
        if self._serving is None or self._serving[0] == job_id:
            if self._serving and self._serving[1]():
                return True
            self.owed[job_id] = None
        self._slow.add(job_id)
        self.postponed.add(job_id)
        self.postponements += 1
        return False

    @contextmanager
    def serving(self, may_go_on: Callable[[], bool]) -> Iterator[None]:
        """Meanwhile the searches of the first job that is owed a cycle go on while they may."""
        del self.owed[job_id := next(iter(self.owed))]
        self._serving = job_id, may_go_on
        try:
            yield
        finally:
            self._serving = None

    def forget(self, job_id: int) -> None:
        self._slow.discard(job_id)
        self.owed.pop(job_id, None)
