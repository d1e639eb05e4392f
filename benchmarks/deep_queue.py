"""A real scheduler process with 5,000 full nodes, 100,000 running pods, and a queue of two depths.

Every job is a gang of 8 pods of 3 cores, so the end of one lets exactly one start. They come in 300 sizes
of memory and three time limits, from 100 queues.
"""

import asyncio
import contextlib
import random
import time
from pathlib import Path
from statistics import median

from benchmarks import workloads
from benchmarks.seeding import seeded
from benchmarks.stage import PATIENCE_SECONDS
from phalanx.adapters.postgres import tables
from phalanx.model.jobs.gangs import Gang, Job, Role
from phalanx.model.life import members
from phalanx.model.life.records import PodState
from phalanx.model.life.sightings import Phase, Sighting
from phalanx.model.scheduling.plans import Placement
from tests.rig.waiting import until

NODES, QUEUES, SHAPES, RUNNING_JOBS = 5000, 100, 300, 12_500
SHALLOW, DEEP = 10_000, 1_000_000
TURNS = 25
GANGS = [Gang((Role("w", 8, workloads.shape(3, 1 + n / 32)),), 8) for n in range(SHAPES)]


def jobs(count, prefix, rng):
    limits = [7200, 28800, 86400]
    return [
        Job(0, "ml", f"{prefix}-{n}", f"team-{n % QUEUES}", 0, 0, rng.choice(GANGS), rng.choice(limits))
        for n in range(count)
    ]


async def fill(seeder, waiting):
    rng, phalanx = random.Random(1), seeder.phalanx
    nodes = [workloads.node(f"n-{n}", 60, 512) for n in range(NODES)]
    free = (node.name for node in nodes for _ in range(20))

    def run(job, at):
        placements = [Placement("w", index, next(free)) for index in range(8)]
        members.place(job, placements, PodState.PLACED, at, {each.node: "" for each in placements})
        for pod in job.pods:
            members.observe(job, pod, Sighting(f"{job.id}-{pod.index}", pod.node, Phase.RUNNING), at)

    await seeder.add_jobs(jobs(RUNNING_JOBS, "running", rng), "default", run)
    await seeder.add_jobs(jobs(SHALLOW, "waiting", rng), "default")
    if waiting > SHALLOW:
        await _multiply(phalanx, waiting // SHALLOW - 1)
    await phalanx.sql("VACUUM ANALYZE {store}.jobs, {store}.waits, {store}.pods, {store}.gangs")
    await seeder.publish_nodes({"default": nodes})


async def _multiply(phalanx, copies):
    """Copies of the waiting jobs, each under a new name and with a gang drawn anew."""
    changed = {
        "name": "name || '-' || copy",
        "submitted_at": "submitted_at + copy * interval '1 ms'",
        "gang_id": f"(SELECT array_agg(id) FROM {{store}}.gangs)[1 + abs(hashtext(name || copy)) % {SHAPES}]",
    }
    columns = [column.name for column in tables.jobs.c if column.name != "id"]
    await phalanx.sql(
        f"""WITH added AS (
                INSERT INTO {{store}}.jobs ({", ".join(columns)})
                SELECT {", ".join(changed.get(name, name) for name in columns)}
                FROM generate_series(1, {copies}) AS copy, {{store}}.jobs WHERE state = 'pending'
                RETURNING id, queue)
            INSERT INTO {{store}}.waits (job_id, queue) SELECT * FROM added"""
    )


@contextlib.asynccontextmanager
async def prepared(stage):
    queues = [{"name": f"team-{n}"} for n in range(QUEUES)]
    async with seeded(stage, queues=queues) as shallow, seeded(stage, queues=queues) as deep:
        await fill(shallow, SHALLOW)
        await fill(deep, DEEP)
        await deep.phalanx.sql("CHECKPOINT")
        await stage.quiet()
        yield {SHALLOW: shallow, DEEP: deep}


async def finish_one(seeder):
    statement = "SELECT job_id FROM {store}.pods WHERE state = 'running' ORDER BY id LIMIT 1"
    (oldest,) = await seeder.phalanx.sql(statement)
    began = time.perf_counter()
    async with seeder.store.editing() as edit:
        (job,) = await edit.lock([oldest["job_id"]])
        for pod in job.pods:
            members.observe(job, pod, Sighting(pod.uid, pod.node, Phase.SUCCEEDED), edit.at)
    await seeder.relay.flush()
    return began


async def next_placement(seeder, after):
    async with asyncio.timeout(PATIENCE_SECONDS):
        while await seeder.last_pod_id() == after:
            await asyncio.sleep(0.002)
    return time.perf_counter()


async def _timed(query, count=200):
    seconds = []
    for n in range(count):
        began = time.perf_counter()
        assert await query(n)
        seconds.append(time.perf_counter() - began)
    return median(seconds)


async def _one_state(seeder, depth, results):
    phalanx, found = seeder.phalanx, {}
    last = await seeder.last_pod_id()
    await finish_one(seeder)
    began = time.perf_counter()
    process = phalanx.spawn("scheduler")
    found["restart"] = await next_placement(seeder, last) - began
    await until(
        lambda: phalanx.sql("SELECT FROM pending_jobs WHERE queue = 'team-99' AND position = 50"),
        PATIENCE_SECONDS,
    )
    turns = []
    for _ in range(TURNS):
        await asyncio.sleep(0.2)
        last = await seeder.last_pod_id()
        began = await finish_one(seeder)
        turns.append(await next_placement(seeder, last) - began)
    by_name = "SELECT * FROM jobs WHERE name = $1"
    first_page = "SELECT * FROM pending_jobs WHERE queue = $1 ORDER BY position LIMIT 50"
    found["turn"] = median(turns)
    found["views/name"] = await _timed(lambda n: phalanx.sql(by_name, f"waiting-{37 * n}"))
    found["views/page"] = await _timed(lambda n: phalanx.sql(first_page, f"team-{n % QUEUES}"))
    peak = next(
        line for line in Path(f"/proc/{process.pid}/status").read_text().splitlines() if "VmHWM" in line
    )
    found["memory"] = int(peak.split()[1]) / 2**20
    process.terminate()
    await asyncio.to_thread(process.wait)
    for name, value in (
        ("Restart to first placement, seconds", found["restart"]),
        ("Finish to start, median ms", 1000 * found["turn"]),
        ("Finish to start, slowest ms", 1000 * max(turns)),
        ("One job by name, ms", 1000 * found["views/name"]),
        ("First page, ms", 1000 * found["views/page"]),
    ):
        results.figure(f"{name}, {depth:,} waiting", value)
    return found


async def measure(states, results, rows):
    shallow, deep = [await _one_state(states[depth], depth, results) for depth in (SHALLOW, DEEP)]
    for key in ("turn", "views/name", "views/page"):
        if key.partition("/")[0] in rows:
            results.ratio(key, deep[key] / shallow[key])
    if "memory" in rows:
        results.ratio("memory", deep["memory"])
    if "restart" in rows:
        results.ratio("restart", deep["restart"] / (10_000 / results.bare))
