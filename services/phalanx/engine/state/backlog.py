"""The units that wait, in buckets of like demand, so that a cycle visits buckets and not jobs."""

from bisect import bisect_left, insort
from collections import defaultdict
from collections.abc import Callable, Iterator, Sequence
from enum import Enum
from itertools import chain, islice
from math import inf
from operator import attrgetter
from typing import Any, NamedTuple

from phalanx.engine.state.demand import Demand
from phalanx.engine.state.journal import Journal
from phalanx.engine.state.seniority import Seniority
from phalanx.model.jobs.gangs import Job

Rank = tuple[int, bool, Any, int]

_BLOCK = 512
_limit = attrgetter("limit")
_job_id = attrgetter("job_id")
_new = tuple.__new__


class Row(NamedTuple):
    """A waiting unit. Its first four fields are its rank, which is the order within a leaf.

    That is: higher priority, then minimums before surplus, then seniority, then the lower id.
    """

    lowness: int
    """The priority, negated."""
    surplus: bool
    seniority: Any
    """The submit time, or what `Seniority.of` gives."""
    job_id: int
    limit: float
    """The job's time limit or, for a job that runs, when that ends."""
    job: Job
    bucket: "Bucket"

    @property
    def rank(self) -> Rank:
        return self[:4]

    @property
    def next_rank(self) -> Rank:
        return self.lowness, self.surplus, self.seniority, self.job_id + 1

    @property
    def expected_seconds(self) -> float:
        predicted = self.job.predicted_seconds
        return self.limit if predicted is None else min(predicted, self.limit)


class Standing(Enum):
    READY = 1
    COOLING = 2
    BLOCKED = 3
    BROKEN = 4


READY, COOLING = Standing.READY, Standing.COOLING


class Terms(NamedTuple):
    """What else the units of a bucket have in common, where a rule looks at it."""

    user: str | None
    limit: float | None


BucketKey = tuple[str, Demand, int, int | None, Terms | None]


class Bucket:
    """Rows in rank order, cut into blocks. Each block knows its shortest limit once somebody has asked.

    Rows behind the front are sorted in only when they are read, so that a load sorts each bucket once.
    """

    __slots__ = (
        "_blocks",
        "_firsts",
        "_shortest",
        "asks",
        "demand",
        "entry",
        "front",
        "key",
        "namespace",
        "peers",
        "queue",
        "size",
        "standing",
        "terms",
        "unsorted",
    )
    front: Row

    def __init__(self, key: BucketKey, standing: Standing) -> None:
        self.key = key
        self.queue = key[0]
        self.demand = key[1]
        self.terms = key[4]
        self.standing = standing
        self.asks = bool(self.demand.asks) and (standing is READY or standing is COOLING)
        """Whether its units take their turn in the order."""
        self.peers = ""
        """The name of its group among refusals, once one has asked."""
        self.namespace: str | None = None
        """Set if all its jobs have the same."""
        self.size = 0
        self.entry = -1
        """Its place in the bucket_table."""
        self.unsorted: list[Row] = []
        self._blocks: list[list[Row]] = [[]]
        self._firsts: list[Rank] = []
        """Where each block but the first begins."""
        self._shortest: list[float | None] = [None]

    def __iter__(self) -> Iterator[Row]:
        self._sort()
        return chain.from_iterable(self._blocks)

    @property
    def back(self) -> Row:
        self._sort()
        return self._blocks[-1][-1]

    def count_before(self, row: Row) -> int:
        self._sort()
        at = bisect_left(self._firsts, row)
        return sum(map(len, self._blocks[:at])) + bisect_left(self._blocks[at], row.rank)

    def discard(self, row: Row) -> None:
        """The front of a bucket that is left empty means nothing."""
        self.size -= 1
        if not self.size:
            self.unsorted.clear()
            self._blocks[0].clear()
            return
        self._sort()
        at = bisect_left(self._firsts, row) if self._firsts else 0
        block = self._blocks[at]
        del block[bisect_left(block, row.rank)]
        self._shortest[at] = None
        if not block:
            del self._blocks[at], self._shortest[at], self._firsts[max(0, at - 1)]
        self.front = self._blocks[0][0]

    def after(self, row: Row, longest: float) -> Row | None:
        """The next row whose limit is at most `longest`."""
        self._sort()
        first = bisect_left(self._firsts, row)
        beyond = row.next_rank
        for at in range(first, len(self._blocks)):
            if self._blocks[at] and self._shortest_in(at) <= longest:
                block = self._blocks[at]
                for index in range(bisect_left(block, beyond) if at == first else 0, len(block)):
                    if block[index].limit <= longest:
                        return block[index]
        return None

    def behind(self, row: Row) -> Iterator[Row]:
        self._sort()
        at = bisect_left(self._firsts, row)
        rest = self._blocks[at][bisect_left(self._blocks[at], row.next_rank) :]
        return chain(rest, chain.from_iterable(islice(self._blocks, at + 1, None)))

    def shortest(self) -> Row:
        """The first of the rows with the shortest limit."""
        self._sort()
        return min(self._blocks[min(range(len(self._blocks)), key=self._shortest_in)], key=_limit)

    def briefest(self, longest: float) -> Row | None:
        """Among the first rows whose limit is at most `longest`, the one that should end soonest."""
        self._sort()
        blocks = (
            block for at, block in enumerate(self._blocks) if block and self._shortest_in(at) <= longest
        )
        rows = (row for row in chain.from_iterable(blocks) if row.limit <= longest)
        return min(islice(rows, _BLOCK), key=attrgetter("expected_seconds"), default=None)

    def _sort(self) -> None:
        if not self.unsorted:
            return
        if self._firsts or not len(self._blocks[0]) < len(self.unsorted) <= _BLOCK:
            for row in sorted(self.unsorted):
                self._insert(row)
        else:
            self._blocks[0] += self.unsorted
            self._blocks[0].sort()
            self._settle(0)
        self.unsorted.clear()

    def _insert(self, row: Row) -> None:
        at = bisect_left(self._firsts, row)
        insort(self._blocks[at], row)
        self._settle(at)

    def _settle(self, at: int) -> None:
        """After the block has grown."""
        block, self._shortest[at] = self._blocks[at], None
        if len(block) > 2 * _BLOCK:
            self._blocks[at : at + 1] = block[:_BLOCK], block[_BLOCK:]
            self._firsts.insert(at, block[_BLOCK].rank)
            self._shortest.insert(at, None)

    def _shortest_in(self, at: int) -> float:
        shortest = self._shortest[at]
        if shortest is None:
            shortest = self._shortest[at] = min(map(_limit, self._blocks[at]))
        return shortest


class Backlog:
    """A job has at most one row: its next unit."""

    def __init__(self) -> None:
        self.rows: dict[int, Row] = {}
        self.buckets: dict[BucketKey, Bucket] = {}
        self.fronts: dict[str, list[Row]] = {}
        """By queue: the first row of each bucket that asks, in rank order."""
        self.fronts_by_user: defaultdict[str, dict[str, list[Row]]] = defaultdict(dict)
        """The same by queue and user, for the buckets whose terms have one."""
        self.seniority: Seniority | None = None
        self.terms_of: Callable[[Job, float], Terms | None] | None = None
        self.queue_changes = Journal[str]()
        """The queues whose rows changed."""
        self.front_changes = Journal[Bucket](10_000)
        """The buckets that ask, whose first row changed or got company."""

    def add(self, job: Job, demand: Demand, standing: Standing, limit: float, *, alone: bool = False) -> None:
        """`alone` gives the job a bucket of its own, for a unit whose fate says nothing about others."""
        terms = self.terms_of(job, limit) if self.terms_of else None
        key = (
            job.queue,
            demand,
            1 if standing is READY else standing.value,
            job.id if alone else None,
            terms,
        )
        bucket = self.buckets.get(key)
        if bucket is None:
            bucket = self.buckets[key] = Bucket(key, standing)
        seniority = self.seniority.of(job, demand.spec) if self.seniority else job.submitted_at
        fields = -job.priority, demand.surplus, seniority, job.id, limit, job, bucket
        row = self.rows[job.id] = _new(Row, fields)
        if bucket.namespace != job.namespace:
            bucket.namespace = None if bucket.size else job.namespace
        old = bucket.front if bucket.size else None
        bucket.unsorted.append(row)
        bucket.size += 1
        self.queue_changes.note_one(key[0])
        if old is None or row < old:
            bucket.front = row
            if bucket.asks:
                self._move_front(bucket, old, row)
        elif bucket.size == 2 and bucket.asks:
            self.front_changes.note_one(bucket)

    def extend(self, bucket: Bucket, jobs: Sequence[Job]) -> None:
        """A quicker `add`, for jobs that have not started and are like one in the bucket."""
        surplus, spec, seniority = bucket.demand.surplus, bucket.demand.spec, self.seniority
        rows = [
            _new(Row, (-job.priority, surplus, age, job.id, inf if limit is None else limit, job, bucket))
            for job in jobs
            for age, limit in [
                (seniority.of(job, spec) if seniority else job.submitted_at, job.time_limit_seconds)
            ]
        ]
        self.rows.update(zip(map(_job_id, rows), rows, strict=True))
        bucket.unsorted += rows
        bucket.size += len(rows)
        self.queue_changes.note_one(bucket.queue)
        old, bucket.front = bucket.front, min(bucket.front, *rows)
        if bucket.asks:
            self._move_front(bucket, old, bucket.front)

    def discard(self, job_id: int) -> None:
        row = self.rows.pop(job_id, None)
        if row is None:
            return
        bucket = row.bucket
        was_front = bucket.front is row
        bucket.discard(row)
        self.queue_changes.note_one(bucket.queue)
        if not bucket.size:
            del self.buckets[bucket.key]
        if bucket.asks and was_front:
            self._move_front(bucket, row, bucket.front if bucket.size else None)

    def _move_front(self, bucket: Bucket, old: Row | None, new: Row | None) -> None:
        _replace_front(self.fronts, bucket.queue, old, new)
        if bucket.terms and bucket.terms.user is not None:
            _replace_front(self.fronts_by_user[bucket.queue], bucket.terms.user, old, new)
        self.front_changes.note_one(bucket)


def _replace_front(among: dict[str, list[Row]], key: str, old: Row | None, new: Row | None) -> None:
    fronts = among.setdefault(key, [])
    if old:
        del fronts[bisect_left(fronts, old.rank)]
    if new:
        insort(fronts, new)
    elif not fronts:
        del among[key]
