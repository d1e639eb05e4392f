"""A long search yields to other jobs, and in a cycle of its own decides as it would have at once."""

import pytest

from phalanx.engine.placement import arranging
from phalanx.engine.state import patience
from phalanx.model.jobs.gangs import Role
from phalanx.model.pods.selectors import Operator, Requirement, Selector
from phalanx.model.pods.shapes import PodTerm
from phalanx.model.scheduling.plans import Start, WaitReason
from phalanx.model.scheduling.policy import Preemption
from phalanx.scheduler import long_searches
from tests.engine.builders import answers, job, node, pool_of, running_on, shape


def hosts(*sizes):
    return [node(f"n{n}", cpu, labels=(("host", f"n{n}"),)) for n, cpu in enumerate(sizes)]


def rivals(job_id, first, second, **terms):
    """Two roles that may not share a host."""
    apart = (PodTerm("host", Selector((Requirement("side", Operator.IN, ("b",)),))),)
    roles = [
        Role("a", first, shape(anti_affinity=apart)),
        Role("b", second, shape(), labels=(("side", "b"),)),
    ]
    return job(job_id, roles=roles, **terms)


def postponing(*nodes, **policy):
    pool = pool_of(*nodes, **policy)
    pool.postpone_long_searches()
    return pool


@pytest.fixture
def steps(monkeypatch):
    taken, hashed = [], arranging._hashed
    monkeypatch.setattr(arranging, "_hashed", lambda move: taken.append(move) or hashed(move))
    return taken


def test_a_small_job_does_not_wait_for_the_search_of_a_gang_before_it(steps):
    at_once, yielding = pool_of(*hosts(*[4] * 100)), postponing(*hosts(*[4] * 100))
    counts = []
    for pool in (at_once, yielding):
        steps.clear()
        pool.put(rivals(1, 202, 198))
        pool.put(job(2))
        assert [start.job_id for start in pool.schedule(0).decisions] == [2]
        counts.append(len(steps))

    assert counts[1] < counts[0] / 3
    assert yielding.owes_a_search and not at_once.owes_a_search


def test_a_search_that_is_interrupted_is_owed_again_and_one_that_ends_is_not(steps):
    pool = postponing(*hosts(*[4] * 40))
    pool.put(rivals(1, 82, 78))
    pool.put(rivals(2, 86, 74))
    pool.schedule(0)
    steps.clear()

    pool.search_on(0, lambda: len(steps) < 600)
    assert len(steps) < 700
    for _ in range(2):
        assert pool.owes_a_search
        assert not pool.search_on(0, lambda: True).decisions

    assert {each.wait.reason for each in answers(pool).values()} == {WaitReason.SEARCH_LIMIT}
    assert not pool.owes_a_search


def test_a_gang_that_needs_its_search_evicts_nobody_meanwhile_and_starts_where_it_would_have(monkeypatch):
    monkeypatch.setattr(patience, "_BRIEF_STEPS", 0)
    at_once, yielding = pool_of(*hosts(2, 3, 5)), postponing(*hosts(2, 3, 5))
    for pool in (at_once, yielding):
        pool.put(job(1, cpu=5), running_on("n2"))
        pool.put(rivals(2, 3, 2, priority=1))

    assert not yielding.schedule(0).decisions
    (start,) = yielding.search_on(0, lambda: True).decisions

    assert isinstance(start, Start) and (start,) == at_once.schedule(0).decisions
    assert not yielding.owes_a_search


def test_a_head_that_a_long_search_has_found_a_place_for_keeps_its_promise(monkeypatch):
    monkeypatch.setattr(patience, "_BRIEF_STEPS", 0)
    pool = postponing(*hosts(2, 3))
    pool.put(job(1, cpu=3, limit=100), running_on("n1"))
    pool.put(rivals(2, 3, 2))
    pool.schedule(0)
    pool.search_on(0, lambda: True)

    pool.put(job(3))

    assert not pool.schedule(1).decisions and not pool.owes_a_search
    assert answers(pool, 1)[2].promised_start == 100
    assert pool.objection_to_limit(1, 9999, 1).reason is WaitReason.RESERVED


@pytest.mark.parametrize("shortcuts", [True, False])
@pytest.mark.parametrize("interruptions", [0, 1])
def test_a_gang_that_cannot_fit_keeps_no_other_from_its_search(monkeypatch, shortcuts, interruptions):
    monkeypatch.setattr(patience, "_BRIEF_STEPS", 0)
    pool = postponing(*hosts(2, 3))
    pool._state.shortcuts = shortcuts
    pool.put(rivals(1, 4, 1))
    pool.put(rivals(2, 3, 2, preemptible=False))
    pool.schedule(0)
    for _ in range(interruptions):
        pool.search_on(0, lambda: False)

    plans = [pool.search_on(0, lambda: True) for _ in range(2) if pool.owes_a_search]

    assert [start.job_id for plan in plans for start in plan.decisions] == [2]
    assert not pool.could_run_elsewhere(1, 0)


@pytest.mark.parametrize(("now", "wake_at"), [(9, 10), (11, 11)])
def test_a_timer_that_runs_out_in_one_jobs_cycle_is_kept_for_an_ordinary_one(monkeypatch, now, wake_at):
    monkeypatch.setattr(patience, "_BRIEF_STEPS", 0)
    pool = postponing(*hosts(2, 3), preemption=Preemption(min_runtime_seconds=10))
    pool.put(job(2, cpu=3), running_on("n1"))
    pool.put(rivals(1, 4, 1))
    assert pool.schedule(9).wake_at == 10

    assert pool.search_on(now, lambda: True).wake_at == wake_at
    assert pool.schedule(11).wake_at is None


@pytest.mark.parametrize(
    ("is_quiet", "is_busy", "patience_seconds", "starts"),
    [(True, False, 30, True), (False, False, 30, False), (False, False, 0, True), (False, True, 0, True)],
)
async def test_a_scheduler_searches_while_it_is_quiet_or_once_that_is_overdue(
    monkeypatch, is_quiet, is_busy, patience_seconds, starts
):
    monkeypatch.setattr(patience, "_BRIEF_STEPS", 0)
    monkeypatch.setattr(long_searches, "_PATIENCE_SECONDS", patience_seconds)
    pool = pool_of(*hosts(2, 3), node("other", 0, 8))
    searches = long_searches.LongSearches(pool, lambda: is_quiet)
    pool.put(rivals(1, 3, 2))

    for number in (2, 3):
        if is_busy:
            pool.put(job(number, roles=[Role("w", 1, shape(0, 1))]))
        await searches.plan(10)

    assert bool(pool.progress(1).pods) == starts != pool.owes_a_search
