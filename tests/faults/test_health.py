"""What real processes say while they wait, and how they stop."""

import asyncio
import signal

import pytest

from tests.faults.crew import Crew
from tests.faults.outages import insist
from tests.faults.proxy import proxying
from tests.rig.installation import SERVICES, role
from tests.rig.waiting import until

AWAITED = {
    "intake": {"postgres", "kafka"},
    "scheduler": {"postgres", "kafka", "redis"},
    "binder": {"postgres", "kafka", "kubernetes"},
    "observer": {"postgres", "kafka", "redis", "kubernetes"},
}


@pytest.fixture
def crew(phalanx):
    with Crew(phalanx) as workers:
        yield workers


async def waiting_for(worker):
    _, body = await worker.health() or (None, {"waitingFor": {}})
    return body["waitingFor"].get(worker.service, {})


async def test_each_service_names_the_servers_that_it_waits_for_and_goes_on_when_they_return(phalanx, crew):
    sandbox, servers = phalanx.sandbox, ("postgres", "kafka", "redis", "apiserver")
    await phalanx.cluster.add_node("n", cpu=8)
    workers = await crew.start(*SERVICES)

    async def names_its_servers(worker):
        return (await waiting_for(worker)).keys() >= AWAITED[worker.service]

    async def is_at_the_start():
        return "postgres" in (await waiting_for(late)).get("start", "")

    try:
        for server in servers:
            await asyncio.to_thread(sandbox.kill_server, server)
        late = crew.add("intake")
        for worker in workers:
            await until(lambda worker=worker: names_its_servers(worker))
            (alive, _), (ready, body) = await worker.health("/healthz"), await worker.health("/readyz")
            assert (alive, ready, body["ready"]) == (200, 503, False)
        await until(is_at_the_start)
    finally:
        await asyncio.gather(*(asyncio.to_thread(sandbox.start_server, server) for server in servers))

    for worker in (*workers, late):
        await worker.ready()
    await insist(phalanx.submit, "job", role(replicas=2, command="sleep 0"))
    await insist(phalanx.job, "job", state="succeeded")
    assert crew.violations() == []


async def test_sigterm_lets_a_binder_finish_its_calls_and_record_them(phalanx, crew):
    phalanx.configure(kubernetes={"requestTimeoutSeconds": 2})
    await phalanx.cluster.add_node("n", cpu=8)
    await phalanx.start("intake", "scheduler", "observer")
    async with proxying(phalanx) as proxy:
        (binder,) = await crew.start("binder")
        proxy.write_faults = ["time-out"]
        await phalanx.submit("job", role(replicas=3))
        await phalanx.pods("job", 2)

        await binder.end(signal.SIGTERM)

    assert (binder.exit_code, binder.logged("cut off")) == (0, [])
    assert len(await phalanx.sql("SELECT FROM pods WHERE reason = 'ApiError'")) == 1
    assert await phalanx.sql("SELECT FROM workers WHERE service = 'binder'") == []


async def test_a_service_that_exits_by_itself_is_a_violation(phalanx, crew):
    phalanx.config.write_text("kafka: 3")
    worker = crew.add("intake")

    await until(lambda: worker.exit_code is not None)

    assert crew.violations()[0].startswith("exited by itself: intake-0.log with 2")
