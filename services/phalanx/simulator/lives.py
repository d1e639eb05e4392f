"""A simulated job, and what keeps it from the engine: other jobs, its array, or the time."""

import heapq
from collections import defaultdict
from collections.abc import Iterator

from phalanx.model.jobs.arrays import NO_INDEX, at_max_text, places_in_line
from phalanx.model.jobs.commands import JobKey
from phalanx.model.jobs.conditions import Condition, When
from phalanx.model.life.playing import Life
from phalanx.model.life.records import Reason
from phalanx.simulator.outcome import JobOutcome
from phalanx.simulator.workload import Arrival


class SimulatedLife(Life):
    __slots__ = (
        "arrival",
        "awaited",
        "is_early",
        "outcome",
        "parked",
        "requeues",
        "saved_seconds",
        "to_review",
    )

    def __init__(self, arrival: Arrival) -> None:
        super().__init__(arrival.job)
        self.arrival, self.outcome = arrival, JobOutcome(arrival.job)
        self.awaited = dict.fromkeys(arrival.conditions)
        self.to_review = list(arrival.conditions)
        """Those of which there is news."""
        self.is_early = arrival.not_before > arrival.job.submitted_at
        self.parked = arrival.task is not None
        self.requeues = 0
        self.saved_seconds = 0.0

    @property
    def has_ended(self) -> bool:
        return self.outcome.finished_at is not None

    @property
    def is_kept_back(self) -> bool:
        return bool(self.arrival.held or self.awaited or self.is_early)

    def obstacle(self) -> tuple[str, str] | None:
        if self.arrival.held:
            return Reason.HELD, "is on hold"
        if self.awaited:
            goal = " to succeed" * all(each.when is When.SUCCEEDED for each in self.awaited)
            return Reason.DEPENDENCY, f"waits for {', '.join(map(str, self.awaited))}{goal}"
        return (Reason.NOT_BEFORE, "waits for its time") if self.is_early else None


_Waiting = tuple[SimulatedLife, Condition]


class Pipelines:
    """How jobs, tasks and whole arrays have fared, and who waits to hear it."""

    def __init__(self) -> None:
        self._ends: dict[tuple[JobKey, int], str] = {}
        self._started: set[JobKey] = set()
        self._waiting: defaultdict[tuple[JobKey, int], list[_Waiting]] = defaultdict(list)

    def add(self, life: SimulatedLife) -> None:
        for condition in life.awaited:
            for other in self._others(life, condition):
                self._waiting[other].append((life, condition))

    def note_start(self, key: JobKey) -> list[SimulatedLife]:
        """Like `note_end`, it returns those that may be affected."""
        is_first = key not in self._started
        self._started.add(key)
        return _told(self._waiting.get((key, NO_INDEX), [])) if is_first else []

    def note_end(self, key: JobKey, index: int, state: str) -> list[SimulatedLife]:
        self._ends[key, index] = state
        return _told(self._waiting.pop((key, index), []))

    def review(self, life: SimulatedLife) -> str | None:
        """Drops its conditions that hold. Returns a message if one no longer can."""
        conditions, life.to_review = life.to_review, []
        for condition in filter(life.awaited.__contains__, conditions):
            others = self._others(life, condition)
            end = next(filter(None, map(self._ends.get, others)), None)
            if (holds := condition.holds(end, others[0][0] in self._started)) is False:
                return condition.broken_by(end or "")
            if holds:
                del life.awaited[condition]
        return None

    def _others(self, life: SimulatedLife, condition: Condition) -> list[tuple[JobKey, int]]:
        key, task = condition.key(life.arrival.key), life.arrival.task
        return [*([(key, task.index)] if task and condition.when is When.SAME_INDEX else []), (key, NO_INDEX)]


def _told(waiting: list[_Waiting]) -> list[SimulatedLife]:
    for life, condition in waiting:
        life.to_review.append(condition)
    return [life for life, _ in waiting]


class SimulatedArray:
    def __init__(self, max_running: int | None) -> None:
        self.max_running = max_running
        self.unfinished = 0
        self.has_failure = False
        self.last_in_line = 0
        self.lined: dict[int, SimulatedLife] = {}
        self._ready: list[tuple[int, SimulatedLife]] = []
        self._known: set[int] = set()

    def note_ready(self, life: SimulatedLife) -> None:
        if life.job.id not in self._known:
            self._known.add(life.job.id)
            heapq.heappush(self._ready, (life.job.id, life))

    def line_up(self) -> Iterator[SimulatedLife]:
        """Afterwards `last_in_line` is set if more could follow it."""
        waiting = [task_id for task_id, life in self.lined.items() if not life.running]
        places = places_in_line(self.max_running, len(self.lined) - len(waiting), len(waiting))
        for _ in range(min(places, len(self._ready))):
            task_id, life = heapq.heappop(self._ready)
            self.lined[task_id], life.parked = life, False
            waiting.append(task_id)
            yield life
        self.last_in_line = max(waiting, default=0) if self._ready and not self.is_at_max else 0

    @property
    def is_at_max(self) -> bool:
        return len(self.lined) == self.max_running

    def why_parked(self) -> tuple[str, str]:
        if self.is_at_max:
            return Reason.ARRAY_AT_MAX, at_max_text(self.max_running)
        last = self.lined[max(self.lined)].outcome
        return last.reason, last.message
