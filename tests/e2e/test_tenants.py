"""What one tenant sends to intake neither delays another nor fills its memory."""

import asyncio
import contextlib
import json
import tracemalloc

import asyncpg
import pytest
from aiokafka import AIOKafkaProducer

from tests.rig.installation import role
from tests.rig.people import called, person
from tests.rig.real import open_api

MIB = 2**20


def submit(phalanx, name, **fields):
    return {"submit": {"name": name, "namespace": phalanx.namespace, "roles": [role()]} | fields}


@contextlib.asynccontextmanager
async def stuck_cancel(phalanx, send):
    """A cancel by labels that cannot get on, since one of its jobs is locked."""
    await phalanx.answer_to(submit(phalanx, "locked", labels={"of": "sweep"}))
    connection = await asyncpg.connect(phalanx.sandbox.postgres)
    await connection.execute(f"BEGIN; SELECT FROM {phalanx.prefix}_store.jobs FOR UPDATE")
    sending = asyncio.ensure_future(
        send({"cancel": {"namespace": phalanx.namespace, "labels": {"of": "sweep"}}})
    )
    blocked = "SELECT FROM pg_stat_activity WHERE $1 = ANY(pg_blocking_pids(pid))"
    try:
        await phalanx.until(lambda: phalanx.sql(blocked, connection.get_server_pid()))
        yield
        await phalanx.job("locked", state="pending")
    finally:
        await connection.close()
    await sending
    await phalanx.job("locked", state="cancelled")


async def test_a_command_on_its_own_topic_passes_a_long_one_on_another(phalanx):
    phalanx.configure(kafka={"intakeTopics": [{"name": (own := f"{phalanx.prefix}.own")}]})
    await phalanx.start("intake")

    async with stuck_cancel(phalanx, phalanx.send):
        assert (await phalanx.answer_to(submit(phalanx, "other"), topic=own))["type"] == "accepted"


async def test_commands_through_the_api_pass_a_cancel_by_labels_unless_they_are_in_its_batch(phalanx):
    await open_api(phalanx)
    await phalanx.start("intake")
    lead = await person(phalanx.cluster, phalanx.namespace, "lead")

    def post(command):
        return asyncio.to_thread(called, f"{phalanx.api}/v1/commands", lead.token, command)

    async with stuck_cancel(phalanx, post):
        for name in "abcd":
            await post(submit(phalanx, name))
            await phalanx.job(name)

    cancel = {"cancel": {"namespace": phalanx.namespace, "labels": {"of": "batch"}}}
    before, after = (submit(phalanx, name, labels={"of": "batch"}) for name in ("before", "after"))
    await asyncio.to_thread(
        called, f"{phalanx.api}/v1/batches", lead.token, {"commands": [before, cancel, after]}
    )

    assert [(await phalanx.job(name))["state"] for name in ("before", "after")] == ["cancelled", "pending"]


@pytest.mark.parametrize("codec", ["gzip", "lz4", "zstd"])
async def test_a_huge_compressed_message_is_never_unpacked_whole_and_costs_its_batch_nothing(phalanx, codec):
    before, after, long_keyed = (json.dumps(submit(phalanx, name)).encode() for name in ("a", "b", "c"))
    huge = b'{"requestId": "huge", "submit": {' + b" " * 60 * MIB
    async with AIOKafkaProducer(
        bootstrap_servers=phalanx.sandbox.kafka, compression_type=codec, max_batch_size=80 * MIB
    ) as producer:
        batch = producer.create_batch()
        for key, value in (
            (None, before),
            (b"k", huge),
            (b"k" * 5 * MIB, long_keyed),
            (None, None),
            (None, after),
        ):
            assert batch.append(key=key, value=value, timestamp=None, headers=[("h", b"v"), ("none", None)])
        await (await producer.send_batch(batch, f"{phalanx.prefix}.jobs", partition=0))
    await phalanx.start("binder")  # So that imports do not count.

    tracemalloc.start()
    try:
        await phalanx.start("intake")
        await phalanx.rows("jobs", 3)
        _, peak = tracemalloc.get_traced_memory()
    finally:
        tracemalloc.stop()

    (rejection,) = await phalanx.rows("rejections", 1, offset=1, reason="LimitExceeded", request_id="huge")
    assert "over 4194304 bytes" in rejection["message"]
    stored = await phalanx.sql('SELECT payload FROM {store}.rejections ORDER BY "offset"')
    assert [each["payload"] for each in stored] == [huge[: MIB // 2], None]
    assert peak < 40 * MIB


async def test_a_failure_reaches_the_end_of_a_chain_in_one_transaction_and_spares_those_that_await_it(
    phalanx,
):
    await phalanx.start("intake")
    for number in range(30):
        await phalanx.send(submit(phalanx, f"j{number}", dependsOn=[f"j{number - 1}"][:number]), "chain")
    await phalanx.send(submit(phalanx, "tidy", after=[{"name": "j15", "when": "ended"}]), "chain")
    await phalanx.answer_to(submit(phalanx, "report", dependsOn=["tidy"]), "chain")

    await phalanx.command("cancel", "j0")

    failed = await phalanx.rows("jobs", 29, state="failed", reason="DependencyFailed")
    assert len({job["finished_at"] for job in failed}) == 1
    await phalanx.job("j29", message="depends on j28, which failed")
    await phalanx.job("tidy", state="pending", reason="Queued")
    await phalanx.job("report", state="pending", reason="Dependency")
