"""A `JobFilter` as a condition on the view `jobs` or `arrays`. Values travel as parameters."""

from collections.abc import Mapping, Sequence

from phalanx.views.reads import ENDED, JobFilter
from phalanx.views.search import Address, Word, words_of

Families = Mapping[str, Sequence[str]]
"""By queue: itself and all that are below it. A queue that is missing stands for itself alone."""


class Where:
    """Each statement needs one of its own, and is run with its `values`."""

    def __init__(self, wanted: JobFilter, families: Families) -> None:
        self.values: list[object] = []
        self._wanted = wanted
        self._families = families

    def bind(self, value: object) -> str:
        self.values.append(value)
        return f"${len(self.values)}"

    def jobs(self) -> str:
        return _all([*self._progress(self._wanted.states), *self._identity()])

    def arrays(self) -> str:
        """For `arrays AS a`. An array is in each state that one of its tasks is in."""
        states, has_task = self._wanted.states, "EXISTS (SELECT FROM jobs WHERE array_id = a.job_id AND {})"
        options = [f"{state}_tasks > 0" for state in ("pending", *ENDED) if state in states]
        if started := [state for state in ("starting", "running") if state in states]:
            options.append(has_task.format(f"state = ANY({self.bind(started)})"))
        conditions = [_any(options)] if states else []
        if self._wanted.ended_within_seconds is not None:
            conditions.append(has_task.format(_all(self._progress(states))))
        return _all([*conditions, *self._identity()])

    def _progress(self, states: Sequence[str]) -> list[str]:
        conditions = [f"state = ANY({self.bind(list(states))})"] if states else []
        if (seconds := self._wanted.ended_within_seconds) is not None:
            conditions.append(f"finished_at > now() - {self.bind(seconds)}::int * interval '1 s'")
        return conditions

    def _identity(self) -> list[str]:
        wanted = self._wanted
        equal = {"namespace": wanted.namespace, "owner": wanted.owner}
        conditions = [f"{name} = {self.bind(value)}" for name, value in equal.items() if value is not None]
        if wanted.queue is not None:
            conditions.append(self._in_queue(wanted.queue))
        if wanted.labels:
            conditions.append(f"labels @> {self.bind(dict(wanted.labels))}")
        return conditions + [self._has_word(word) for word in words_of(wanted.text or "")]

    def _in_queue(self, queue: str) -> str:
        family = self._families.get(queue, ())
        return f"queue = ANY({self.bind(family)})" if len(family) > 1 else f"queue = {self.bind(queue)}"

    def _has_word(self, word: Word) -> str:
        plain = self.bind(word.plain)
        readings = [
            f"strpos(name, {plain}) > 0",
            f"strpos(lower(owner), {plain}) > 0",
            f"{plain} IN (namespace, queue)",
            f"run_id <> '' AND lower(run_id) = {plain}",
        ]
        readings += [self._in_queue(queue) for queue in self._families if queue.lower() == word.plain]
        if word.labels:
            readings.append(f"labels @> {self.bind(word.labels)}")
        if word.address:
            readings.append(self._is_at(word.address))
        return _any(readings)

    def _is_at(self, address: Address) -> str:
        equal = {"namespace": address.namespace, "lower(run_id)": address.run_id}
        conditions = [f"{name} = {self.bind(value)}" for name, value in equal.items() if value is not None]
        return _all([*conditions, f"strpos(name, {self.bind(address.name)}) > 0"])


def _all(conditions: Sequence[str]) -> str:
    return " AND ".join(conditions) or "true"


def _any(conditions: Sequence[str]) -> str:
    return f"({' OR '.join(conditions) or 'false'})"
