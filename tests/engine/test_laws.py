"""The laws, over random clusters and orders of events. `World` checks laws 1, 2 and 5 on every plan."""

import random
import re
from collections import Counter

import pytest

from phalanx.model.jobs.gangs import Role
from phalanx.model.scheduling.plans import Start
from phalanx.model.scheduling.queues import Queue
from tests.engine.builders import answers, job, node, pool_of, shape
from tests.engine.world import ACTIVE, LEAVING, World
from tests.rig.depth import seeds


def lived_in(seed, events=40):
    world = World(seed)
    for _ in range(events):
        world.happen()
    return world


def calm(world):
    """Let victims terminate until nothing moves."""
    for _ in range(30):
        world.terminate()
        world.settle()
        if not world.pods(LEAVING):
            return
    raise AssertionError("law 6: evictions do not stop")


def test_evictions_stop_and_every_wait_has_a_reason():
    seen = Counter()
    for seed in seeds(0, 60):
        world = lived_in(seed)
        calm(world)
        world.now += 61
        calm(world)
        told, running = answers(world.pool, world.now), dict(world.pods(ACTIVE))
        for job_id, each in world.jobs.items():
            if job_id in running:
                assert world.is_whole(job_id), f"law 1, seed {seed}"
            elif len(world.progress[job_id].done) < each.gang.replicas:
                wait = told[job_id].wait
                assert re.search(r"\d", wait.message), f"law 9, seed {seed}"
                assert "waits for its turn" not in wait.message, f"law 7, seed {seed}"
        seen += world.seen
    assert seen["Evict"] > 20 and seen["DropHold"] and seen["GiveUpRepair"]


def test_reports_and_forks_change_no_decision():
    for seed in seeds(200, 12):
        watched = World(seed)
        for _ in range(40):
            watched.happen()
            watched.pool.report(watched.now)
            watched.pool.fork(3).schedule(watched.now)
        assert watched.progress == lived_in(seed).progress, f"seed {seed}"


def easy_backfilling(jobs, cores):
    """Start times by the textbook algorithm, which only counts cores. A job is (id, size, limit, runtime)."""
    starts, waiting, running, upcoming = {}, [], [], list(jobs)
    while upcoming or running:
        now = min([each[0] for each in upcoming[:1]] + [starts[each[0]] + each[3] for each in running])
        running = [each for each in running if starts[each[0]] + each[3] > now]
        waiting += [upcoming.pop(0)] if upcoming and upcoming[0][0] == now else []
        shadow = None
        for each in list(waiting):
            free = cores - sum(other[1] for other in running)
            if each[1] <= free and (not shadow or now + each[2] <= shadow[0] or each[1] <= shadow[1]):
                if shadow and now + each[2] > shadow[0]:
                    shadow[1] -= each[1]
                starts[each[0]] = now
                running.append(each)
                waiting.remove(each)
            elif not shadow:
                ends = [(starts[other[0]] + other[2], other[1]) for other in running]
                spare = [
                    [at, free + sum(size for end, size in ends if end <= at) - each[1]] for at, _ in ends
                ]
                shadow = min(pair for pair in spare if pair[1] >= 0)
    return starts


@pytest.mark.parametrize("seed", range(10))
def test_one_queue_with_limits_is_easy_backfilling(seed):
    rng = random.Random(seed)
    jobs = [
        (at, rng.randint(1, 8), (runtime := rng.randint(1, 40)) + rng.randint(0, 30), runtime)
        for at in sorted(rng.sample(range(400), 60))
    ]
    pool, starts, ends = pool_of(*(node(f"n{n}", 2) for n in range(5))), {}, {}
    arrivals = {at: (size, limit, runtime) for at, size, limit, runtime in jobs}
    for now in range(3000):
        for job_id in ends.pop(now, ()):
            pool.remove(job_id)
        if now in arrivals:
            pool.put(job(now, arrivals[now][0], limit=arrivals[now][1]))
        for start in pool.schedule(now).decisions:
            assert isinstance(start, Start)
            starts[start.job_id] = now
            ends.setdefault(now + arrivals[start.job_id][2], []).append(start.job_id)
    assert starts == easy_backfilling(jobs, 10)


@pytest.mark.parametrize("batch", range(3))
def test_a_team_guaranteed_cores_and_one_guaranteed_gpus_do_not_evict_each_other_for_ever(batch):
    evictions = 0
    for seed in range(100 * batch, 100 * batch + 100):
        rng = random.Random(seed)
        nodes = [node(f"n{n}", rng.randint(8, 16), rng.choice([4, 8])) for n in range(rng.randint(1, 3))]
        queues = [
            Queue("cores", min={"cpu": rng.randint(8, 16), "gpu": rng.randint(0, 2)}),
            Queue("gpus", min={"cpu": rng.randint(0, 2), "gpu": rng.randint(4, 8)}),
        ]
        pool = pool_of(*nodes, queues=queues)
        for job_id in range(5):
            role = Role("w", rng.randint(1, 2), shape(rng.randint(1, 12), rng.choice([1, 2, 4, 8])))
            pool.put(
                job(job_id, roles=[role], queue=rng.choice(["cores", "gpus"]), priority=rng.randint(0, 1))
            )
            for _ in range(30):
                decisions = pool.schedule(job_id).decisions
                victims = {victim.job_id for each in decisions for victim in getattr(each, "victims", ())}
                evictions += bool(victims)
                for victim in victims:
                    pool.let_go(victim)
                if not decisions:
                    break
            assert not decisions, f"law 6, seed {seed}"
    assert evictions > 20
