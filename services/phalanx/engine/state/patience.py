"""A long search yields to other jobs. It counts as out of steps for now, and its job is owed a cycle."""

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
        self.has_just_paid_off = False
        """Whether a long search has succeeded in the latest cycle that a job was owed."""
        self._exempt: set[int] = set()
        """The jobs for which room is reserved or kept that it may take a long search to find again."""
        self._served: int | None = None
        self._may_go_on: Callable[[], bool] = lambda: False

    def may_search_long(self, job_id: int) -> bool:
        if not self.postpones or job_id in self._exempt:
            return True
        return job_id == self._served and self._may_go_on()

    def allows_step(self, job_id: int, steps_so_far: int) -> bool:
        """If not, the search is postponed."""
        if steps_so_far < _BRIEF_STEPS or self.may_search_long(job_id):
            return True
        self.postpone(job_id)
        return False

    def postpone(self, job_id: int) -> None:
        """Within another job's cycle it is owed nothing anew, or two would take turns for ever."""
        if self._served in (None, job_id):
            self.owed[job_id] = None
        self.postponed.add(job_id)
        self.postponements += 1

    def note_success(self, job_id: int, steps: int) -> None:
        if steps > _BRIEF_STEPS and job_id == self._served:
            self.exempt(job_id)
            self.has_just_paid_off = True

    def exempt(self, job_id: int) -> None:
        """Until it starts."""
        self._exempt.add(job_id)

    @contextmanager
    def serving(self, may_go_on: Callable[[], bool]) -> Iterator[None]:
        """Meanwhile the searches of the first job that is owed a cycle go on while they may."""
        self._served, self._may_go_on = next(iter(self.owed)), may_go_on
        del self.owed[self._served]
        self.has_just_paid_off = False
        try:
            yield
        finally:
            self._served = None

    def forget(self, job_id: int) -> None:
        self._exempt.discard(job_id)
        self.owed.pop(job_id, None)
