"""Everything works through PgBouncer in transaction mode, and leaves nothing in a session."""

import asyncio
from urllib.parse import urlsplit

import asyncpg
import pytest

from phalanx.adapters.postgres.database import Database
from phalanx.adapters.postgres.epochs import require_epoch, take_over
from phalanx.adapters.postgres.migrating import upgrade
from phalanx.adapters.postgres.views_connection import TooSlow, reading
from phalanx.model.errors import Unavailable
from tests.rig.installation import role

LEFT_BEHIND = """SELECT name FROM pg_settings WHERE source = 'session'
                 UNION SELECT name FROM pg_prepared_statements"""
KEPT_BY_THE_POOLER = {"application_name", "client_encoding"}


@pytest.fixture
async def url(phalanx, servers):
    """Its sessions take turns, so that a transaction seldom gets that of the one before."""
    real = urlsplit(phalanx.sandbox.postgres)
    target = f"host=127.0.0.1 port={real.port} user={real.username} password={real.password}"
    pooler = await servers.pgbouncer(target, default_pool_size=8)
    url = f"postgresql://{real.username}@{pooler.address}/postgres"
    phalanx.configure(postgres={"url": url})
    return url


async def test_a_database_is_migrated_and_jobs_run_and_are_read(phalanx, url):
    await phalanx.sql(f"DROP SCHEMA {phalanx.prefix}, {{store}} CASCADE")
    await upgrade(phalanx.settings.postgres)
    await phalanx.cluster.add_node("n", cpu=4)
    await phalanx.start("intake", "binder", "observer")
    await phalanx.submit("loaded", role(replicas=2, command="sleep 0"))
    await phalanx.job("loaded", state="pending")
    await phalanx.start("scheduler")
    await phalanx.submit("heard-of", role(replicas=2, command="sleep 0"), labels={"a": "b"})
    await phalanx.rows("jobs", 2, state="succeeded")
    assert "succeeded" in {event["type"] for event in await phalanx.published()}
    await phalanx.stop()

    async with reading(phalanx.settings.postgres) as reader:
        for _ in range(3):
            assert await reader.rows("SELECT labels FROM jobs WHERE name = $1", "heard-of") == [
                {"labels": {"a": "b"}}
            ]
        with pytest.raises(Unavailable, match="read-only"):
            await reader.rows("CREATE TABLE mine ()")
    async with reading(phalanx.settings.postgres, timeout_seconds=0.5) as reader:
        with pytest.raises(TooSlow):
            await reader.rows("SELECT pg_sleep(60)")
    stranger = await asyncpg.connect(url, statement_cache_size=0)
    assert {row["name"] for _ in range(8) for row in await stranger.fetch(LEFT_BEHIND)} <= KEPT_BY_THE_POOLER
    await stranger.close()


async def test_a_takeover_ends_the_transaction_in_its_way(phalanx, url):
    old, new = Database(phalanx.settings.postgres), Database(phalanx.settings.postgres)
    try:
        epoch = await take_over(old, "pool/a")
        with pytest.raises(Unavailable):
            async with old.transaction() as transaction:
                await require_epoch(transaction, epoch)
                assert await transaction.value("SHOW idle_in_transaction_session_timeout") == "10s"
                await transaction.run("SET LOCAL idle_in_transaction_session_timeout = 0")
                successor = await asyncio.wait_for(take_over(new, "pool/a"), 30)
        assert successor.number == epoch.number + 1
    finally:
        await old.close()
        await new.close()
