"""The row `growth`: the CPU time of simulating ten times the work, in shapes that invite recounting."""

import random
import time

from benchmarks.workloads import apart, spread_roles, template_role
from phalanx.simulator.clock import simulate
from phalanx.simulator.scenario import parse_scenario

_LEAST_SECONDS = 0.1
"""A shorter run counts as this long."""


def _scenario(nodes, jobs, more_nodes=(), **more):
    rng, room = random.Random(1), {"cpu": 64, "nvidia.com/gpu": 8}
    return more | {
        "nodes": [{"name": "n", "count": nodes, "allocatable": room}, *more_nodes],
        "jobs": [{"name": f"j{n}", "runtime": rng.randint(100, 1000)} | job for n, job in enumerate(jobs)],
    }


def _plain(cpu, replicas=1, **fields):
    return {"roles": [template_role("w", replicas, cpu)]} | fields


def spread(pods):
    return _scenario(pods // 4, [{"roles": spread_roles(pods, [1])}])


def anti_affinity(jobs):
    return _scenario(10, [{"roles": [template_role("w", 4, 30, **apart(f"j{n}"))]} for n in range(jobs)])


def hopeless(jobs):
    small = [_plain(1, submitAt=1 + 10 * n, runtime=5) for n in range(jobs)]
    tiny = {"name": "tiny", "allocatable": {"cpu": 1, "pods": 3}}
    return _scenario(20, [{"roles": spread_roles(50, ["10m", "20m"])}, *small], [tiny])


def completions(pods):
    return _scenario(1, [_plain(8, pods, minAvailable=1)])


def fan_in(jobs):
    last = _plain(1, dependsOn=[f"j{n}" for n in range(jobs)])
    return _scenario(2, [*(_plain(1, runtime=10 + n) for n in range(jobs)), *[last] * 10])


def queue_tree(size):
    queues = [{"name": f"q{n}", "parent": f"q{(n - 1) // 2}" if n else None} for n in range(size)]
    jobs = [_plain(8, queue=f"q{n}", submitAt=n % 50) for n in range(size // 2, size)]
    return _scenario(size // 40, jobs, queues=queues)


SIZES = {spread: 1200, anti_affinity: 40, hopeless: 5, completions: 2000, fan_in: 100, queue_tree: 100}


async def growing(results):
    for shape, size in SIZES.items():
        seconds = []
        for scenario in (shape(size), shape(10 * size)):
            began = time.process_time()
            simulate(parse_scenario(scenario))
            seconds.append(time.process_time() - began)
        results.figure(f"Simulating {shape.__name__} at {10 * size:,}, CPU seconds", seconds[1])
        results.ratio(f"growth/{shape.__name__}", seconds[1] / max(seconds[0], _LEAST_SECONDS))
