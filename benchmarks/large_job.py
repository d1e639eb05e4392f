"""The row `large`: one pod of a job ends and its next one is placed, in a small job and in a large one."""

import asyncio
from statistics import median

from benchmarks import workloads
from benchmarks.deep_queue import next_placement, run_on
from benchmarks.seeding import seeded
from phalanx.model.jobs.gangs import Gang, Job, Role
from phalanx.model.jobs.slots import Slots

TURNS, PODS_PER_NODE = 10, 100


async def _turn_seconds(stage, done, running):
    nodes = [workloads.node(f"n-{n}", PODS_PER_NODE, 512) for n in range(running // PODS_PER_NODE)]
    gang = Gang((Role("w", done + running + 2 * TURNS, workloads.shape(1, 1)),), 1)

    def run(job, at):
        job.done, job.succeeded = Slots(("w", index) for index in range(done)), done
        run_on(job, [node.name for node in nodes for _ in range(PODS_PER_NODE)], at, done)

    async with seeded(stage) as seeder:
        await seeder.add_jobs([Job(0, "ml", "job", "default", 0, 0, gang)], "default", run)
        await seeder.publish_nodes({"default": nodes})
        seeder.phalanx.spawn("scheduler")
        turns = []
        for _ in range(1 + TURNS):
            last = await seeder.last_pod_id()
            began = await seeder.finish(pods=1)
            turns.append(await next_placement(seeder, last) - began)
            await asyncio.sleep(0.05)
    return median(turns[1:])


async def one_change(stage, results):
    small = await _turn_seconds(stage, 0, 100)
    results.figure("A pod's end to the next placement, in a job of 100, ms", 1000 * small)
    results.ratio("large/done", await _turn_seconds(stage, 100_000, 100) / small)
    results.ratio("large/running", await _turn_seconds(stage, 0, 20_000) / small)
