"""Single recoveries, staged so that they happen every time."""

import asyncio
import contextlib

import pytest

from phalanx.adapters.kafka.connection import close_quietly
from phalanx.adapters.kafka.producing import Producer
from phalanx.config.settings import KafkaSettings
from phalanx.model.errors import Unavailable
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
