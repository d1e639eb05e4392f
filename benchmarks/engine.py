"""The rows that need no server: the engine, and the simulator on top of it."""

import csv
import random
import time
from dataclasses import replace

from benchmarks import workloads
from benchmarks.workloads import GPU
from phalanx.engine import Pool
from phalanx.model.jobs.gangs import Gang, Job, PlacedPod, Progress, Role
from phalanx.model.scheduling.plans import Evict, Start
from phalanx.model.scheduling.policy import Policy
from phalanx.model.scheduling.queues import QueueTree

NODES = 5000
QUEUES = 100


def pool_of(nodes, queues):
    pool = Pool(Policy(), QueueTree(queues))
    for node in nodes:
        pool.put_node(node)
    return pool


def pods_per_second(nodes, queues, jobs):
    """From handing the jobs over until the engine has nothing more to start, in plans of the live size."""
    pool, placed = pool_of(nodes, queues), 0
    began = time.perf_counter()
    for job in jobs:
        pool.put(job)
    while decisions := pool.schedule(100, 250).decisions:
        placed += sum(len(decision.pods) for decision in decisions if isinstance(decision, Start))
    return placed / (time.perf_counter() - began), placed


async def placing(results):
    queues = workloads.teams(QUEUES, 150)
    jobs = workloads.mixed_jobs(3500, queues)
    rate, placed = pods_per_second(workloads.mixed_nodes(NODES), queues, jobs)
    assert placed == sum(job.gang.replicas for job in jobs)
    results.ratio("engine", results.figure("Engine, pods per second", rate) / results.bare)


async def placing_openb(results, folder):
    """The trace has no gangs, so each pod is a job. One that asks for part of a GPU takes a whole one."""
    with (folder / "openb_node_list_gpu_node.csv").open() as file:
        nodes = [
            workloads.node(
                row["sn"], int(row["cpu_milli"]) // 1000, int(row["memory_mib"]) // 1024, int(row["gpu"])
            )
            for row in csv.DictReader(file)
        ]
    with (folder / "openb_pod_list_default.csv").open() as file:
        shapes = [
            workloads.shape(int(row["cpu_milli"]) / 1000, int(row["memory_mib"]) / 1024, int(row["num_gpu"]))
            for row in csv.DictReader(file)
        ]
    jobs = [
        Job(n, "ml", f"p{n}", "default", 0, 0, Gang((Role("w", 1, shape),), 1))
        for n, shape in enumerate(shapes)
    ]
    rate, placed = pods_per_second(nodes, [], jobs)
    results.figure("Engine on openb, pods that fit", placed)
    results.ratio("openb", results.figure("Engine on openb, pods per second", rate) / results.bare)


async def choosing_victims(results):
    """Every GPU is taken by gangs of 1 to 8 pods from 100 queues, most of which are above their guarantee."""
    rng = random.Random(1)
    queues = workloads.teams(QUEUES, 200)
    queues[0] = replace(queues[0], min={GPU: 1024})
    pool = pool_of([workloads.node(f"n-{n}", 96, 768, 8) for n in range(NODES)], queues)
    job_id = 0
    for gpus, first in zip((1, 2, 4, 8), range(0, NODES, NODES // 4), strict=True):
        slots = [f"n-{n}" for n in range(first, first + NODES // 4) for _ in range(8 // gpus)]
        rng.shuffle(slots)
        while slots:
            job_id += 1
            size = min(len(slots), rng.choice([1, 2, 4, 8]))
            role = Role("w", size, workloads.shape(rng.randint(1, 8), 2 * rng.randint(1, 12), gpus))
            gang, since = Gang((role,), rng.choice([size, size, 1])), rng.uniform(0, 1000)
            pods = tuple(PlacedPod("w", index, slots.pop(), since) for index in range(size))
            job = Job(job_id, "ml", f"j{job_id}", rng.choice(queues[1:]).name, rng.randint(0, 3), 0, gang)
            pool.put(job, Progress(pods, started_at=since))
    assert not pool.schedule(2000).decisions
    large = Gang((Role("w", 128, workloads.shape(64, 512, 8)),), 128)
    began = time.perf_counter()
    pool.put(Job(job_id + 1, "ml", "large", queues[0].name, 0, 2000, large))
    (eviction,) = pool.schedule(2000).decisions
    seconds = results.figure("Choosing victims, seconds", time.perf_counter() - began)
    assert isinstance(eviction, Evict) and len(eviction.pods) == 128
    results.ratio("victims", seconds / (500 / results.bare))


def crowded_scenario(scale):
    """Work arrives a fifth faster than the GPUs can do it, in 8 queues with guarantees and priorities."""
    rng, nodes = random.Random(1), 20 * scale
    jobs = []
    for n in range(500 * scale):
        replicas, runtime = rng.choice([1, 1, 2, 4, 8]), rng.randint(60, 1800)
        wanted = {
            "cpu": rng.randint(1, 8),
            "memory": f"{2 * rng.randint(1, 12)}Gi",
            GPU: rng.choice([1, 1, 2, 4, 8]),
        }
        jobs.append(
            {"name": f"j{n}", "queue": f"q{min(rng.randrange(10), 7)}", "priority": rng.choice([0, 0, 0, 5])}
            | {"runtime": runtime, "roles": [{"name": "w", "replicas": replicas, "requests": wanted}]}
            | {"timeLimitSeconds": 2 * runtime}
        )
    work = sum(
        job["runtime"] * role["replicas"] * role["requests"][GPU] for job in jobs for role in job["roles"]
    )
    for job in jobs:
        job["submitAt"] = rng.randrange(int(work / (8 * nodes) / 1.2))
    return {
        "nodes": [{"name": "n", "count": nodes, "allocatable": {"cpu": 96, "memory": "768Gi", GPU: 8}}],
        "queues": [{"name": f"q{n}", "min": {GPU: nodes // 2}} for n in range(8)],
        "jobs": jobs,
    }
