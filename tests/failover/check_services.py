"""Real processes go on by themselves after a failover, and say so meanwhile."""

import pytest

from phalanx.adapters.postgres.migrating import upgrade
from phalanx.adapters.postgres.views_connection import reading
from tests.faults.crew import Crew
from tests.faults.outages import insist
from tests.rig.installation import SERVICES, role
from tests.rig.waiting import until


@pytest.fixture
def crew(phalanx):
    with Crew(phalanx) as workers:
        yield workers


async def runs_a_job(phalanx, name):
    await phalanx.submit(name, role(replicas=2, command="sleep 0"))
    async with reading(phalanx.settings.postgres) as reader:
        statement = "SELECT true FROM jobs WHERE name = $1 AND state = 'succeeded'"
        await until(lambda: insist(reader.rows, statement, name))


async def all_wait_for(workers, server):
    async def waits(worker):
        code, body = await worker.health("/readyz")
        return code == 503 and server in body["waitingFor"][worker.service]

    for worker in workers:
        await until(lambda worker=worker: waits(worker), timeout=20)
        code, body = await worker.health("/healthz")
        assert (code, body["ready"]) == (200, False)


@pytest.mark.parametrize("pooled", [False, True])
@pytest.mark.parametrize("fault", ["demote", "freeze", "kill"])
async def test_postgres_fails_over(phalanx, servers, crew, fault, pooled):
    primary = await servers.postgres()
    standby = await servers.postgres(standby_of=primary)
    hosts = [primary, standby]
    if pooled:
        hosts = [await servers.pgbouncer(f"host=127.0.0.1 port={host.port} user=phalanx") for host in hosts]
    phalanx.configure(
        postgres={"url": f"postgresql://phalanx@{hosts[0].address},{hosts[1].address}/postgres"}
    )
    await upgrade(phalanx.settings.postgres)
    await phalanx.cluster.add_node("n", cpu=4)
    workers = await crew.start(*SERVICES)
    await runs_a_job(phalanx, "before")

    if fault == "demote":
        await primary.set("default_transaction_read_only", "on")
    else:
        getattr(primary, fault)()
    await all_wait_for(workers, "postgres")
    await standby.promote()

    for worker in workers:
        await worker.ready()
    await runs_a_job(phalanx, "after")
    assert crew.violations() == []


@pytest.mark.parametrize("name", ["redis-server", "valkey-server"])
@pytest.mark.parametrize("fault", ["freeze", "kill"])
async def test_sentinel_fails_over(phalanx, servers, crew, fault, name):
    master, replica = await servers.redis_pair(name=name)
    sentinel = await servers.sentinel(master, name=name)
    phalanx.configure(redis={"url": f"redis+sentinel://{sentinel.address}/main"})
    await phalanx.cluster.add_node("n", cpu=4)
    await crew.start(*SERVICES)
    await runs_a_job(phalanx, "before")

    getattr(master, fault)()
    await phalanx.cluster.add_node("large", cpu=64)
    await phalanx.submit("after", role(cpu=64, command="sleep 0"))

    await phalanx.job("after", state="succeeded")
    assert await replica.info("role") == "master"
    assert crew.violations() == []
