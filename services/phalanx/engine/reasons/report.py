"""The engine's answers: each waiting job's position and reason, and each queue's use."""

import heapq
from collections import Counter, defaultdict
from collections.abc import Iterator
from dataclasses import dataclass, field

from phalanx.engine.backfill.heads import heads_of_last_cycle
from phalanx.engine.placement.asks import unit_of
from phalanx.engine.placement.eligibility import forbidden
from phalanx.engine.placement.units import Unit
from phalanx.engine.reasons.explain import Explainer, explain_hold
from phalanx.engine.state.accounts import Account, Use
from phalanx.engine.state.amounts import amount_of, with_type
from phalanx.engine.state.backlog import Bucket, Row, Standing
from phalanx.engine.state.demand import Demand
from phalanx.engine.state.journal import Reader
from phalanx.engine.state.state import State
from phalanx.model.jobs.gangs import Gang
from phalanx.model.pods.resources import WHOLE, has_fractions
from phalanx.model.scheduling.plans import QueueUse, Report, Wait, WaitingJob, WaitReason

_BLOCKED, _BROKEN = Standing.BLOCKED, Standing.BROKEN
_ROWS_AT_ONCE = 5000
_PERSONAL = (WaitReason.RESERVED, WaitReason.CONSTRAINTS, WaitReason.WAITING_FOR_PODS)
"""Reasons that may differ between the jobs of one bucket."""


@dataclass(slots=True)
class _Listing:
    """The answers for one queue's minimums. They hold as long as its rows, `basis` and `reasons` do."""

    basis: object
    reasons: list[tuple[Row, Wait | None]] = field(default_factory=list)
    front: dict[int, WaitingJob] = field(default_factory=dict)
    later_heads: dict[int, WaitingJob] = field(default_factory=dict)
    behind: dict[tuple[str, Gang], Wait] = field(default_factory=dict)


class Reporter:
    """Keeps the last listing of each queue that has waiting jobs, since few queues change between reports."""

    def __init__(self, state: State) -> None:
        self._state = state
        self._changes = Reader(state.backlog.queue_changes)
        self._listings: dict[str, _Listing] = {}
        self._prepared: set[str] = set()

    def prepare(self, now: float, front: int) -> bool:
        """Lists some queues ahead of the first report, if that would be long. Returns whether it did."""
        unlisted = {
            queue: buckets
            for queue, buckets in _minimums_by_queue(self._state).items()
            if queue not in self._prepared
        }
        if (
            sum(min(front, sum(each.size for each in buckets)) for buckets in unlisted.values())
            <= _ROWS_AT_ONCE
        ):
            return False
        answers, listings, rows = _Answers(self._state, now), self._unaltered(), 0
        for queue, buckets in unlisted.items():
            self._prepared.add(queue)
            listings[queue] = answers.listing(buckets, front, 0, None)
            if (rows := rows + len(listings[queue].front)) >= _ROWS_AT_ONCE:
                break
        return True

    def _unaltered(self) -> dict[str, _Listing]:
        altered = self._changes.take()
        for name in list(self._listings) if altered is None or not self._state.shortcuts else altered:
            self._listings.pop(name, None)
        return self._listings

    def report(self, now: float, front: int) -> Report:
        state = self._state
        answers = _Answers(state, now)
        listed: dict[int, WaitingJob] = {}
        holders: Counter[str] = Counter()
        for run in state.runs.holding.values():
            holders[run.job.queue] += not run.is_whole
            position = None if run.is_whole else holders[run.job.queue]
            listed[run.job.id] = WaitingJob(run.job.id, run.job.queue, position, explain_hold(state, run))
        known, self._listings = self._unaltered(), {}
        behind: dict[tuple[str, Gang], Wait] = {}
        for queue, buckets in _minimums_by_queue(state).items():
            listing = self._listings[queue] = answers.listing(
                buckets, front, holders[queue], known.get(queue)
            )
            listed |= listing.front
            behind |= listing.behind
        for job_id, head in answers.heads.all.items():
            if (of_head := self._listings.get(head.unit.job.queue)) and job_id in of_head.later_heads:
                listed[job_id] = of_head.later_heads[job_id]
        for bucket in state.backlog.buckets.values():
            if bucket.demand.surplus or bucket.standing is _BROKEN:
                for row in bucket:
                    if row.job_id not in listed and (wait := answers.wait_of(row)):
                        listed[row.job_id] = WaitingJob(
                            row.job_id, bucket.queue, None, wait, answers.promised(row.job_id)
                        )
        return Report(tuple(listed.values()), behind, tuple(_queue_uses(state, now)))


class _Answers:
    """For one report. It works out each reason once for all the jobs that share it."""

    def __init__(self, state: State, now: float) -> None:
        self._state = state
        self._now = now
        self.heads = heads_of_last_cycle(state, now)
        self._explainer = Explainer(state, self.heads, now)
        self._by_bucket: dict[Bucket, Wait | None] = {}
        self._by_demand: dict[Demand, Wait] = {}

    def listing(self, buckets: list[Bucket], front: int, holders: int, known: _Listing | None) -> _Listing:
        queue = buckets[0].queue
        heads = [head.unit.row for head in self.heads.all.values() if head.unit.row.bucket in buckets]
        promises = {row.job_id: self.promised(row.job_id) for row in heads}
        basis = front, holders, promises
        if known and known.basis == basis:
            if all(self.wait_of(row) == wait for row, wait in known.reasons):
                return known
            for bucket in buckets:
                self._by_bucket.pop(bucket, None)
        listing, shared = _Listing(basis), self._by_bucket

        def wait_of(row: Row) -> Wait | None:
            if row.bucket in shared:
                return shared[row.bucket]
            listing.reasons.append((row, wait := self.wait_of(row)))
            return wait

        for position, row in enumerate(_first_rows(buckets, front), holders + 1):
            listing.front[row.job_id] = WaitingJob(
                row.job_id, queue, position, wait_of(row), promises.get(row.job_id)
            )
        for row in heads:
            if row.job_id not in listing.front:
                position = holders + sum(bucket.count_before(row) for bucket in buckets) + 1
                listing.later_heads[row.job_id] = WaitingJob(
                    row.job_id, queue, position, wait_of(row), promises[row.job_id]
                )
        for bucket in buckets:
            back = bucket.back
            if back.job_id not in listing.front and back.job_id not in promises and (wait := wait_of(back)):
                listing.behind[queue, bucket.demand.spec.gang] = wait
        return listing

    def promised(self, job_id: int) -> float | None:
        head = self.heads.all.get(job_id)
        return head.promise.at if head and head.promise else None

    def wait_of(self, row: Row) -> Wait | None:
        state, bucket = self._state, row.bucket
        if bucket in self._by_bucket:
            return self._by_bucket[bucket]
        wait = None
        if bucket.standing is not _BLOCKED:
            unit = unit_of(state, row, self._now)
            shared = _is_judged_by_room_alone(state, unit)
            wait = self._by_demand.get(bucket.demand) if shared else None
            if wait is None:
                wait = self._explainer.explain(unit)
                if (
                    not state.shortcuts
                    or wait.reason in _PERSONAL
                    or any(ask.constrained for ask in bucket.demand.asks)
                ):
                    return wait
                if shared:
                    self._by_demand[bucket.demand] = wait
        self._by_bucket[bucket] = wait
        return wait


def front_rows(state: State, front: int) -> Iterator[Row]:
    for buckets in _minimums_by_queue(state).values():
        yield from _first_rows(buckets, front)


def _first_rows(buckets: list[Bucket], count: int) -> list[Row]:
    """In rank order. The heap holds the bare rows, which makes this twice as fast as `heapq.merge`."""
    rest = {bucket: iter(bucket) for bucket in buckets}
    heap, first = sorted(map(next, rest.values())), []
    for _ in range(min(count, sum(bucket.size for bucket in buckets))):
        following = next(rest[heap[0].bucket], None)
        first.append(heapq.heapreplace(heap, following) if following else heapq.heappop(heap))
    return first


def _is_judged_by_room_alone(state: State, unit: Unit) -> bool:
    """Whether a reason that is not personal would be the same for its demand in any such queue."""
    leaf, job = unit.account, unit.job
    has_own_terms = job.id in state.runs or state.indexes.neighbours.any_repels or not job.gang.preemptible
    if (
        leaf.capped
        or unit.bucket.terms
        or leaf.names_types
        or has_own_terms
        or not leaf.takes_jobs
        or unit.bucket.key in state.memory.held_back
    ):
        return False
    return not any(forbidden(state, unit, ask) for ask in unit.asks)


def _minimums_by_queue(state: State) -> dict[str, list[Bucket]]:
    by_queue = defaultdict(list)
    for bucket in state.backlog.buckets.values():
        if not bucket.demand.surplus and bucket.standing is not _BROKEN:
            by_queue[bucket.queue].append(bucket)
    return by_queue


def _queue_uses(state: State, now: float) -> Iterator[QueueUse]:
    """Pending is all that waiting jobs would add, surplus included, on the first of their device types."""
    by_leaf: defaultdict[str, Use] = defaultdict(lambda: defaultdict(int))
    for bucket in state.backlog.buckets.values():
        spec, pending = bucket.demand.spec, by_leaf[bucket.queue]
        device_type = next(iter(bucket.demand.device_types), None)
        if bucket.demand is spec.fresh:
            for resource, amount in with_type(spec.requests, device_type):
                pending[resource] += amount * bucket.size
            continue
        for row in bucket:
            startable = state.runs[row.job_id].startable
            left = [(spec.roles[name], count) for name, count in startable.items()]
            for resource, amount in with_type(spec.requests_of(left), device_type):
                pending[resource] += amount
    totals: defaultdict[Account, Counter[str]] = defaultdict(Counter)
    for leaf, pending in by_leaf.items():
        for account in state.accounts.leaf(leaf).path:
            totals[account].update(pending)
    for name, account in state.accounts.named.items():
        taken = Counter(account.used) + Counter(account.leaving) - Counter(account.held)
        asked = totals[account] + Counter(account.held)
        least, used, wanted = (
            {of: amount_of(of, n) for of, n in each.items()} for each in (account.min, taken, asked)
        )
        budget = {of: max(0, state.spending.left(account, of, now)) / 3600 for of in account.budget}
        hours_left = {of: left / WHOLE if has_fractions(of) else left for of, left in budget.items()}
        yield QueueUse(name, least, used, wanted, state.accounts.share(account), hours_left)
