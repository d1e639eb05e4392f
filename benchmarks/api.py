"""The row `api`: what the API adds to a submit, and a crowd that submits and follows jobs through it."""

import asyncio
import contextlib
import json
import time
from statistics import median

import psutil
from aiokafka import AIOKafkaConsumer

from benchmarks import workloads
from benchmarks.live import produce, warmed_up
from benchmarks.stage import NAMESPACE, PATIENCE_SECONDS, in_parallel
from phalanx.adapters.reaching import asking, open_views
from phalanx.config.logins import Login
from tests.rig.people import grant, person, served_port

CLIENTS = 1000
SUBMITS_ALONE = 100


def _job(name):
    return workloads.submit(name, NAMESPACE, {"cpu": "1"}, 1)


async def through_the_api(stage, results):
    """Each client is a person with a token and a connection of their own, whom the API has never seen."""
    people = []

    async def enrol(_):
        people.append(await person(stage.cluster, NAMESPACE))

    await grant(stage.cluster, "user", NAMESPACE, f"system:serviceaccounts:{NAMESPACE}", "Group")
    await in_parallel(enrol, range(CLIENTS))
    async with stage.installation() as phalanx, contextlib.AsyncExitStack() as following:
        api = phalanx.spawn("api")
        await warmed_up(stage, phalanx)
        url = f"http://127.0.0.1:{await served_port(phalanx, api.log, 'the API')}"
        logins = [Login(url, token=each.token) for each in people]
        ours, direct = await _one_at_a_time(phalanx, logins.pop(), "idle")
        logins.append(Login(url, token=(await person(stage.cluster, NAMESPACE)).token))
        by_kafka = await _crowd_by_kafka(phalanx)
        await stage.quiet()
        by_api = await _crowd(phalanx, logins, following)
        await stage.quiet()
        crowded, _ = await _one_at_a_time(phalanx, logins[0], "crowded")
        results.figure(
            "The API's memory with 1,000 streams, MiB", psutil.Process(api.pid).memory_info().rss / 2**20
        )
    await stage.clear()
    results.figure("A submit through the API, median ms", ours)
    results.figure("The same while 1,000 clients follow jobs, median ms", crowded)
    results.ratio("api/submit", ours / results.figure("A submit straight to Kafka, median ms", direct))
    results.figure("1,000 clients submit and see their jobs placed, s", by_api)
    results.ratio(
        "api/crowd", by_api / results.figure("The same by one producer and one consumer, s", by_kafka)
    )


async def _one_at_a_time(phalanx, login, prefix):
    """Milliseconds until the answer is there, as the client and the command line wait for it, either way."""
    async with contextlib.AsyncExitStack() as stack:
        ways = []
        for each in (login, None):
            views = await stack.enter_async_context(open_views(phalanx.settings, each))
            ways.append((await stack.enter_async_context(asking(phalanx.settings, views, None)), []))
        for number in range(SUBMITS_ALONE):
            for side, (asker, times) in enumerate(ways):
                await asyncio.sleep(0.05)
                job = _job(f"{prefix}-{side}-{number}")
                began = time.perf_counter()
                (answer,) = await asker.ask([{"submit": job["submit"] | {"hold": True}}])
                times.append(time.perf_counter() - began)
                assert answer["type"] == "accepted", answer
    return [1000 * median(times) for _, times in ways]


async def _crowd(phalanx, logins, following):
    """The streams stay open in `following`."""

    async def client(number, views):
        (answer,) = await views.ask([_job(f"api-{number}")])
        events = await following.enter_async_context(
            contextlib.aclosing(views.follow_events(answer["job_id"]))
        )
        while (await anext(events))["type"] != "starting":
            continue

    clients = [await following.enter_async_context(open_views(phalanx.settings, each)) for each in logins]
    began = time.perf_counter()
    async with asyncio.timeout(PATIENCE_SECONDS):
        await asyncio.gather(*map(client, range(CLIENTS), clients))
    return time.perf_counter() - began


async def _crowd_by_kafka(phalanx):
    send = await produce(phalanx, [_job(f"kafka-{number}") for number in range(CLIENTS)])
    async with AIOKafkaConsumer(
        f"{phalanx.prefix}.events", bootstrap_servers=phalanx.sandbox.kafka
    ) as consumer:
        await consumer.seek_to_end()
        began, placed = time.perf_counter(), set()
        await send()
        async with asyncio.timeout(PATIENCE_SECONDS):
            while len(placed) < CLIENTS:
                if (event := json.loads((await consumer.getone()).value))["type"] == "starting":
                    placed.add(event["name"])
        return time.perf_counter() - began
