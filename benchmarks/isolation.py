"""The rows in which one user does something costly: what it costs, and how long the others wait."""

import asyncio
import contextlib
import time
from dataclasses import replace
from statistics import median

import psutil
from aiokafka import AIOKafkaProducer

from benchmarks import workloads
from benchmarks.live import produce, warmed_up
from benchmarks.seeding import seeded
from benchmarks.stage import NAMESPACE, PATIENCE_SECONDS, in_parallel, peak_mib, stopwatch
from phalanx.adapters.postgres.registry import write_cluster_queues
from phalanx.adapters.queue_directory import QueueDirectory
from phalanx.adapters.reaching import asking, open_views
from phalanx.config.logins import Login
from phalanx.model.scheduling.queues import Queue
from tests.rig.people import person, served_port

SMALL_JOBS, FLOOD, QUEUES, CHAIN = 15, 50_000, 1000, 2000


def _one_pod(name, **fields):
    return {"submit": workloads.submit(name, NAMESPACE, {"cpu": "1"}, 1)["submit"] | fields}


async def hopeless_gang(stage, results):
    """Its pods spread over 201 hosts, of which one holds three, so that at most 803 of them fit."""
    names, where = [f"few-{n}" for n in range(201)], {"few": "yes"}
    roles = workloads.spread_roles(500, ["10m", "20m"], nodeSelector=where)
    await in_parallel(
        lambda name: stage.cluster.add_node(name, cpu=64, labels=where, pods=3 if name == "few-0" else 110),
        names,
    )
    async with stage.installation(queues=[{"name": "large"}]) as phalanx, stopwatch(stage, 1) as timed:
        await warmed_up(stage, phalanx)
        idle = median([await timed(phalanx.send(_one_pod(f"idle-{n}"))) for n in range(SMALL_JOBS)])
        await phalanx.submit("gang", *roles, queue="large")
        await phalanx.job("gang")
        beside = [await timed(phalanx.send(_one_pod(f"beside-{n}"))) for n in range(SMALL_JOBS)]
        await phalanx.job("gang", state="pending")
    await in_parallel(lambda name: stage.client.request("DELETE", f"/api/v1/nodes/{name}"), names)
    await stage.clear()
    results.figure("A small job on an idle pool, median ms", 1000 * idle)
    results.figure("The same beside a gang that cannot fit, slowest ms", 1000 * max(beside))
    results.ratio("hopeless", median(beside) / idle)


async def tenants(stage, results):
    """Submits flood the open topic. Their cancel goes through the API, which the other tenant uses too."""
    flood = [_one_pod(f"flood-{n}", labels={"of": "flood"}) for n in range(FLOOD)]
    token = (await person(stage.cluster, NAMESPACE, "lead")).token
    async with stage.installation() as phalanx, contextlib.AsyncExitStack() as stack:
        own = f"{phalanx.prefix}.own"
        phalanx.configure(kafka={"intakeTopics": [{"name": own}]})
        api = phalanx.spawn("api")
        await warmed_up(stage, phalanx, ["intake"])
        login = Login(f"http://127.0.0.1:{await served_port(phalanx, api.log, 'the API')}", token=token)
        askers = []
        for way, topic in ((login, None), (None, own)):
            views = await stack.enter_async_context(open_views(phalanx.settings, way))
            askers.append(await stack.enter_async_context(asking(phalanx.settings, views, topic)))
        await _longest_wait(askers, asyncio.sleep(0))
        send = await produce(phalanx, flood)

        async def submit_all():
            await send()
            await phalanx.until(lambda: _has_read(phalanx, FLOOD), PATIENCE_SECONDS)

        results.ratio("tenants/submits", await _longest_wait(askers, submit_all()))
        sweep = askers[0].ask([{"cancel": {"namespace": NAMESPACE, "labels": {"of": "flood"}}}])
        results.ratio("tenants/cancel", await _longest_wait(askers, sweep))
        assert await phalanx.sql("SELECT count(*) FROM jobs WHERE state = 'cancelled'") == [{"count": FLOOD}]


async def _has_read(phalanx, count):
    statement = "SELECT sum(next_offset) AS count FROM {store}.bookmarks WHERE topic LIKE '%.jobs'"
    return (await phalanx.sql(statement))[0]["count"] >= count


async def _longest_wait(askers, work):
    working, waits = asyncio.ensure_future(work), []

    async def keep_asking(asker):
        while not (waits and working.done()):
            began = time.perf_counter()
            (answer,) = await asker.ask([_one_pod(f"other-{time.monotonic_ns()}")])
            assert answer["type"] == "accepted", answer
            waits.append(time.perf_counter() - began)
            await asyncio.sleep(0.2)

    await asyncio.gather(working, *map(keep_asking, askers))
    return max(waits)


async def cluster_queues(stage, results):
    """What each service does after an edit: it reads the queues, and builds their tree."""
    sound = [Queue("top"), *(Queue(f"q{n}", "top", min={"cpu": 1}) for n in range(QUEUES - 1))]
    async with seeded(stage) as seeder:
        database, seconds = seeder.store.database, {}
        directory = QueueDirectory(database, lambda: seeder.phalanx.settings)
        for weight in range(1, 21):
            for orphans in ((), (Queue("orphan", "missing"),)):
                async with database.transaction() as transaction:
                    edited = [replace(sound[0], weight=weight), *sound[1:], *orphans]
                    await write_cluster_queues(transaction, "default", edited)
                began = time.process_time()
                _, tree = await directory.current(max_age_seconds=0)
                seconds.setdefault(len(orphans), []).append(time.process_time() - began)
                assert len(tree.faults) == len(orphans)
    without, beside = map(median, seconds.values())
    results.figure("An edit among 1,000 Queues and one with no parent, CPU ms", 1000 * beside)
    results.ratio("queues", beside / without)


async def chain(stage, results):
    jobs = [_one_pod(f"j{n}", dependsOn=[f"j{n - 1}"][:n]) for n in range(CHAIN)]
    async with stage.installation() as phalanx:
        await warmed_up(stage, phalanx, ["intake"])
        await (await produce(phalanx, jobs))()
        await phalanx.until(lambda: _has_read(phalanx, CHAIN))
        await stage.quiet()
        before = psutil.cpu_times()
        await phalanx.command("cancel", "j0")
        await phalanx.job(f"j{CHAIN - 1}", state="failed")
        after = psutil.cpu_times()
    results.ratio("chain", after.user + after.system - before.user - before.system)


async def compressed(stage, results):
    async with stage.installation() as phalanx:
        (intake,) = await warmed_up(stage, phalanx, ["intake"])
        before = peak_mib(intake)
        options = {"bootstrap_servers": stage.sandbox.kafka, "max_request_size": 2**28}
        async with AIOKafkaProducer(compression_type="gzip", **options) as producer:
            for _ in range(5):
                await producer.send_and_wait(f"{phalanx.prefix}.jobs", b" " * 100 * 2**20)
        await phalanx.rows("rejections", 5)
        results.ratio("compressed", peak_mib(intake) - before)
