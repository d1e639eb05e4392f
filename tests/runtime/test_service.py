"""A service's loops outlive outages, and end when they are cancelled."""

import asyncio

import pytest

from phalanx.config.settings import Settings
from phalanx.model.errors import Unavailable
from phalanx.runtime.service import Service
from tests.rig.waiting import until


@pytest.fixture
def service():
    return Service("test", Settings(), asyncio.Event())


@pytest.mark.parametrize("trouble", [Unavailable("kafka", "away"), asyncio.CancelledError()])
async def test_a_loop_starts_again_after_an_outage_or_a_clients_stray_cancellation(service, trouble):
    runs = []

    async def loop():
        runs.append(1)
        if len(runs) < 3:
            raise trouble

    await service.persist(loop)

    assert len(runs) == 3


@pytest.mark.parametrize("answer", ["an outage", "nothing"])
async def test_a_cancelled_loop_ends_even_if_it_answers_with(service, monkeypatch, answer):
    monkeypatch.setattr("phalanx.runtime.service._CANCEL_AGAIN_SECONDS", 0.01)
    running = asyncio.Event()

    async def loop():
        running.set()
        try:
            await asyncio.Future()
        except asyncio.CancelledError:
            if answer == "an outage":
                raise Unavailable("kafka", "away") from None
        await asyncio.Future()

    task = asyncio.create_task(service.persist(loop))
    await running.wait()
    task.cancel()

    await asyncio.wait([task], timeout=30)
    assert task.cancelled()


async def test_a_probe_that_hangs_makes_the_service_unready_until_it_is_answered(service, monkeypatch):
    monkeypatch.setattr("phalanx.runtime.service._OVERDUE_SECONDS", 0.01)
    answered = asyncio.Event()
    probing = service.probing("postgres", answered.wait)
    service.wait_on("postgres", None)
    task = asyncio.create_task(probing)

    await until(lambda: "no answer" in service.waiting.get("postgres", ""))
    answered.set()

    await until(lambda: "postgres" not in service.waiting)
    service.stopping.set()
    await task
