"""Work is counted, not timed: a costly job is paid for once, and a long queue gets few turns."""

from collections import Counter

import pytest
from msgspec.structs import replace

from benchmarks import growth
from phalanx.engine.cycle.turn import Turns
from phalanx.engine.placement import arranging
from phalanx.engine.reasons import report
from phalanx.model.jobs.gangs import JOB_LABEL, Role
from phalanx.model.pods.selectors import NodeTerm, Operator, Requirement, Selector
from phalanx.model.pods.shapes import HostPort, PodTerm, Spread
from phalanx.model.scheduling.plans import WaitReason
from phalanx.model.scheduling.queues import Queue
from phalanx.simulator.clock import simulate
from phalanx.simulator.scenario import parse_scenario
from tests.engine.builders import answers, job, node, pool_of, shape

APP = (("app", "a"),)


@pytest.fixture
def calls(monkeypatch):
    counts = Counter()

    def count(owner, name):
        original = getattr(owner, name)
        monkeypatch.setattr(owner, name, lambda *a, **k: counts.update([name]) or original(*a, **k))

    count(Turns, "take")
    count(arranging._Arrangement, "_backtrack")
    return counts


def host(name, cpu):
    return node(name, cpu, labels=(("host", name),))


def selecting(key, value):
    return Selector((Requirement(key, Operator.IN, (value,)),))


def spread_gang():
    """100 pods in two roles. The smallest of 21 hosts takes three, so that 83 fit."""
    even = (Spread(topology_key="host", max_skew=1, selector=selecting("app", "a")),)
    roles = [Role(name, 50, shape(1, spread=even), labels=APP) for name in "xy"]
    return pool_of(host("tiny", 3), *(host(f"n{n}", 64) for n in range(20))), job(1000, roles=roles)


def test_roles_that_share_a_spread_are_known_not_to_fit_without_a_search(calls):
    pool, gang = spread_gang()
    pool.put(gang)

    assert not pool.schedule(0).decisions
    assert answers(pool)[gang.id].wait.reason is not WaitReason.SEARCH_LIMIT
    assert not calls["_backtrack"]


def test_a_failed_search_is_made_again_only_in_more_room(calls, monkeypatch):
    monkeypatch.setattr(arranging.DeadEnds, "is_one", lambda *_: False)
    pool, gang = spread_gang()
    pool.put(gang)
    for job_id in range(1, 10):
        pool.put(job(job_id, cpu=job_id))
        assert [start.job_id for start in pool.schedule(job_id).decisions] == [job_id]
        pool.remove(job_id)

    assert answers(pool)[gang.id].wait.reason is WaitReason.SEARCH_LIMIT
    assert calls["_backtrack"] == 2  # Beside the first job, and in the empty pool.
    pool.put_node(host("tiny", 64))
    assert [len(start.pods) for start in pool.schedule(10).decisions] == [100]


def test_a_gang_whose_search_ran_out_of_steps_starts_once_its_first_choice_is_taken():
    def on(*names):
        return {"node_affinity": (NodeTerm((Requirement("host", Operator.IN, names),)),)}

    workers = [f"w{cpu}" for cpu in range(2, 16)]
    pool = pool_of(
        host("a", 8), host("b", 16), host("c", 5), *(host(name, int(name[1:])) for name in workers)
    )
    roles = [
        Role("x", 1, shape(6, **on("a", "b"))),
        *(Role(f"y{n}", 1, shape(n, **on("a", "c"))) for n in (5, 4)),
    ]
    pool.put(job(1, roles=[*roles, Role("w", 8, shape(1, host_ports=(HostPort(80),), **on(*workers)))]))
    assert not pool.schedule(0).decisions
    assert answers(pool)[1].wait.reason is WaitReason.SEARCH_LIMIT

    pool.put(job(2, roles=[Role("w", 1, shape(3, **on("a")))]))

    assert [start.job_id for start in pool.schedule(1).decisions] == [2, 1]


@pytest.mark.parametrize(
    "scenario", [growth.anti_affinity(100), growth.queue_tree(200)], ids=["apart", "tree"]
)
def test_a_finish_gives_few_of_the_waiting_jobs_a_turn(calls, scenario):
    outcome = simulate(parse_scenario(scenario))

    assert {each.state for each in outcome.jobs} == {"succeeded"}
    assert calls["take"] < 8 * len(outcome.jobs)


def test_a_job_that_keeps_apart_from_itself_hides_no_like_job_that_does_not():
    pool = pool_of(host("a", 8), host("b", 1))
    pool.put(job(1, cpu=8, limit=100))
    pool.put(job(2, cpu=1, limit=100))
    pool.schedule(0)
    pool.put(job(3, 9, limit=5))
    roles = [Role("w", 2, shape(1, anti_affinity=(PodTerm("host", selecting(JOB_LABEL, "j4")),)))]
    pool.put(first := job(4, roles=roles, limit=5))
    pool.remove(1)
    assert not pool.schedule(1).decisions

    pool.put(replace(first, id=5, name="j5", submitted_at=5))

    assert [start.job_id for start in pool.schedule(2).decisions] == [5]


def test_a_first_report_that_was_prepared_in_slices_is_the_same(monkeypatch):
    monkeypatch.setattr(report, "_ROWS_AT_ONCE", 10)
    prepared, plain = pools = [pool_of(node("n", 4), queues=list(map(Queue, "abcd"))) for _ in range(2)]
    for pool in pools:
        for job_id in range(1, 49):
            pool.put(job(job_id, cpu=3, queue="abcd"[job_id % 4]))
        pool.schedule(50)

    slices = 0
    while prepared.prepare_report(50, 1000):
        slices += 1
        for pool in pools:
            pool.remove(slices)
            pool.schedule(50)

    assert slices >= 3
    assert prepared.report(50) == plain.report(50)
