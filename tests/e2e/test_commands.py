"""Messages as users send them, good and bad."""

import json
from pathlib import Path

import pytest
from aiokafka import AIOKafkaProducer
from google.protobuf.json_format import Parse, ParseDict

from phalanx.v1 import Command, Event
from tests.rig.installation import role

SAMPLES = [
    json.loads(line)
    for line in (Path(__file__).parents[1] / "contract/messages.jsonl").read_text().splitlines()
]


@pytest.fixture
async def intake(phalanx):
    await phalanx.start("intake")
    return phalanx


@pytest.mark.parametrize("codec", [None, "gzip", "snappy", "lz4", "zstd"])
async def test_every_sample_message_gives_its_result(intake, codec):
    async with AIOKafkaProducer(
        bootstrap_servers=intake.sandbox.kafka, compression_type=codec, linger_ms=50
    ) as producer:
        sent = [
            await producer.send(f"{intake.prefix}.jobs", sample["text"].encode(), partition=0)
            for sample in SAMPLES
        ]
        offsets = [(await each).offset for each in sent]
    bad = {
        offset: sample["rejected"]
        for offset, sample in zip(offsets, SAMPLES, strict=True)
        if "rejected" in sample
    }

    rejections = await intake.rows("rejections", len(bad))
    jobs = await intake.rows("jobs", len(SAMPLES) - len(bad))

    assert {job["name"] for job in jobs} == {sample["job"] for sample in SAMPLES if "job" in sample}
    assert [row for row in rejections if bad[row["offset"]] not in row["message"]] == []
    assert sum(event["type"] == "rejected" for event in await intake.published()) == len(bad)


async def test_binary_protobuf_and_a_tombstone_and_an_unkeyed_message(intake):
    document = {"submit": {"name": "binary", "namespace": intake.namespace, "roles": [role(replicas=2)]}}
    await intake.send(None, key="tombstone")
    await intake.send(b"\xff\x00\xfe")
    await intake.send(ParseDict(document, Command()).SerializeToString())

    await intake.job("binary", replicas=2)
    await intake.rows("rejections", 2, reason="Malformed")
    assert {row["payload"] for row in await intake.sql("SELECT payload FROM {store}.rejections")} == {
        None,
        b"\xff\x00\xfe",
    }


async def test_the_same_submit_changes_nothing_and_another_of_that_identity_is_rejected(intake):
    await intake.submit("job", request_id="first")
    await intake.submit("job", request_id="again")
    await intake.submit("job", role(replicas=2), request_id="other")
    await intake.submit("job", role(replicas=2), request_id="tomorrow", runId="2")
    await intake.rows("job_events", 4)

    events = {event["requestId"]: event for event in await intake.published()}

    assert {key: event["type"] for key, event in events.items()} == {
        "first": "accepted",
        "again": "duplicate",
        "other": "rejected",
        "tomorrow": "accepted",
    }
    assert events["first"]["jobId"] == events["again"]["jobId"] != events["tomorrow"]["jobId"]
    assert Parse(json.dumps(events["again"]), Event()).seq == 2
    await intake.job("job", run_id="", replicas=1)


async def test_a_sweep_cancels_the_jobs_with_its_labels_in_its_namespace(intake, monkeypatch):
    monkeypatch.setattr("phalanx.intake.selecting.SLICE", 2)
    for index in range(5):
        await intake.submit(f"trial-{index}", labels={"sweep": "lr", "trial": str(index)})
    await intake.submit("other", labels={"sweep": "batch"})
    await intake.submit("elsewhere", labels={"sweep": "lr"}, namespace="default")
    await intake.rows("jobs", 7)

    await intake.send(
        {"cancel": {"namespace": intake.namespace, "labels": {"sweep": "lr"}}, "requestId": "stop"}
    )
    await intake.send({"cancel": {"namespace": intake.namespace, "labels": {"sweep": "typo"}}})

    await intake.rows("job_events", 1, request_id="stop", message="cancelled 5 jobs that have sweep=lr")
    await intake.rows("rejections", 1, reason="NotFound")
    assert {job["name"] for job in await intake.rows("jobs", 2, state="pending")} == {"other", "elsewhere"}


async def test_a_full_queue_rejects_until_a_job_leaves_it(phalanx):
    phalanx.configure(queues=[{"name": "small", "maxPendingJobs": 2}])
    for name in ("a", "b", "c"):
        await phalanx.send({"submit": {"name": name, "queue": "small", "roles": [role()]}}, partition=0)
    await phalanx.start("intake")
    await phalanx.rows("rejections", 1, name="c", reason="QueueFull")

    await phalanx.command("cancel", "a", namespace="default")
    await phalanx.job("a", state="cancelled")
    await phalanx.submit("c", queue="small")

    await phalanx.job("c")


async def test_a_tenants_topic_reaches_only_its_own_queues_and_namespaces(phalanx):
    topic = f"{phalanx.prefix}.tenant"
    ties = {"name": topic, "queues": ["mine"], "namespaces": [phalanx.namespace]}
    phalanx.configure(queues=[{"name": "mine", "maxPriority": 5}], kafka={"intakeTopics": [ties]})
    await phalanx.start("intake")
    await phalanx.submit("theirs", labels={"a": "b"})
    await phalanx.job("theirs")
    here = {"namespace": phalanx.namespace}
    forbidden = [
        {"submit": {"name": "wrong-queue", "roles": [role()]} | here},
        {"submit": {"name": "wrong-namespace", "queue": "mine", "roles": [role()]}},
        {"cancel": {"name": "theirs"} | here},
        {"reprioritize": {"name": "theirs", "priority": -5} | here},
        {"hold": {"name": "theirs"} | here},
        {"reprioritize": {"name": "ours", "priority": 6} | here},
    ]
    ours = {"submit": {"name": "ours", "queue": "mine", "labels": {"a": "b"}, "roles": [role()]} | here}

    for command in [ours, *forbidden, {"cancel": {"labels": {"a": "b"}} | here}]:
        await phalanx.send(command, topic=topic, partition=0)

    await phalanx.job("ours", state="cancelled", priority=0)
    await phalanx.rows("rejections", len(forbidden), reason="Forbidden", topic=topic)
    await phalanx.job("theirs", state="pending", priority=0, reason="Queued")


async def test_a_pipeline_runs_in_order_however_its_jobs_arrive(phalanx):
    await phalanx.cluster.add_node("n", cpu=8)
    await phalanx.start()
    quick = role(command="sleep 0.2")
    await phalanx.submit("report", quick, dependsOn=["train", "prepare"])
    await phalanx.submit("train", quick, dependsOn=["prepare"])
    await phalanx.rows("pending_jobs", 2, reason="Dependency")
    await phalanx.submit("prepare", quick)

    report = await phalanx.job("report", state="succeeded")
    await phalanx.submit("late", quick, dependsOn=["report"])

    train, prepare = await phalanx.job("train"), await phalanx.job("prepare")
    assert prepare["finished_at"] <= train["started_at"] < train["finished_at"] <= report["started_at"]
    await phalanx.job("late", state="succeeded")


async def test_a_failure_passes_down_a_pipeline_and_a_cycle_is_refused(intake):
    await intake.submit("b", dependsOn=["a"])
    await intake.submit("c", dependsOn=["b"])
    await intake.rows("jobs", 2)
    await intake.submit("a", dependsOn=["c"])
    (rejection,) = await intake.rows("rejections", 1, reason="DependencyCycle")

    await intake.submit("a")
    await intake.command("cancel", "a")

    assert rejection["message"] == "dependsOn: closes a cycle: a > c > b > a"
    await intake.job(
        "b", state="failed", reason="DependencyFailed", message="depends on a, which was cancelled"
    )
    await intake.job("c", state="failed", message="depends on b, which failed")


async def test_a_failure_passes_down_a_whole_chain_between_two_polls(phalanx, monkeypatch):
    monkeypatch.setattr("phalanx.intake.dependencies._POLL_SECONDS", 3600)
    await phalanx.start("intake")
    for index in range(1, 4):
        await phalanx.submit(f"j{index}", dependsOn=[f"j{index - 1}"])
    await phalanx.submit("j0")
    await phalanx.command("cancel", "j0")
    await phalanx.rows("jobs", 4)
    await phalanx.job("j0", state="cancelled")

    await phalanx.stop("intake")
    await phalanx.start("intake")

    await phalanx.rows("jobs", 3, reason="DependencyFailed")


async def test_each_run_of_a_pipeline_has_its_own_dependencies(intake):
    await intake.submit("b", runId="1", dependsOn=["a"])
    await intake.submit("b", runId="2", dependsOn=["a"])
    await intake.submit("a", runId="3", dependsOn=["b"])
    await intake.submit("a", runId="1")

    await intake.command("cancel", "a", runId="1")

    await intake.job("b", run_id="1", reason="DependencyFailed")
    await intake.job("b", run_id="2", reason="Dependency")
    await intake.job("a", run_id="3", reason="Dependency")


async def test_commands_in_one_batch_do_what_they_would_do_apart(phalanx):
    phalanx.configure(queues=[{"name": "small", "maxPendingJobs": 1}])
    for verb, name, fields in [
        ("submit", "first", {"queue": "small", "dependsOn": ["second"], "roles": [role()]}),
        ("cancel", "first", {}),
        ("submit", "second", {"queue": "small", "dependsOn": ["first"], "roles": [role()]}),
        ("submit", "released", {"hold": True, "roles": [role()]}),
        ("release", "released", {}),
    ]:
        await phalanx.send({verb: {"name": name} | fields}, partition=0)

    await phalanx.start("intake")

    assert (await phalanx.job("released"))["reason"] == "Queued"
    assert await phalanx.sql("SELECT message FROM rejections") == []
    await phalanx.job("second", reason="DependencyFailed")


async def test_a_batch_that_takes_long_is_stored_in_parts(phalanx, monkeypatch):
    monkeypatch.setattr("phalanx.adapters.postgres.editing._BUSY_SECONDS", 0)
    monkeypatch.setattr("phalanx.intake.storing._PART", 2)
    for index in range(6):
        submit = {"name": f"j{index}", "roles": [role()], "dependsOn": [f"j{(index + 1) % 6}"]}
        await phalanx.send({"submit": submit}, partition=0)

    await phalanx.start("intake")

    await phalanx.rows("rejections", 1, name="j5", reason="DependencyCycle")
    assert len({job["submitted_at"] for job in await phalanx.rows("jobs", 5)}) == 5


async def test_a_stray_message_on_an_internal_topic_stops_nothing(phalanx):
    await phalanx.cluster.add_node("n", cpu=1)
    await phalanx.start()
    for topic in ("accepted", "placements"):
        await phalanx.send({"submit": "to the wrong topic"}, topic=topic, partition=0)

    await phalanx.submit("job", role(command="sleep 0"))

    await phalanx.job("job", state="succeeded")


async def test_a_held_job_keeps_its_position_and_starts_when_released(phalanx):
    await phalanx.cluster.add_node("n", cpu=1)
    await phalanx.start()
    await phalanx.submit("held", hold=True)
    await phalanx.rows("pending_jobs", 1, name="held", reason="Held", position=1)
    await phalanx.submit("passes")
    await phalanx.job("passes", state="running")
    await phalanx.command("hold", "passes")
    await phalanx.rows("rejections", 1, reason="Conflict")

    await phalanx.command("release", "held")
    await phalanx.command("cancel", "passes")

    await phalanx.job("held", state="running")


async def test_every_job_of_a_deep_queue_has_a_position_and_a_reason(phalanx, monkeypatch):
    monkeypatch.setattr("phalanx.scheduler.reporting.FRONT", 3)
    await phalanx.cluster.add_node("n", cpu=1)
    for index in range(8):
        await phalanx.send({"submit": {"name": f"j{index}", "roles": [role(cpu=2)]}}, partition=0)
    await phalanx.start()
    await phalanx.rows("pending_jobs", 1, name="j7", position=8)

    await phalanx.command("reprioritize", "j7", namespace="default", priority=1)

    await phalanx.rows("pending_jobs", 1, name="j7", position=1)
    await phalanx.rows("pending_jobs", 1, name="j2", position=4)
    await phalanx.rows("pending_jobs", 8, reason="TooLarge")
