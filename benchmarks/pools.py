"""Two pools under one scheduler process, and under two.

The gangs are small and prefer one rack of a pool's 5,000 nodes, so that the engine sets the pace.
"""

import random
import time

from benchmarks import workloads
from benchmarks.seeding import seeded
from benchmarks.stage import PATIENCE_SECONDS
from phalanx.model.jobs.gangs import Gang, Job, Role, Topology
from tests.rig.waiting import until

POOLS = ("a", "b")
NODES, JOBS = 5000, 2000


def jobs(pool):
    rng, made = random.Random(1), []
    for n in range(JOBS):
        roles = tuple(
            Role(name, 1, workloads.shape(rng.randint(1, 8), 2 * rng.randint(1, 12), gpus))
            for name, gpus in (("launcher", 0), ("worker", rng.choice([1, 2, 4])))
        )
        made.append(
            Job(
                0,
                "ml",
                f"{pool}-{n}",
                pool,
                0,
                0,
                Gang(roles, 2, topology=Topology(preferred=("rack", "zone"))),
            )
        )
    return made


async def seconds_with(stage, processes):
    pools = [{"name": name, "nodeSelector": {"pool": name}} for name in POOLS]
    async with seeded(stage, pools=pools, queues=[{"name": name, "pool": name} for name in POOLS]) as seeder:
        phalanx = seeder.phalanx
        for pool in POOLS:
            await seeder.add_jobs(jobs(pool), pool)
        for _ in range(processes):
            phalanx.spawn("scheduler")

        async def spread():
            counts = [len(worker["pools"]) for worker in await phalanx.sql("SELECT pools FROM workers")]
            return counts == [len(POOLS) // processes] * processes

        async def placed():
            return not await phalanx.sql("SELECT FROM {store}.waits LIMIT 1")

        await until(spread)
        await stage.quiet()
        # They have loaded their jobs, and plan nothing until there is an inventory.
        await seeder.publish_nodes({pool: workloads.mixed_nodes(NODES, pool) for pool in POOLS})
        began = time.perf_counter()
        await until(placed, PATIENCE_SECONDS)
        return time.perf_counter() - began


async def two_pools(stage, results):
    one = results.figure("Two pools, one scheduler, seconds", await seconds_with(stage, 1))
    two = results.figure("Two pools, two schedulers, seconds", await seconds_with(stage, 2))
    results.ratio("pools", one / two)
