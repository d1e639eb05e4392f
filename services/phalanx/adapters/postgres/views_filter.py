"""A `JobFilter` as a condition on, or a page of, the view `jobs` or `arrays`. Values travel as parameters."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass

from phalanx.views.reads import ENDED, JobFilter
from phalanx.views.search import Address, Word, words_of

PLAIN_JOBS = "SELECT * FROM jobs WHERE job_id IS NOT NULL AND array_id IS NULL"

Families = Mapping[str, Sequence[str]]
"""By queue: itself and all that are below it. A queue that is missing stands for itself alone."""


class Where:
    """Each statement needs one of its own, and is run with its `values`."""

    def __init__(self, wanted: JobFilter, families: Families) -> None:
        self.values: list[object] = []
        self.wanted = wanted
        self.families = families

    def bind(self, value: object) -> str:
        self.values.append(value)
        return f"${len(self.values)}"

    def jobs(self) -> str:
        return _all([*self._progress(self.wanted.states), *self._identity()])

    def arrays(self) -> str:
        """For `arrays AS a`. An array is in each state that one of its tasks is in."""
        states, has_task = self.wanted.states, "EXISTS (SELECT FROM jobs WHERE array_id = a.job_id AND {})"
        options = [f"{state}_tasks > 0" for state in ("pending", *ENDED) if state in states]
        if started := [state for state in ("starting", "running") if state in states]:
            options.append(has_task.format(f"state = ANY({self.bind(started)})"))
        conditions = [_any(options)] if states else []
        if self.wanted.ended_within_seconds is not None:
            conditions.append(has_task.format(_all(self._progress(states))))
        return _all([*conditions, *self._identity()])

    def _progress(self, states: Sequence[str]) -> list[str]:
        conditions = [f"state = ANY({self.bind(list(states))})"] if states else []
        if (seconds := self.wanted.ended_within_seconds) is not None:
            conditions.append(f"finished_at > now() - {self.bind(seconds)}::int * interval '1 s'")
        return conditions

    def _identity(self) -> list[str]:
        wanted = self.wanted
        equal = {"namespace": wanted.namespace, "owner": wanted.owner}
        conditions = [f"{name} = {self.bind(value)}" for name, value in equal.items() if value is not None]
        if wanted.queue is not None:
            conditions.append(self._in_queue(wanted.queue))
        if wanted.labels:
            conditions.append(f"labels @> {self.bind(dict(wanted.labels))}")
        return conditions + [self._has_word(word) for word in words_of(wanted.text or "")]

    def _in_queue(self, queue: str) -> str:
        family = self.families.get(queue, ())
        return f"queue = ANY({self.bind(family)})" if len(family) > 1 else f"queue = {self.bind(queue)}"

    def _has_word(self, word: Word) -> str:
        plain = self.bind(word.plain)
        readings = [
            f"strpos(name, {plain}) > 0",
            f"strpos(lower(owner), {plain}) > 0",
            f"{plain} IN (namespace, queue)",
            f"run_id <> '' AND lower(run_id) = {plain}",
        ]
        readings += [self._in_queue(queue) for queue in self.families if queue.lower() == word.plain]
        if word.labels:
            readings.append(f"labels @> {self.bind(word.labels)}")
        if word.address:
            readings.append(self._is_at(word.address))
        return _any(readings)

    def _is_at(self, address: Address) -> str:
        equal = {"namespace": address.namespace, "lower(run_id)": address.run_id}
        conditions = [f"{name} = {self.bind(value)}" for name, value in equal.items() if value is not None]
        return _all([*conditions, f"strpos(name, {self.bind(address.name)}) > 0"])


@dataclass(frozen=True, slots=True)
class Span:
    """The first so many past an id."""

    most: int
    past: int | None
    newest_first: bool

    def clause(self, where: Where, index: str = "") -> str:
        """`index` is a column that all matches share. The order is the same, but Postgres then takes that
        column's index, and does not walk a deep backlog of other jobs."""
        beyond, way = ("<", "DESC") if self.newest_first else (">", "ASC")
        paged = "" if self.past is None else f"AND job_id {beyond} {where.bind(self.past)}"
        return f"{paged} ORDER BY {index and f'{index} {way},'} job_id {way} LIMIT {where.bind(self.most)}"


def listed_jobs(where: Where, span: Span) -> str:
    wanted = where.wanted
    family = where.families.get(wanted.queue or "", ())
    if wanted.states and "pending" not in wanted.states:
        return f"{PLAIN_JOBS} AND {where.jobs()} {span.clause(where, 'state' * (len(wanted.states) == 1))}"
    if len(family) < 2 or wanted.ended_within_seconds is not None:
        return f"{PLAIN_JOBS} AND {where.jobs()} {span.clause(where)}"
    of_each_queue = f"""
        SELECT j.job_id FROM unnest({where.bind(family)}::text[]) AS member, LATERAL (
            {PLAIN_JOBS} AND queue = ANY(ARRAY[member]) AND {where.jobs()} {span.clause(where, "queue")}) AS j
        WHERE true {span.clause(where)}"""
    return f"{PLAIN_JOBS} AND job_id = ANY(ARRAY({of_each_queue}))"


def listed_arrays(where: Where, span: Span) -> str:
    return f"SELECT * FROM arrays AS a WHERE {where.arrays()} {span.clause(where)}"


def _all(conditions: Sequence[str]) -> str:
    return " AND ".join(conditions) or "true"


def _any(conditions: Sequence[str]) -> str:
    return f"({' OR '.join(conditions) or 'false'})"
