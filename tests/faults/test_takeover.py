"""Sessions last ten minutes here, so whatever moves a duty, it is not Kafka's time-out."""

import signal
from urllib.parse import urlsplit

import pytest

from phalanx.adapters.postgres.presence import mark_of
from tests.faults.crew import Crew
from tests.rig.installation import role
from tests.rig.servers import own_servers

PRESENT = "SELECT pid, query_start FROM pg_stat_activity WHERE application_name LIKE $1 || ' phalanx%'"


@pytest.fixture
async def pair(phalanx):
    """Starts an active worker and its standby, beside one of each other service."""
    phalanx.configure(kafka={"sessionTimeoutSeconds": 600})
    await phalanx.cluster.add_node("n", cpu=8)
    with Crew(phalanx) as crew:

        async def start(service):
            await phalanx.start(*{"intake", "scheduler", "binder", "observer"} - {service}, ready=False)
            workers = await crew.start(service, service)
            await looks(phalanx, service, 3)
            return sorted(
                workers, key=lambda each: len(each.logged("handing over")) - len(each.logged("taking over"))
            )

        yield start


async def sessions(phalanx, service):
    topic = {"scheduler": "accepted"}.get(service, service)
    return await phalanx.sql(PRESENT, mark_of(f"{service} of {phalanx.prefix}.{topic}").strip())


async def looks(phalanx, service, count):
    """Waits until both workers are present, and have looked for each other so many times in all."""
    seen = set()

    async def have_looked():
        if len(rows := await sessions(phalanx, service)) == 2:
            seen.add(max(row["query_start"] for row in rows))
        return len(seen) > count

    await phalanx.until(have_looked)


@pytest.mark.parametrize("service", ["scheduler", "observer"])
async def test_a_standby_takes_over_from_a_killed_worker_at_once(phalanx, pair, service):
    active, standby = await pair(service)

    await active.end(signal.SIGKILL)
    await phalanx.submit("job", role(command="sleep 0"))

    await phalanx.job("job", state="succeeded")
    assert len(standby.logged("expelled")) == 1


async def test_a_pooler_hides_no_death(phalanx, pair):
    real = urlsplit(phalanx.sandbox.postgres)
    with own_servers() as servers:
        pooler = await servers.pgbouncer(
            f"host=127.0.0.1 port={real.port} user={real.username} password={real.password}"
        )
        phalanx.configure(postgres={"url": f"postgresql://{real.username}@{pooler.address}/postgres"})
        active, standby = await pair("scheduler")

        await active.end(signal.SIGKILL)
        await phalanx.submit("job", role(command="sleep 0"))

        await phalanx.job("job", state="succeeded")
        assert len(standby.logged("expelled")) == 1
        await phalanx.stop()


async def test_a_worker_that_stalls_or_loses_its_connection_keeps_its_duty(phalanx, pair):
    active, standby = await pair("scheduler")

    for row in await sessions(phalanx, "scheduler"):
        await phalanx.sql("SELECT pg_terminate_backend($1, 5000)", row["pid"])
    await looks(phalanx, "scheduler", 5)
    active.signal(signal.SIGSTOP)
    await looks(phalanx, "scheduler", 25)
    active.signal(signal.SIGCONT)
    await phalanx.submit("job", role(command="sleep 0"))

    await phalanx.job("job", state="succeeded")
    assert standby.logged("expelled") == []
