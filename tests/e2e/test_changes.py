"""What can be changed and run again after a submit, and what a job can wait for."""

import time

import pytest

from tests.rig.installation import role


@pytest.fixture
async def four_cores(phalanx):
    phalanx.configure(
        queues=[{"name": "default"}, {"name": "short", "maxTimeLimitSeconds": 600}, {"name": "other"}]
    )
    await phalanx.cluster.add_node("n", cpu=4, memory="16Gi")
    await phalanx.start()
    return phalanx


async def test_a_running_job_gets_more_time_unless_that_delays_a_promised_start(four_cores):
    await four_cores.submit("long", role(cpu=3), timeLimitSeconds=600)
    await four_cores.job("long", state="running")

    granted = await four_cores.ask("update", "long", timeLimitSeconds=900)
    await four_cores.submit("head", role(cpu=4), queue="other", timeLimitSeconds=60)
    await four_cores.until(lambda: four_cores.sql("SELECT FROM pending_jobs WHERE promised_start > now()"))
    refused = await four_cores.ask("update", "long", timeLimitSeconds=1200)
    await four_cores.job("long", time_limit_seconds=900)
    forced = await four_cores.ask("update", "long", timeLimitSeconds=1200, force=True)
    await four_cores.ask("update", "long", timeLimitSeconds=1)

    assert [each["type"] for each in (granted, refused, forced)] == ["accepted", "rejected", "accepted"]
    assert "head" in refused["message"]
    await four_cores.job("long", state="failed", reason="TimeLimit")
    await four_cores.job("head", state="running")


async def test_an_update_is_no_way_around_a_queues_limit(four_cores):
    await four_cores.submit("job", queue="short", timeLimitSeconds=300, hold=True)
    await four_cores.submit("long", timeLimitSeconds=3000, hold=True)

    longer = await four_cores.ask("update", "job", timeLimitSeconds=601)
    moved_in = await four_cores.ask("update", "long", queue="short")
    moved_out = await four_cores.ask("update", "job", queue="other", timeLimitSeconds=601)
    await four_cores.command("release", "job")
    await four_cores.job("job", state="running", queue="other", time_limit_seconds=601)
    too_late = await four_cores.ask("update", "job", queue="short")

    assert [each["reason"] for each in (longer, moved_in, too_late)] == ["Forbidden", "Forbidden", "Conflict"]
    assert moved_out["type"] == "accepted"


async def test_an_elastic_job_grows_and_shrinks_while_it_runs(four_cores):
    await four_cores.submit("job", role(replicas=2), minAvailable=1)
    await four_cores.job("job", running=2)

    await four_cores.command("update", "job", replicas={"w": 4})
    await four_cores.job("job", running=4, replicas=4)
    await four_cores.command("update", "job", replicas={"w": 1})

    await four_cores.job("job", running=1, replicas=1, attempt=1)
    (pod,) = await four_cores.pods("job", 1)
    assert pod["metadata"]["labels"]["phalanx/index"] == "0"


async def test_a_pipeline_resumes_at_the_stage_that_was_mended(four_cores):
    quick = role(command="sleep 0")
    await four_cores.submit("fetch", quick)
    await four_cores.submit("train", dependsOn=["fetch"])
    await four_cores.submit("watch", quick, after=[{"name": "train", "when": "started"}])
    await four_cores.submit("score", quick, dependsOn=["train"])
    await four_cores.submit("publish", quick, dependsOn=["score"])
    await four_cores.submit("tidy", quick, after=[{"name": "train", "when": "ended"}])
    await four_cores.submit("alarm", quick, after=[{"name": "fetch", "when": "failed"}])
    await four_cores.job("watch", state="succeeded")
    await four_cores.cluster.end_pod((await four_cores.rows("pods", job="train"))[0], {"phase": "Failed"})
    await four_cores.job("tidy", state="succeeded")
    await four_cores.job("publish", reason="DependencyFailed")

    answer = await four_cores.ask("retry", "train")
    (pod,) = await four_cores.rows("pods", job="train", attempt=2, state="running")
    await four_cores.cluster.end_pod(pod, {"phase": "Succeeded"})

    await four_cores.job("publish", state="succeeded")
    assert answer["message"] == "will run again, with 2 that failed for want of it"
    await four_cores.job("alarm", reason="DependencyFailed")
    await four_cores.rows("pods", 1, job="fetch")
    assert (await four_cores.ask("retry", "train"))["reason"] == "Conflict"


async def test_a_job_waits_for_another_run_and_for_its_time(four_cores):
    soon = time.time() + 2
    await four_cores.submit("night", role(command="sleep 0"), runId="monday", notBefore=soon)
    await four_cores.submit("night", runId="tuesday", after=[{"name": "night", "runId": "monday"}])

    await four_cores.job("night", run_id="monday", reason="NotBefore")
    await four_cores.job("night", run_id="tuesday", state="running")

    assert (await four_cores.job("night", run_id="monday"))["started_at"].timestamp() >= soon


async def test_cancel_selects_by_user_queue_and_state(four_cores):
    await four_cores.submit("runs", user="a")
    await four_cores.submit("waits", user="a", hold=True)
    await four_cores.submit("sweep", user="a", array={"indexes": "0-499", "maxRunning": 1})
    await four_cores.submit("elsewhere", user="a", queue="other", hold=True)
    await four_cores.submit("others", user="b", hold=True)
    await four_cores.rows("jobs", 2, state="running")

    answer = await four_cores.ask("cancel", None, user="a", queue="default", state="pending")

    left = await four_cores.sql("SELECT name FROM jobs WHERE state <> 'cancelled' ORDER BY 1")
    assert answer["message"].startswith("cancelled 500 jobs")
    assert [job["name"] for job in left] == ["elsewhere", "others", "runs", "sweep"]


async def test_a_job_is_requeued_at_its_limit_as_often_as_it_may_be(four_cores):
    limit = {"timeLimitSeconds": 3600, "warnSeconds": 90, "onTimeLimit": "requeue", "maxRequeues": 2}
    await four_cores.submit("job", **limit)
    for attempt in (1, 2, 3):
        await four_cores.job("job", state="running", attempt=attempt)
        await four_cores.leave_it(90)

    job = await four_cores.job("job", state="failed")

    assert (job["reason"], job["attempt"], job["requeues"]) == ("TimeLimit", 3, 2)
    assert (await four_cores.history("job")).count("warned") == 3
