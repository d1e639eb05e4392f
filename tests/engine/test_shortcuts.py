"""The caches and bounds that only save time: the engine decides and answers the same without them."""

import random

import pytest
from msgspec.structs import replace

from phalanx.engine import backlog, ceilings, evictions, packing
from phalanx.engine.leeway import Leeway
from phalanx.engine.lineup import Lineup
from phalanx.engine.report import Reporter
from phalanx.engine.sieve import Sieve
from phalanx.model.jobs import Role
from phalanx.model.queues import Queue
from phalanx.simulator.clock import simulate
from phalanx.simulator.scenario import parse_scenario
from tests.engine.builders import answers, job, node, pool_of, shape
from tests.engine.world import World


def crowded_events(seed):
    """On some nodes the cores run out first, and on others the GPUs."""
    rng, gpu, events = random.Random(seed), "nvidia.com/gpu", []
    jobs = [
        {"name": f"j{n}", "queue": rng.choice("abc"), "priority": rng.choice([0, 0, 5])}
        | {"submitAt": rng.randrange(300), "runtime": rng.randint(20, 200), "timeLimitSeconds": 300}
        | {"roles": [{"name": "w", "replicas": rng.choice([1, 2, 4]), "requests": requests}]}
        for n in range(120)
        for requests in [{"cpu": rng.randint(1, 6), gpu: rng.choice([1, 1, 2, 4])}]
    ]
    nodes = [{"name": f"n{cpu}", "count": 4, "allocatable": {"cpu": cpu, gpu: 4}} for cpu in (12 * seed, 64)]
    queues = [{"name": name, "min": {gpu: 4}} for name in "abc"]
    simulate(parse_scenario({"nodes": nodes, "queues": queues, "jobs": jobs}), events.append)
    return events


@pytest.mark.parametrize("seed", [1, 2, 3])
def test_shared_searches_and_bounds_change_no_eviction(monkeypatch, seed):
    with_shortcuts = crowded_events(seed)
    monkeypatch.setattr(ceilings, "_limiting", lambda room, *_: tuple(range(len(room))))
    monkeypatch.setattr(Sieve, "sift_all", lambda *_: None)
    monkeypatch.setattr(evictions, "_MOST_REMEMBERED_CELLS", -1)
    monkeypatch.setattr(Leeway, "is_short_of", lambda *_: False)
    assert crowded_events(seed) == with_shortcuts
    assert any(event.type == "evict" for event in with_shortcuts)


def plans_on_changing_nodes():
    rng, plans = random.Random(1), []
    pool = pool_of(*(node(f"n{n}", rng.choice([7, 16]), rng.choice([0, 4])) for n in range(80)))
    for job_id in range(600):
        workers = Role("w", rng.randint(1, 5), shape(rng.randint(2, 5), rng.choice([0, 0, 1])))
        pool.put(job(job_id, roles=[Role("l", 1, shape(1)), workers][rng.randint(0, 1) :]))
        pool.remove(job_id - rng.randint(20, 60))
        if job_id % 100 == 99:
            pool.put_node(node(f"n{rng.randrange(90)}", 32, 8, unschedulable=rng.random() < 0.5))
        plans.append(pool.schedule(job_id))
    return plans


def test_a_lineup_picks_the_nodes_that_comparing_all_would(monkeypatch):
    lined_up = plans_on_changing_nodes()
    monkeypatch.setattr(Lineup, "fill", lambda *_: None)
    monkeypatch.setattr(packing, "_evidently_scarcest_first", lambda *_: None)
    assert plans_on_changing_nodes() == lined_up


def test_a_report_that_reuses_listings_equals_a_fresh_one():
    for seed in range(300, 320):
        world = World(seed)
        for _ in range(40):
            world.happen()
            reused = world.pool.report(world.now, 2)
            assert reused == Reporter().report(world.pool._state, world.now, 2), f"seed {seed}"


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
