"""How long a job will probably run, judged from its owner's earlier jobs."""

from collections import deque

from phalanx.model.jobs.gangs import Job

RECENT_JOBS = 8
_MOST_OWNERS = 100_000


class RunTimes:
    """The latest run times of each owner in each namespace. Jobs with no owner count as one owner's."""

    def __init__(self) -> None:
        self._recent: dict[tuple[str, str], deque[float]] = {}

    def record(self, namespace: str, owner: str, seconds: float) -> None:
        """Call it when a job that ran has ended. The owner who has been idle longest may be forgotten."""
        key = namespace, owner
        recent = self._recent[key] = self._recent.pop(key, deque(maxlen=RECENT_JOBS))
        recent.append(seconds)
        if len(self._recent) > _MOST_OWNERS:
            del self._recent[next(iter(self._recent))]

    def predict(self, job: Job) -> float | None:
        """The mean of those, up to the job's limit. None for an owner's first job."""
        recent = self._recent.get((job.namespace, job.owner))
        if not recent:
            return None
        mean = sum(recent) / len(recent)
        return mean if job.time_limit_seconds is None else min(mean, job.time_limit_seconds)
