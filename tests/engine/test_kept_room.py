"""Room that is kept for a repair or for an admitted group, and the reasons of those who wait for it."""

from msgspec.structs import replace

from phalanx.model.jobs.gangs import Role, Subgroup, Topology
from phalanx.model.scheduling.plans import GiveUpRepair, WaitReason
from phalanx.model.scheduling.policy import Backfill, BackfillMode
from phalanx.model.scheduling.queues import Queue
from tests.engine.builders import answers, job, node, pool_of, running_on, shape

CAPPED = [Queue("q", max={"cpu": 4})]


def starts(pool, now):
    return {each.job_id: [pod.node for pod in each.pods] for each in pool.schedule(now).decisions}


def broken_gang(*nodes, replicas=2):
    pool = pool_of(*nodes, queues=[Queue("rich", min={"cpu": 4})])
    pool.put(job(1, replicas, 4), running_on("a", absent=frozenset(("w", n) for n in range(1, replicas))))
    pool.put(job(2, 1, 4, queue="rich"))
    return pool


def test_the_room_of_a_pod_that_is_not_made_again_yet_goes_to_nobody_else():
    pool = broken_gang(node("a", 4), node("b", 4))
    pool.put(job(2, 1, 4))

    assert starts(pool, 0) == {}
    assert "kept for the repair of ns/j1" in answers(pool)[2].wait.message
    pool.put(job(1, 2, 4), replace(pool.progress(1), absent=frozenset()))
    assert starts(pool, 10) == {1: ["b"]}


def test_a_repair_keeps_no_more_room_than_it_needs():
    assert list(starts(broken_gang(node("a", 4), node("b", 4), node("c", 4)), 0)) == [2]


def test_a_repair_keeps_what_there_is_until_it_is_given_up():
    pool = broken_gang(node("a", 4), node("b", 4), replicas=3)
    pool.put(job(2, 1, 4))

    assert starts(pool, 0) == {}
    assert pool.schedule(60).decisions == (GiveUpRepair(1),)
    assert starts(pool, 60) == {2: ["b"]}


def spark(job_id):
    roles = [Role("driver", 1, shape(2), 1), Role("executor", 2, shape(2))]
    return job(job_id, roles=roles, minimum=1, queue="q", pledge=(("cpu", 4),))


def test_what_an_admitted_group_does_not_use_yet_is_kept_under_its_max():
    pool = pool_of(node("a", 16), queues=CAPPED)
    executors = frozenset(("executor", n) for n in range(2))
    pool.put(spark(1), replace(pool.progress(1), absent=executors))
    pool.put(job(2, 1, 2, queue="q"))

    assert starts(pool, 0) == {1: ["a"]}
    wait = answers(pool)[2].wait
    assert wait.reason is WaitReason.QUEUE_AT_MAX and "admitted groups count for" in wait.message
    pool.put(spark(1), replace(pool.progress(1), absent=frozenset()))
    assert starts(pool, 1) == {1: ["a"]}
    pool.remove(1)
    assert starts(pool, 2) == {2: ["a"]}


def test_groups_that_asked_for_too_little_do_not_block_each_other():
    pool = pool_of(node("a", 16), queues=CAPPED)
    for job_id in (1, 2):
        pool.put(job(job_id, 3, 1, queue="q", pledge=(("cpu", 2),)))

    assert list(starts(pool, 0)) == [1]


def test_a_job_that_could_evict_is_told_whose_reservation_holds_it_back():
    pool = pool_of(
        node("a", 4), node("b", 4), queues=[Queue("x"), Queue("y")], backfill=Backfill(BackfillMode.SAFE)
    )
    pool.put(job(1, 1, 4, queue="y"), running_on("a"))
    pool.put(job(2, 1, 4, queue="y", priority=9), running_on("b"))
    pool.put(job(3, 2, 4, queue="x"))
    pool.put(job(4, 1, 4, queue="y", priority=5))

    assert starts(pool, 10) == {}
    wait = answers(pool)[4].wait
    assert wait.reason is WaitReason.RESERVED
    assert "could evict" in wait.message and 'the queue "x"' in wait.message and "ns/j3" in wait.message


def test_another_teams_head_does_not_hold_back_a_guarantee_of_the_short_resource():
    queues = [Queue("owner", min={"cpu": 2, "gpu": 8}), Queue("guest")]
    pool = pool_of(node("a", 64, 8), queues=queues, backfill=Backfill(BackfillMode.SAFE))
    gpus = [Role("w", 1, shape(1, 8))]
    pool.put(job(1, roles=gpus, queue="guest"), running_on("a"))
    pool.put(job(2, 1, 40, queue="owner"), running_on("a"))
    pool.put(job(3, roles=gpus, queue="guest"))
    pool.put(job(4, roles=gpus, queue="owner"))

    (decision,) = pool.schedule(10).decisions

    assert (decision.job_id, [victim.job_id for victim in decision.victims]) == (4, [1])


def racks(*sizes):
    return [node(f"r{n}", size, labels=(("rack", f"r{n}"),)) for n, size in enumerate(sizes)]


def test_an_elastic_job_grows_by_whole_subgroups_and_loses_none_of_their_pods_as_surplus():
    pool = pool_of(*racks(3, 3, 1))
    pool.put(job(1, roles=[Role("w", 6, shape(), 2, subgroup=Subgroup(Topology("rack"), 2))], minimum=2))

    assert sorted(starts(pool, 0)[1]) == ["r0", "r0", "r1", "r1"]
    pool.put(job(2, 1, 2, priority=9))
    assert len(pool.schedule(1).decisions[0].victims) == 4


def test_a_replacement_joins_its_own_subgroup():
    pool = pool_of(*racks(3, 4))
    gang = job(1, roles=[Role("w", 4, shape(), 4, subgroup=Subgroup(Topology("rack"), 2))])
    pool.put(gang, running_on("r0", "r0", "r1"))

    assert starts(pool, 0) == {1: ["r1"]}


def test_kept_room_does_not_make_its_gang_a_fair_victim():
    pool = pool_of(*(node(name, 4) for name in "abc"), queues=[Queue("other")])
    pool.put(job(1, 3, 4), running_on("a", "b", absent=frozenset({("w", 2)})))
    pool.put(job(2, 1, 4, queue="other"))

    assert pool.schedule(10).decisions == ()
