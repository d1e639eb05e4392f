"""Single recoveries, staged so that they happen every time."""

import asyncio
import contextlib
import subprocess

import pytest

from phalanx.adapters.kafka.connection import close_quietly
from phalanx.adapters.kafka.producing import Producer
from phalanx.config.settings import KafkaSettings
from phalanx.model.errors import Unavailable
from phalanx.sandbox.downloads import program
from tests.rig.installation import role
from tests.rig.witness import witnessing


async def test_a_pod_that_succeeded_unseen_is_not_evicted_and_run_again(phalanx):
    await phalanx.cluster.add_node("n", cpu=2)
    await phalanx.start()
    async with witnessing(phalanx.sandbox.kubeconfig, phalanx.namespace) as witness:
        await phalanx.submit("low", role("head", minAvailable=1), role("extra"), minAvailable=1)
        await phalanx.job("low", running=2)
        await phalanx.stop("observer")
        (extra,) = await phalanx.rows("pods", 1, role="extra")
        path = f"/api/v1/namespaces/{phalanx.namespace}/pods/{extra['name']}/status"
        await phalanx.cluster.patch(path, {"status": {"phase": "Succeeded"}})
        await phalanx.submit("urgent", role(command="sleep 0"), priority=1)
        await phalanx.until(
            lambda: phalanx.sql("SELECT FROM {store}.pods WHERE stop = 'evict' AND (stop_sent OR claims > 2)")
        )

        await phalanx.start("observer")
        await phalanx.job("urgent", state="succeeded")

        await phalanx.rows("pods", 1, role="extra", state="succeeded")
        assert await phalanx.sql("SELECT FROM preemptions") == []
    assert len(witness.seen) == 3


async def test_after_a_restore_the_commands_since_the_backup_are_read_again(phalanx):
    def run(*command, **options):
        return asyncio.to_thread(subprocess.run, command, check=True, capture_output=True, **options)

    database, schemas = phalanx.sandbox.postgres, [phalanx.prefix, f"{phalanx.prefix}_store"]
    await phalanx.cluster.add_node("n", cpu=4)
    await phalanx.start()
    await phalanx.submit("before", role(replicas=2))
    await phalanx.job("before", state="running")
    backup = await run(program("pg_dump"), database, *(f"--schema={schema}" for schema in schemas))
    await phalanx.submit("after", role(replicas=2))
    await phalanx.job("after", state="running")
    kept = {pod["metadata"]["uid"] for pod in await phalanx.pods("before", 2)}
    await phalanx.stop()

    await phalanx.sql(f"DROP SCHEMA {', '.join(schemas)} CASCADE")
    await run(program("psql"), database, "--set=ON_ERROR_STOP=1", input=backup.stdout)
    await phalanx.start()

    await phalanx.job("after", state="running", running=2)
    await phalanx.pods("after", 2)
    assert {pod["metadata"]["uid"] for pod in await phalanx.pods("before", 2)} == kept


async def test_a_producer_that_knows_no_broker_any_more_starts_over(sandbox, monkeypatch):
    producer = Producer(KafkaSettings(sandbox.kafka))
    try:
        await producer.ping()
        monkeypatch.setattr(producer._producer.client.cluster, "brokers", set)
        with pytest.raises(Unavailable, match="no broker answers"):
            await producer.ping()

        await producer.ping()
    finally:
        await producer.close()


async def test_a_client_that_is_closing_cannot_swallow_its_owners_cancellation():
    closing = asyncio.Event()

    async def close_as_aiokafka_does():
        closing.set()
        with contextlib.suppress(asyncio.CancelledError):
            await asyncio.Future()

    owner = asyncio.create_task(close_quietly(close_as_aiokafka_does()))
    await closing.wait()
    owner.cancel()
    await asyncio.wait([owner])

    assert owner.cancelled()
