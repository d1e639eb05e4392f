"""The engine decides and answers the same with and without its shortcuts."""

import random
from dataclasses import replace as changed
from functools import partial

import pytest
from msgspec.structs import replace

from phalanx.engine import Pool
from phalanx.engine.cycle.loop import run_cycle
from phalanx.engine.cycle.outcomes import Waits
from phalanx.engine.cycle.shortcuts import NoShortcuts, Shortcuts
from phalanx.engine.state import backlog
from phalanx.model.jobs.gangs import Role
from phalanx.model.nodes.cluster import Claim, Surroundings
from phalanx.model.scheduling.policy import Packing, Policy
from phalanx.model.scheduling.queues import Queue, QueueTree
from phalanx.simulator import clock
from phalanx.simulator.scenario import parse_scenario
from tests.engine import world
from tests.engine.builders import answers, job, node, pool_of, shape
from tests.rig.depth import seeds


class InStrictOrder(Shortcuts):
    """Every shortcut, but the two that may reorder turns do not. What the filter drops must be refused."""

    def begin_pass(self, heads):
        super().begin_pass(heads)
        self._is_thorough, self._dropped = True, set()

    def first_candidate(self, leaf, rows, start):
        for row in rows[start : start + 1]:
            if super().first_candidate(leaf, [row], 0) is None and not self._is_unsettled:
                self._dropped.add(row.job_id)
            return row
        return None

    def note(self, unit, outcome):
        if unit.job.id in self._dropped and not self._is_unsettled:
            assert isinstance(outcome, Waits) and outcome.reservation is None
        super().note(unit, outcome)


class Twins:
    """A pool with shortcuts and one without, which are told the same and must say the same."""

    def __init__(self, policy, queues, **more):
        self._quick, self._plain = Pool(policy, queues, **more), Pool(policy, queues, shortcuts=False, **more)
        self._quick._shortcuts = InStrictOrder(self._quick._state)

    def __getattr__(self, name):
        return partial(self._both, name)

    def _both(self, name, *arguments, **named):
        quick, plain = (getattr(pool, name)(*arguments, **named) for pool in (self._quick, self._plain))
        assert quick == plain, name
        return quick


def assert_twins_agree(monkeypatch, kind, seed, steps):
    monkeypatch.setattr(world, "Pool", Twins)
    lived = kind(seed)
    for _ in range(steps):
        lived.happen()
        lived.pool.report(lived.now, 100)


def assert_full_turns_find_nothing(lived, steps):
    for _ in range(steps):
        lived.happen()
        state = lived.pool._state
        state.shortcuts = False
        assert run_cycle(state, NoShortcuts(state), lived.now, 1).decisions == ()
        state.shortcuts = True


@pytest.mark.parametrize("seed", seeds(0, 60))
def test_in_a_random_life_of_a_cluster(monkeypatch, seed):
    assert_twins_agree(monkeypatch, world.World, seed, 60)


@pytest.mark.parametrize("seed", seeds(100, 30))
def test_when_a_cycle_ends_full_turns_find_nothing_to_do(seed):
    assert_full_turns_find_nothing(world.World(seed), 40)


@pytest.mark.parametrize("seed", seeds(1, 3))
def test_in_a_crowded_cluster_where_cores_or_gpus_run_out_first(monkeypatch, seed):
    monkeypatch.setattr(clock, "Pool", Twins)
    rng, gpu, events = random.Random(seed), "nvidia.com/gpu", []
    jobs = [
        {"name": f"j{n}", "queue": rng.choice("abc"), "priority": rng.choice([0, 0, 5])}
        | {"submitAt": rng.randrange(300), "runtime": rng.randint(20, 200), "timeLimitSeconds": 300}
        | {"roles": [{"name": "w", "replicas": rng.choice([1, 2, 4]), "requests": requests}]}
        for n in range(70)
        for requests in [{"cpu": rng.randint(1, 6), gpu: rng.choice([1, 1, 2, 4])}]
    ]
    nodes = [{"name": f"n{cpu}", "count": 3, "allocatable": {"cpu": cpu, gpu: 4}} for cpu in (12 * seed, 64)]
    queues = [{"name": name, "min": {gpu: 4}} for name in "abc"]

    clock.simulate(parse_scenario({"nodes": nodes, "queues": queues, "jobs": jobs}), events.append)

    assert any(event.type == "evict" for event in events)


def test_in_the_choice_among_many_changing_nodes():
    rng, pool = random.Random(1), Twins(Policy(), QueueTree([]))
    for number in range(80):
        pool.put_node(node(f"n{number}", rng.choice([7, 16]), rng.choice([0, 4])))
    for job_id in range(600):
        workers = Role("w", rng.randint(1, 5), shape(rng.randint(2, 5), rng.choice([0, 0, 1])))
        pool.put(job(job_id, roles=[Role("l", 1, shape(1)), workers][rng.randint(0, 1) :]))
        pool.remove(job_id - rng.randint(20, 60))
        if job_id % 100 == 99:
            pool.put_node(node(f"n{rng.randrange(90)}", 32, 8, unschedulable=rng.random() < 0.5))
        pool.schedule(job_id)
    assert len(pool.placed_jobs()) > 20


@pytest.mark.parametrize("placement", Packing)
def test_in_the_choice_among_many_nodes_that_look_alike(placement):
    rng, pool = random.Random(1), Twins(Policy(placement=placement), QueueTree([]))
    for number in range(300):
        pool.put_node(node(f"n{number}", rng.choice([7, 16]), 4))
    for job_id in range(200):
        pool.put(job(job_id, roles=[Role("w", rng.choice([1, 2, 9, 32, 40]), shape(3, rng.choice([1, 4])))]))
        pool.remove(job_id - rng.randint(10, 30))
        if job_id % 70 == 69:
            pool.put_node(node(f"n{rng.randrange(300)}", 32, 8, unschedulable=rng.random() < 0.5))
        pool.schedule(job_id)
    assert len(pool.placed_jobs()) > 10


def test_many_jobs_whose_claim_is_missing_hide_no_like_job_whose_claim_exists():
    pool = Twins(Policy(), QueueTree([]))
    pool.put_node(node("n", 8))
    pool.set_surroundings(Surroundings(claims=(Claim("has-it", "data"),)))
    roles = [Role("w", 1, changed(shape(1), claims=("data",)))]
    for job_id in range(100):
        pool.put(replace(job(job_id, roles=roles), namespace="has-it" if job_id == 99 else "lacks-it"))

    assert [start.job_id for start in pool.schedule(100).decisions] == [99]


def test_jobs_that_are_loaded_out_of_order_wait_in_order(monkeypatch):
    monkeypatch.setattr(backlog, "_BLOCK", 4)
    rng, pool, waiting = random.Random(1), pool_of(queues=[Queue("a")]), {}
    for job_id in range(300):
        waiting[job_id] = rng.random()
        pool.put(replace(job(job_id, queue="a"), submitted_at=waiting[job_id]))
        if rng.random() < 0.2:
            pool.remove(gone := rng.choice(list(waiting)))
            del waiting[gone]
        if rng.random() < 0.1:
            assert list(answers(pool)) == sorted(waiting, key=waiting.get)
