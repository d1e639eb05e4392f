"""The engine's answers: each waiting job's position and reason, and each queue's use."""

import heapq
from collections import Counter, defaultdict
from collections.abc import Iterator

from phalanx.engine.accounts import Account, Use
from phalanx.engine.backfill import Heads
from phalanx.engine.backlog import Bucket, Row, Standing
from phalanx.engine.demand import Demand
from phalanx.engine.explain import Explainer, explain_hold
from phalanx.engine.fit import Unit, fit_now
from phalanx.engine.state import State
from phalanx.model.jobs import Gang
from phalanx.model.plans import QueueUse, Report, Wait, WaitingJob, WaitReason


def make_report(state: State, now: float, front: int) -> Report:
    heads = _heads_of_last_cycle(state, now)
    explainer = Explainer(state, heads)
    waits: dict[Bucket, Wait] = {}
    shortages: dict[Demand, Wait] = {}

    def wait_of(row: Row) -> Wait | None:
        bucket = row[6]
        if bucket in waits:
            return waits[bucket]
        if bucket.standing is _BLOCKED:
            return None
        shared = _is_judged_by_room_alone(state, row)
        if not (wait := shared and shortages.get(bucket.demand)):
            wait = explainer.explain(Unit(state, row, now))
            if wait.reason in _PERSONAL or any(ask.social for ask in bucket.demand.asks):
                return wait
            if shared:
                shortages[bucket.demand] = wait
        waits[bucket] = wait
        return wait

    def entry(row: Row, position: int | None) -> WaitingJob:
        head = heads.all.get(row[3])
        promised = head.promise.at if head and head.promise else None
        return WaitingJob(row[3], row[6].queue, position, waits.get(row[6]) or wait_of(row), promised)

    listed: dict[int, WaitingJob] = {}
    holders: Counter[str] = Counter()
    for run in state.holding.values():
        holders[run.job.queue] += not run.is_whole
        position = None if run.is_whole else holders[run.job.queue]
        listed[run.job.id] = WaitingJob(run.job.id, run.job.queue, position, explain_hold(state, run))
    by_queue = _minimums_by_queue(state)
    for queue, buckets in by_queue.items():
        for position, row in enumerate(_first_rows(buckets, front), holders[queue] + 1):
            listed[row[3]] = entry(row, position)
    for job_id, head in heads.all.items():
        if job_id not in listed and head.unit.row[6].standing is not Standing.BROKEN:
            row = head.unit.row
            ahead = sum(bucket.count_before(row) for bucket in by_queue[row[6].queue])
            listed[job_id] = entry(row, holders[row[6].queue] + ahead + 1)
    behind: dict[tuple[str, Gang], Wait] = {}
    for bucket in state.backlog.buckets.values():
        if bucket.demand.surplus or bucket.standing is _BROKEN:
            listed |= {row[3]: entry(row, None) for row in bucket if row[3] not in listed and wait_of(row)}
        elif (back := bucket.back)[3] not in listed and (wait := wait_of(back)):
            behind[bucket.queue, bucket.demand.spec.gang] = wait
    return Report(tuple(listed.values()), behind, tuple(_queue_uses(state)))


_BLOCKED, _BROKEN = Standing.BLOCKED, Standing.BROKEN
_PERSONAL = (WaitReason.RESERVED, WaitReason.CONSTRAINTS, WaitReason.WAITING_FOR_PODS)
"""Reasons that may differ between the jobs of one bucket."""


def front_rows(state: State, front: int) -> Iterator[Row]:
    for buckets in _minimums_by_queue(state).values():
        yield from _first_rows(buckets, front)


def _first_rows(buckets: list[Bucket], count: int) -> list[Row]:
    """In rank order. The heap holds the bare rows, which makes this twice as fast as `heapq.merge`."""
    rest = {bucket: iter(bucket) for bucket in buckets}
    heap, first = sorted(map(next, rest.values())), []
    for _ in range(min(count, sum(bucket.size for bucket in buckets))):
        following = next(rest[heap[0][6]], None)
        first.append(heapq.heapreplace(heap, following) if following else heapq.heappop(heap))
    return first


def _is_judged_by_room_alone(state: State, row: Row) -> bool:
    """Whether a reason that is not personal would be the same for its demand in any such queue."""
    leaf = state.accounts.leaf(row[6].queue)
    has_own_terms = row[3] in state.runs or state.neighbours.repelling or not row[5].gang.preemptible
    return leaf.takes_jobs and not (leaf.capped or has_own_terms)


def _minimums_by_queue(state: State) -> dict[str, list[Bucket]]:
    by_queue = defaultdict(list)
    for bucket in state.backlog.buckets.values():
        if not bucket.demand.surplus and bucket.standing is not _BROKEN:
            by_queue[bucket.queue].append(bucket)
    return by_queue


def _heads_of_last_cycle(state: State, now: float) -> Heads:
    heads = Heads(state, now)
    for job_id in (*state.heads, *state.pinned_heads):
        row = state.backlog.rows.get(job_id)
        if row and row[6].demand.asks and row[6].standing is not Standing.BLOCKED:
            unit = Unit(state, row, now)
            if head := heads.candidate(unit, fits_now=any(fit_now(state, unit, ask) for ask in unit.asks)):
                heads.add(head)
    return heads


def _queue_uses(state: State) -> Iterator[QueueUse]:
    """Pending is all that waiting jobs would add, their surplus included."""
    by_leaf: defaultdict[str, Use] = defaultdict(lambda: defaultdict(int))
    for bucket in state.backlog.buckets.values():
        spec, pending = bucket.demand.spec, by_leaf[bucket.queue]
        if bucket.demand is spec.fresh:
            for resource, amount in spec.requests:
                pending[resource] += amount * bucket.size
            continue
        for row in bucket:
            startable = state.runs[row[3]].startable
            left = [(spec.roles[name], count) for name, count in startable.items()]
            for resource, amount in spec.requests_of(left):
                pending[resource] += amount
    totals: defaultdict[Account, Counter[str]] = defaultdict(Counter)
    for leaf, pending in by_leaf.items():
        for account in state.accounts.leaf(leaf).path:
            totals[account].update(pending)
    for name, account in state.accounts.named.items():
        used = Counter(account.used) + Counter(account.leaving) - Counter(account.held)
        wanted = totals[account] + Counter(account.held)
        yield QueueUse(name, account.min, dict(used), dict(wanted), state.accounts.share(account))
