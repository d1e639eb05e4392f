"""A real scheduler process with 5,000 full nodes, 100,000 running pods, and a queue of three depths.

Every job is a gang of 8 pods of 3 cores, so the end of one lets exactly one start. They come in 300 sizes
of memory and three time limits, from 100 queues.
"""

import asyncio
import contextlib
import random
import time
from itertools import islice
from statistics import median

from benchmarks import first_release, workloads
from benchmarks.seeding import seeded
from benchmarks.stage import PATIENCE_SECONDS, peak_mib
from phalanx.adapters.postgres import tables
from phalanx.model.jobs.arrays import Tasks
from phalanx.model.jobs.gangs import Gang, Job, Role
from phalanx.model.jobs.indexes import parse_indexes
from phalanx.model.life import members
from phalanx.model.life.records import PodState
from phalanx.model.life.sightings import Phase, Sighting
from phalanx.model.scheduling.plans import Placement
from tests.rig.waiting import until

NODES, QUEUES, SHAPES, RUNNING_JOBS = 5000, 100, 300, 12_500
SHALLOW, DEEP, IN_ARRAYS, ARRAYS = 10_000, 1_000_000, 10_000_000, 1000
TURNS = 25
GANGS = [Gang((Role("w", 8, workloads.shape(3, 1 + n / 32)),), 8) for n in range(SHAPES)]
_FIGURES = {
    "restart": "Restart to first placement, seconds",
    "turn": "Finish to start, median ms",
    "stall": "Finish to start, slowest ms",
    "name": "One job by name, ms",
    "page": "First page, ms",
}


def jobs(count, prefix, rng):
    limits = [7200, 28800, 86400]
    return [
        Job(0, "ml", f"{prefix}-{n}", f"team-{n % QUEUES}", 0, 0, rng.choice(GANGS), rng.choice(limits))
        for n in range(count)
    ]


def run_on(job, nodes, at, first_index=0):
    placements = [Placement("w", index, node) for index, node in enumerate(nodes, first_index)]
    members.place(job, placements, PodState.PLACED, at, dict.fromkeys(nodes, ""))
    for pod in job.pods:
        members.observe(job, pod, Sighting(f"{job.id}-{pod.index}", pod.node, Phase.RUNNING), at)


def _make_an_array(job, _):
    every = parse_indexes(text := f"0-{IN_ARRAYS // ARRAYS - 1}", "indexes")
    job.tasks = Tasks(text, every, every)


async def fill(seeder, waiting):
    rng, phalanx = random.Random(1), seeder.phalanx
    nodes = [workloads.node(f"n-{n}", 60, 512) for n in range(NODES)]
    free = (node.name for node in nodes for _ in range(20))
    running = jobs(RUNNING_JOBS, "running", rng)
    await seeder.add_jobs(running, "default", lambda job, at: run_on(job, list(islice(free, 8)), at))
    if waiting == IN_ARRAYS:
        await seeder.add_jobs(jobs(ARRAYS, "waiting", rng), "default", _make_an_array)
    else:
        await seeder.add_jobs(jobs(SHALLOW, "waiting", rng), "default")
    if waiting == DEEP:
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
async def prepared(stage, rows):
    queues, states = [{"name": f"team-{n}"} for n in range(QUEUES)], {}
    async with contextlib.AsyncExitStack() as stack:
        for depth in [SHALLOW, *[DEEP] * (rows != ["arrays"]), *[IN_ARRAYS] * ("arrays" in rows)]:
            states[depth] = seeder = await stack.enter_async_context(seeded(stage, queues=queues))
            await fill(seeder, depth)
        await seeder.phalanx.sql("CHECKPOINT")
        await stage.quiet()
        yield states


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
    phalanx, found, turns = seeder.phalanx, {}, []
    last = await seeder.last_pod_id()
    await seeder.finish(pods=8)
    await phalanx.sql("DELETE FROM {store}.queue_resources")
    began = time.perf_counter()
    process = phalanx.spawn("scheduler")
    found["restart"] = await next_placement(seeder, last) - began
    # The turns go on until the first answers are out, so that they meet any stall.
    while len(turns) < TURNS or not await phalanx.sql("SELECT FROM {store}.queue_resources"):
        await asyncio.sleep(0.2)
        last = await seeder.last_pod_id()
        began = await seeder.finish(pods=8)
        turns.append(await next_placement(seeder, last) - began)
    found["turn"], found["stall"] = median(turns), max(turns)
    if depth != IN_ARRAYS:
        last_page = "SELECT FROM pending_jobs WHERE queue = 'team-99' AND position = 50"
        await until(lambda: phalanx.sql(last_page), PATIENCE_SECONDS)
        by_name = "SELECT * FROM jobs WHERE name = $1"
        first_page = "SELECT * FROM pending_jobs WHERE queue = $1 ORDER BY position LIMIT 50"
        found["name"] = await _timed(lambda n: phalanx.sql(by_name, f"waiting-{37 * n}"))
        found["page"] = await _timed(lambda n: phalanx.sql(first_page, f"team-{n % QUEUES}"))
    found["memory"] = peak_mib(process) / 1024
    process.terminate()
    await asyncio.to_thread(process.wait)
    for key, name in _FIGURES.items():
        if key in found:
            results.figure(f"{name}, {depth:,} waiting", found[key] * (1000 if name.endswith("ms") else 1))
    return found


async def measure(stage, states, results, rows):
    found = {depth: await _one_state(seeder, depth, results) for depth, seeder in states.items()}
    shallow = found[SHALLOW]
    if deep := found.get(DEEP):
        for key, name in (("turn", "turn"), ("views/name", "name"), ("views/page", "page")):
            results.ratio(key, deep[name] / shallow[name])
        results.ratio("memory", deep["memory"])
        results.ratio("stall", deep["stall"] / shallow["stall"])
    if arrays := found.get(IN_ARRAYS):
        results.ratio("arrays/turn", arrays["turn"] / shallow["turn"])
        results.ratio("arrays/memory", arrays["memory"])
    if "restart" in rows:
        before = results.figure("The first release's restart, seconds", first_release.restart_seconds(stage))
        results.ratio("restart", deep["restart"] / before)
