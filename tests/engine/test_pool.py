"""What the live scheduler relies on, and no scenario file can show."""

import dataclasses

import msgspec
import pytest
from msgspec.structs import replace

from phalanx.engine import BrokenInvariant, Pool, PoolMemory, estimate_starts
from phalanx.model.jobs.gangs import NOT_STARTED, PlacedPod, Presence, Progress, Role
from phalanx.model.nodes.cluster import Budget, Node, Surroundings
from phalanx.model.pods.selectors import Operator, Requirement, Selector
from phalanx.model.pods.shapes import PodShape
from phalanx.model.scheduling.plans import DropHold, Evict, GiveUpRepair, Ground, Placement, Start, WaitReason
from phalanx.model.scheduling.policy import (
    Backfill,
    BackfillMode,
    BackfillOrder,
    FairShare,
    Order,
    OrderBy,
    Policy,
)
from phalanx.model.scheduling.queues import Queue, QueueTree
from tests.engine.builders import answers, job, node, pool_of, running_on, shape, without_leaving

LOW, HIGH = job(1), job(2, priority=9)


def started(plan):
    return [each.job_id for each in plan.decisions if isinstance(each, Start)]


def evicting_pool():
    pool = pool_of(node("n", 1))
    pool.put(LOW, running_on("n"))
    pool.put(HIGH)
    (eviction,) = pool.schedule(10).decisions
    return pool, eviction


def test_a_repaired_gang_gets_its_surplus_in_the_same_cycle():
    pool = pool_of(node("a", 8))
    pool.put(job(1, 4, minimum=2), running_on("a"))

    (start,) = pool.schedule(0).decisions

    assert len(start.pods) == 3


def test_a_hold_outlasts_the_grace_period_and_starts_only_on_free_room():
    pool, eviction = evicting_pool()
    assert (eviction.job_id, eviction.hold_until) == (2, 10 + 30 + 30)
    assert pool.schedule(20).decisions == ()
    assert answers(pool)[2].wait.reason is WaitReason.WAITING_FOR_VICTIMS
    pool.put(LOW)
    assert pool.schedule(21).decisions == (Start(2, eviction.pods),)


def test_a_hold_survives_a_restart_without_memory():
    before, eviction = evicting_pool()
    pool = pool_of(node("n", 1))
    pool.put(job(3, priority=99))
    pool.put(HIGH, before.progress(2))
    assert pool.schedule(20).decisions[0] == Start(2, eviction.pods)


def test_a_hold_is_dropped_when_it_expires():
    pool, eviction = evicting_pool()
    assert pool.schedule(10).wake_at == eviction.hold_until
    assert pool.schedule(eviction.hold_until).decisions == (DropHold(2),)


def test_a_hold_is_dropped_with_its_node():
    pool, _ = evicting_pool()
    pool.remove_node("n")
    assert pool.schedule(11).decisions == (DropHold(2),)


def test_a_pod_that_never_terminates_is_not_waited_for():
    pool = pool_of(node("stuck", 1), node("n", 1))
    pool.put(job(3), Progress((PlacedPod("w", 0, "stuck", 0, Presence.LEAVING),), blocked=True))
    pool.put(LOW, running_on("n"))
    pool.put(HIGH)
    assert (pool.schedule(0).decisions, pool.schedule(0).wake_at) == ((), 60)
    assert [victim.job_id for victim in pool.schedule(60).decisions[0].victims] == [1]


def test_a_put_undoes_a_decision():
    pool, eviction = evicting_pool()
    pool.put(LOW, running_on("n"))
    pool.put(HIGH)
    assert pool.schedule(10).decisions == (eviction,)


def test_a_replacement_goes_before_a_higher_priority():
    pool = pool_of(node("n", 2))
    pool.put(job(1, 2, preemptible=False), running_on("n"))
    pool.put(HIGH)
    assert pool.schedule(5).decisions == (Start(1, (Placement("w", 1, "n"),)),)


def test_a_gang_that_stays_broken_is_released_and_waits_for_its_put():
    pool = pool_of(node("n", 1))
    pool.put(job(1, 2), running_on("n", broken_since=5))
    assert pool.schedule(6).wake_at == 65
    assert pool.schedule(65).decisions == (GiveUpRepair(1),)
    pool.put_node(node("spare", 2))
    assert pool.schedule(66).decisions == ()
    pool.put(job(1, 2))
    assert started(pool.schedule(67)) == [1]


@pytest.mark.parametrize(("allowed", "victim"), [(0, 3), (1, 1)])
def test_a_disruption_budget_steers_the_choice(allowed, victim):
    pool = pool_of(node("n", 2))
    selector = Selector((Requirement("phalanx/job", Operator.IN, ("j1",)),))
    pool.set_surroundings(Surroundings(budgets=(Budget("ns", "b", selector, allowed),)))
    pool.put(LOW, running_on("n"))
    pool.put(job(3, priority=1), running_on("n"))
    pool.put(HIGH)
    assert [each.job_id for each in pool.schedule(1).decisions[0].victims] == [victim]


def test_a_budget_counts_the_victims_of_earlier_plans():
    pool = pool_of(node("n", 2))
    pool.set_surroundings(Surroundings(budgets=(Budget("ns", "b", Selector(), 1),)))
    pool.put(job(1, 2, minimum=1), running_on("n", "n"))
    pool.put(HIGH)
    pool.put(job(3, priority=9))
    assert [type(each) for each in pool.schedule(1).decisions + pool.schedule(1).decisions] == [Evict]


def test_a_protected_pod_keeps_its_gang():
    pool = pool_of(node("n", 2))
    pods = (PlacedPod("w", 0, "n", 0, protected=True), PlacedPod("w", 1, "n", 0))
    pool.put(job(1, 2), Progress(pods, started_at=0))
    pool.put(HIGH)
    assert pool.schedule(1).decisions == ()


def test_loans_survive_a_restart():
    jobs = [job(1), job(2, 2), job(3)]
    before, after = (pool_of(node("n", 2), backfill=Backfill(BackfillMode.PREEMPT)) for _ in range(2))
    for each in jobs:
        before.put(each)
    assert started(before.schedule(5)) == [1, 3]
    for each in jobs[1:]:
        after.put(each, before.progress(each.id))
    after.recall(msgspec.json.decode(msgspec.json.encode(before.memory()), type=PoolMemory))
    assert [(each.job_id, each.ground) for each in after.schedule(9).decisions[0].victims] == [
        (3, Ground.BACKFILL)
    ]


def test_a_blocked_job_keeps_its_position_and_is_no_head():
    pool = pool_of(node("n", 2), backfill=Backfill(BackfillMode.SAFE))
    pool.put(job(1, 2), Progress(blocked=True))
    pool.put(job(2))
    pool.put(job(3, 2))
    assert started(pool.schedule(5)) == [2]
    assert [(each.position, each.wait is None) for each in answers(pool).values()] == [(1, True), (2, False)]


def test_a_job_waits_while_its_queue_is_missing_and_its_pods_keep_their_room():
    pool = pool_of(node("n", 1))
    pool.put(job(1, queue="late"), running_on("n"))
    pool.put(job(2, queue="late"))
    pool.put(job(3, 1))
    assert pool.schedule(0).decisions == ()
    assert answers(pool)[2].wait.reason is WaitReason.UNKNOWN_QUEUE
    pool.configure(Policy(check_invariants=True), QueueTree([Queue("late")]))
    pool.remove(1)
    assert started(pool.schedule(1)) == [2]


def test_pods_count_on_a_node_that_comes_later():
    pool = pool_of()
    pool.put(LOW, running_on("n"))
    pool.put(job(2))
    pool.put_node(node("n", 1))
    assert pool.schedule(0).decisions == ()


def test_a_native_gang_waits_for_its_pods_and_follows_its_roles():
    pool = pool_of(node("n", 4))
    roles = [Role("a", 1, shape()), Role("none", 0, shape()), Role("b", 2, shape())]
    pool.put(job(1, roles=roles, native=True), Progress(absent=frozenset({("b", 0)})))
    assert pool.schedule(0).decisions == ()
    assert answers(pool)[1].wait.message == "needs 3 pods; it has 2"
    pool.put(job(1, roles=roles, minimum=2, native=True), Progress(absent=frozenset({("b", 0)})))
    assert pool.schedule(1).decisions == (Start(1, (Placement("a", 0, "n"), Placement("b", 1, "n"))),)


def test_a_plan_stops_at_max_decisions():
    pool = pool_of(node("n", 9))
    for job_id in range(3):
        pool.put(job(job_id))
    first, second = pool.schedule(7, 2), pool.schedule(7, 2)
    assert (started(first), first.wake_at, started(second), second.wake_at) == ([0, 1], 7, [2], None)


def test_a_short_job_is_found_deep_in_a_bucket():
    pool = pool_of(node("n", 2))
    pool.put(job(1, limit=100), running_on("n"))
    pool.put(job(2, 2))
    gang = job(3).gang
    for job_id in range(3, 3000):
        pool.put(replace(job(job_id, limit=90 if job_id in (2500, 2600) else 500), gang=gang))
    assert started(pool.schedule(5)) == [2500]


def test_predicted_order_sorts_by_the_guess_and_trusts_only_the_limit():
    pool = pool_of(node("n", 2), backfill=Backfill(order=BackfillOrder.PREDICTED))
    pool.put(job(1, limit=100), running_on("n"))
    pool.put(job(2, 2))
    for job_id, limit, predicted in ((3, 20, None), (4, 500, 1), (5, 90, 10)):
        pool.put(replace(job(job_id, limit=limit), predicted_seconds=predicted))
    assert started(pool.schedule(5)) == [5]


def line_of_three():
    pool = pool_of(node("n", 2))
    pool.put(job(1, 2, limit=100), running_on("n", "n"))
    for job_id in (2, 3, 4):
        pool.put(job(job_id, 2, limit=10))
    pool.schedule(5)
    return pool


def test_a_report_gives_the_front_the_promise_and_the_rest_by_bucket():
    report = line_of_three().report(5, front=2)
    assert [(each.job_id, each.position, each.promised_start) for each in report.front] == [
        (2, 1, 100),
        (3, 2, None),
    ]
    assert report.buckets["default", job(4, 2).gang].reason is WaitReason.INSUFFICIENT_RESOURCES
    (queue,) = report.queues
    assert (queue.used["cpu"], queue.pending["cpu"], queue.share) == (2, 6, 1)


def test_estimates_cover_the_front_and_leave_the_pool_alone():
    pool = line_of_three()
    assert estimate_starts(pool.fork(2), 5) == {2: 100, 3: 110}
    assert (pool.progress(1), pool.progress(2)) == (running_on("n", "n"), NOT_STARTED)


def test_estimates_follow_an_eviction():
    pool, _ = evicting_pool()
    pool.put(LOW, replace(pool.progress(1), absent=frozenset()))
    assert estimate_starts(pool.fork(9), 10, run_seconds=lambda _: 7) == {2: 40, 1: 47}


def test_an_evicted_slot_starts_again_after_its_put():
    pool, _ = evicting_pool()
    pool.put_node(node("spare", 1))
    assert started(pool.schedule(11)) == []
    pool.put(LOW, without_leaving(pool.progress(1)))
    assert started(pool.schedule(11)) == [2, 1]


def test_the_invariant_check_notices_wrong_books():
    pool = line_of_three()
    pool._state.nodes.physical[0, 0] += 1
    with pytest.raises(BrokenInvariant, match="free room of node n"):
        pool.check()


def test_a_gang_can_go_whole_after_its_only_gpu_pod_went_as_surplus():
    queues = [Queue("a", min={"cpu": 4}), Queue("b", min={"gpu": 0})]
    pool = pool_of(node("n", 2, 1), node("m", 2), queues=queues)
    roles = (Role("gpu", 1, shape(2, 1)), Role("cpu", 1, shape(1)))
    pods = (PlacedPod("gpu", 0, "n", 0), PlacedPod("cpu", 0, "m", 1))
    pool.put(job(1, roles=roles, minimum=1, queue="b"), Progress(pods, started_at=0))
    pool.put(job(2, queue="b", priority=1), running_on("m"))
    pool.put(job(3, 2, cpu=2, queue="a"))
    (eviction,) = pool.schedule(10).decisions
    assert {victim.role for victim in eviction.victims} == {"gpu", "cpu", "w"}


def test_past_use_is_remembered_only_while_it_counts():
    pool = pool_of(node("n", 1))
    pool.configure(Policy(fair_share=FairShare(half_life_seconds=10)), QueueTree())
    pool.put(LOW)
    pool.schedule(0)
    pool.schedule(10)
    assert pool.memory().past_shares == {"default": 0.5}

    pool.configure(Policy(), QueueTree())

    assert pool.memory().past_shares == {}


@pytest.mark.parametrize("order", list(OrderBy))
def test_like_jobs_that_are_added_side_by_side_wait_as_if_each_had_been_put(order):
    waiting = [job(n, replicas=1 + n // 20, priority=7 * n % 3) for n in range(59, 0, -1)]
    one_by_one, together = (Pool(Policy(order=Order(by=order)), QueueTree()) for _ in range(2))
    for pool in (one_by_one, together):
        pool.put_node(node("n", 17))
    for each in waiting:
        one_by_one.put(each)
    together.add_waiting(waiting)

    assert together.schedule(100) == one_by_one.schedule(100)
    assert together.report(100) == one_by_one.report(100)
    together.check()


def test_jobs_that_are_added_together_start_as_if_each_had_been_put():
    waiting = [job(n, replicas=1 + n % 2, priority=n % 3) for n in range(1, 9)]
    one_by_one, together = pool_of(node("n", 5)), pool_of(node("n", 5))
    for each in waiting:
        one_by_one.put(each)
    together.add_waiting(waiting)

    plan = together.schedule(10)

    assert plan == one_by_one.schedule(10)
    assert started(plan) == [2, 5, 8, 4]


def test_a_cpu_pod_leaves_gpu_nodes_alone_although_every_node_lists_another_device():
    def listing(name, cores, **devices):
        plain = node(name, cores)
        more = {"vpc.amazonaws.com/pod-eni": 9} | {f"nvidia.com/{each}": n for each, n in devices.items()}
        return dataclasses.replace(plain, allocatable=tuple(sorted((dict(plain.allocatable) | more).items())))

    pool = pool_of(listing("with-gpus", 2, gpu=8), listing("without", 64))
    pool.put(job(1))

    assert pool.schedule(0).decisions[0].pods[0].node == "without"


def test_a_resources_row_is_freed_once_nothing_names_it():
    pool = pool_of(node("n", 8))
    pool.put(job(0))
    for job_id in range(1, 300):
        odd = PodShape(((f"example.com/r{job_id}", 1), ("pods", 1)))
        pool.put(job(job_id, roles=[Role("w", 1, odd)]))
        pool.schedule(job_id)
        if job_id > 1:
            pool.remove(job_id)
    assert len(pool._state.nodes.resources) < 40

    pool.put_node(Node("late", (("example.com/r1", 1), ("pods", 1))))
    assert [start.job_id for start in pool.schedule(300).decisions] == [1]
    pool.check()
