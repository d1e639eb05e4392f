"""The rows that go through Kafka and the API server, with each service as a process of its own."""

import contextlib
import json
import time
from statistics import median, quantiles

from aiokafka import AIOKafkaProducer

from benchmarks import workloads
from benchmarks.stage import GANG, NAMESPACE, PATIENCE_SECONDS, PODS_PATH, in_parallel, stopwatch
from tests.rig.installation import SERVICES
from tests.rig.waiting import until

GANGS_ALONE, NATIVE_GANGS_ALONE = 100, 30
INTAKE_JOBS = 30_000
GROUP_LABEL = "scheduling.x-k8s.io/pod-group"


async def produce(phalanx, commands):
    """Encoded beforehand, so that the clock sees only Kafka and Phalanx. Returns a function that sends."""
    messages = [
        (f"{NAMESPACE}/{each['submit']['name']}".encode(), json.dumps(each).encode()) for each in commands
    ]
    producer = AIOKafkaProducer(bootstrap_servers=phalanx.sandbox.kafka, acks="all", linger_ms=5)
    await producer.start()

    async def send():
        for key, value in messages:
            await producer.send(f"{phalanx.prefix}.jobs", value, key)
        await producer.stop()

    return send


async def warmed_up(stage, phalanx, services=SERVICES):
    """Starts them, and returns their processes once they have dealt with a first job."""
    processes = [phalanx.spawn(name) for name in services]
    await phalanx.send(workloads.submit("first", "default", {"cpu": "1"}, 1))
    await phalanx.job("first")
    if "binder" in services:
        await phalanx.until(lambda: phalanx.sql("SELECT FROM {store}.pods WHERE uid IS NOT NULL"))
        await phalanx.command("cancel", "first", namespace="default")
        await stage.client.request("DELETE", "/api/v1/namespaces/default/pods", {"gracePeriodSeconds": 0})
    await stage.quiet()
    return processes


def _add_group(stage, name):
    kind = {"apiVersion": "scheduling.x-k8s.io/v1alpha1", "kind": "PodGroup", "spec": {"minMember": GANG}}
    path = f"/apis/{kind['apiVersion']}/namespaces/{NAMESPACE}/podgroups"
    return stage.client.request("POST", path, kind | {"metadata": {"name": name}})


async def kafka_to_pods(stage, results):
    async with stage.installation() as phalanx:
        await warmed_up(stage, phalanx)
        jobs = [workloads.submit(f"gang-{n}", NAMESPACE, wanted) for n, wanted in enumerate(stage.gangs)]
        ours = await stage.rate_of(await produce(phalanx, jobs))
    await stage.clear()
    with stage.kube_scheduler():
        await stage.create([workloads.pod("first", {"cpu": "1"})])
        await until(lambda: _is_bound(stage, "first"))
        await stage.clear()
        pods = stage.pods(lambda n: {})
        theirs = await stage.rate_of(lambda: stage.create(pods))
    await stage.clear()
    results.figure("Kafka to pods on nodes, pods per second", ours)
    results.figure("kube-scheduler, pods created and bound per second", theirs)
    results.ratio("kafka/kube", ours / theirs)
    results.ratio("kafka/bare", ours / results.bare)


async def native_pods(stage, results):
    """Both sides are timed from the launch of their processes, since the pods must wait before that."""
    await in_parallel(lambda n: _add_group(stage, f"gang-{n}"), range(len(stage.gangs)))
    await stage.create(
        stage.pods(lambda n: {"schedulerName": "phalanx"}, lambda n: {GROUP_LABEL: f"gang-{n}"})
    )
    async with stage.installation() as phalanx:
        await stage.quiet()

        async def launch_ours():
            for name in ("observer", "scheduler", "binder"):
                phalanx.spawn(name)

        ours = await stage.rate_of(launch_ours)
    await stage.clear()
    await stage.create(stage.pods(lambda n: {}))
    await stage.quiet()
    with contextlib.ExitStack() as stack:

        async def launch_theirs():
            stack.enter_context(stage.kube_scheduler())

        theirs = await stage.rate_of(launch_theirs)
    await stage.clear()
    results.figure("Native pods bound per second", ours)
    results.figure("kube-scheduler, waiting pods bound per second", theirs)
    results.ratio("native", ours / theirs)


async def one_gang(stage, results):
    """Each gang has a template that is new to the binder. A watch sees the last pod on both sides."""
    ours, native, bare = [], [], []
    async with stopwatch(stage, GANG) as timed:
        async with stage.installation() as phalanx:
            await warmed_up(stage, phalanx)
            for n in range(GANGS_ALONE):
                job = workloads.submit(f"gang-{n}", NAMESPACE, stage.gangs[n] | {"memory": f"{1000 + n}Mi"})
                ours.append(await timed(phalanx.send(job, key=f"gang-{n}")))
            for n in range(NATIVE_GANGS_ALONE):
                await _add_group(stage, name := f"group-{n}")
                terms = stage.gangs[n], {GROUP_LABEL: name}
                pods = [workloads.pod(f"{name}-{i}", *terms, schedulerName="phalanx") for i in range(GANG)]
                native.append(await timed(stage.create(pods)))
        # Bare runs with no service up, since an observer would watch its pods at its expense.
        for n in range(GANGS_ALONE):
            pods = [workloads.pod(f"bare-{n}-{i}", stage.gangs[n], nodeName=f"n-{n}") for i in range(GANG)]
            bare.append(await timed(stage.create(pods)))
    await stage.clear()
    results.figure("One native gang, median ms", 1000 * median(native))
    results.ratio("latency/native", median(native) / median(bare))
    for name, key, pick in (("median", "latency", median), ("p99", "latency/p99", _p99)):
        mine = results.figure(f"One gang, {name} ms", 1000 * pick(ours))
        results.ratio(key, mine / results.figure(f"Bare, 8 pods, {name} ms", 1000 * pick(bare)))


async def intake(stage, results):
    """One intake works off a topic that is full already, and publishes the jobs' events as it goes."""
    shapes = workloads.gang_requests(INTAKE_JOBS)
    async with stage.installation() as phalanx:
        jobs = [workloads.submit(f"job-{n}", NAMESPACE, wanted, 1 + n % 8) for n, wanted in enumerate(shapes)]
        await (await produce(phalanx, jobs))()
        await stage.quiet()
        process = phalanx.spawn("intake")
        await until(lambda: "joining the consumer group" in process.log.read_text())
        began = time.perf_counter()

        async def stored():
            (read,) = await phalanx.sql("SELECT sum(next_offset) AS count FROM {store}.bookmarks")
            return read["count"] == INTAKE_JOBS and not await phalanx.sql(
                "SELECT FROM {store}.outbox LIMIT 1"
            )

        await until(stored, PATIENCE_SECONDS)
        rate = INTAKE_JOBS / (time.perf_counter() - began)
        assert await phalanx.sql("SELECT count(*) FROM jobs") == [{"count": INTAKE_JOBS}]
    results.ratio("intake", results.figure("Intake, jobs per second", rate) / results.bare)


async def _is_bound(stage, name):
    return (await stage.client.find(f"{PODS_PATH}/{name}"))["spec"].get("nodeName")


def _p99(values):
    return quantiles(values, n=100, method="inclusive")[-1]
