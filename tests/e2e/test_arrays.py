"""Arrays, from one message to their last task."""

import pytest

from tests.rig.installation import role

FAILS = {"phase": "Failed", "message": "it broke"}


@pytest.fixture
async def four_cores(phalanx):
    await phalanx.cluster.add_node("n", cpu=4, memory="16Gi")
    await phalanx.start()
    return phalanx


async def array(phalanx, name="sweep", **wanted):
    return (await phalanx.rows("arrays", 1, name=name, **wanted))[0]


async def end_task(phalanx, index, status, name="sweep"):
    (pod,) = await phalanx.rows("pods", 1, job=name, array_index=index, state="running")
    await phalanx.cluster.end_pod(pod, status)


async def test_no_more_tasks_run_than_allowed_and_each_knows_its_index(four_cores):
    await four_cores.submit(
        "sweep", role(command="sleep 0.3"), array={"indexes": "0-15:4,2", "maxRunning": 2}
    )

    ended = await array(four_cores, state="succeeded")
    tasks = await four_cores.sql("SELECT * FROM jobs ORDER BY started_at")
    at_once = await four_cores.sql(
        """SELECT max((SELECT count(*) FROM jobs b WHERE b.started_at <= a.started_at
                       AND b.finished_at > a.started_at)) FROM jobs a"""
    )
    variables = [pod["spec"]["containers"][0]["env"] for pod in await four_cores.pods("sweep", 5)]

    assert (ended["tasks"], ended["succeeded_tasks"], ended["message"]) == (5, 5, "5 of 5 tasks succeeded")
    assert {(task["name"], task["state"]) for task in tasks} == {("sweep", "succeeded")}
    assert ({task["array_index"] for task in tasks[:2]}, at_once) == ({0, 2}, [{"max": 2}])
    found = {each["value"] for env in variables for each in env if each["name"] == "PHALANX_ARRAY_INDEX"}
    assert found == {"0", "2", "4", "8", "12"}
    assert {event.get("arrayIndex") for event in await four_cores.published()} == {None, 0, 2, 4, 8, 12}


async def test_a_million_tasks_have_few_records_and_end_with_one_command(four_cores):
    await four_cores.submit("sweep", array={"indexes": "0-999999"})
    await array(four_cores, running_tasks=4, pending_tasks=999_996)

    far = await four_cores.job("sweep", array_index=999_999)
    (stored,) = await four_cores.sql("SELECT count(*) FROM {store}.jobs")
    await four_cores.rows("queues", 1, name="default", resource="cpu", pending=999_996)
    await four_cores.command("cancel", "sweep")

    assert (far["state"], far["job_id"], stored["count"] < 200) == ("pending", None, True)
    await array(four_cores, state="cancelled", cancelled_tasks=1_000_000)
    await four_cores.pods("sweep", 0)


async def test_a_retry_runs_only_the_failed_tasks_and_then_what_came_after(four_cores):
    await four_cores.submit("sweep", array={"indexes": "0-2"})
    await four_cores.submit("report", role(command="sleep 0"), dependsOn=["sweep"])
    await four_cores.submit("tidy", role(command="sleep 0"), after=[{"name": "sweep", "when": "failed"}])
    await end_task(four_cores, 0, {"phase": "Succeeded"})
    await end_task(four_cores, 1, FAILS)
    await four_cores.job("sweep", array_index=2, state="running")
    await four_cores.command("cancel", "sweep", indexes="2")
    await array(four_cores, state="failed", reason="TasksFailed", cancelled_tasks=1)
    await four_cores.job("report", reason="DependencyFailed")
    await four_cores.job("tidy", state="succeeded")

    await four_cores.command("retry", "sweep", "first", failedOnly=True)
    await end_task(four_cores, 1, {"phase": "Succeeded"})
    await array(four_cores, state="cancelled", succeeded_tasks=2)
    await four_cores.command("retry", "sweep")
    await end_task(four_cores, 2, {"phase": "Succeeded"})

    await four_cores.job("report", state="succeeded")
    (answer,) = await four_cores.rows("job_events", 1, request_id="first")
    tasks = await four_cores.sql("SELECT attempt FROM jobs WHERE name = 'sweep' ORDER BY array_index")
    assert answer["message"] == "1 task will run again, with 1 that failed for want of it"
    assert [task["attempt"] for task in tasks] == [1, 2, 2]


async def test_a_task_that_runs_again_has_its_arrays_present_terms(four_cores):
    await four_cores.submit("sweep", array={"indexes": "0-1"}, timeLimitSeconds=60)
    await end_task(four_cores, 0, FAILS)
    await array(four_cores, failed_tasks=1, running_tasks=1)
    await four_cores.ask("update", "sweep", timeLimitSeconds=600, replicas={"w": 2})

    await four_cores.ask("retry", "sweep")
    again = await four_cores.ask("retry", "sweep")

    task = await four_cores.job("sweep", array_index=0, state="running")
    assert (task["time_limit_seconds"], task["replicas"]) == (600, 2)
    assert again["message"] == "nothing to run again: no task has failed or been cancelled"


async def test_commands_reach_tasks_that_are_far_back(four_cores):
    await four_cores.submit("sweep", array={"indexes": "0-9999", "maxRunning": 1})
    await array(four_cores, running_tasks=1)
    await four_cores.command("cancel", "sweep", indexes="2-8999")
    await four_cores.command("hold", "sweep", indexes="1,9001")
    await four_cores.command("hold", "sweep", "none", indexes="10000-10005")
    await four_cores.job("sweep", array_index=9001, reason="Held")
    await four_cores.job("sweep", array_index=9500, reason="ArrayAtMax")

    await four_cores.command("update", "sweep", maxRunning=3)

    running = await four_cores.rows("jobs", 3, state="running")
    assert sorted(task["array_index"] for task in running) == [0, 9000, 9002]
    await array(four_cores, cancelled_tasks=8998, max_running=3)
    await four_cores.rows("rejections", 1, request_id="none", reason="NotFound")


async def test_a_task_follows_the_task_of_its_index(four_cores):
    await four_cores.submit("sweep", array={"indexes": "0-2"})
    after = [{"name": "sweep", "when": "sameIndex"}]
    await four_cores.submit("score", role(command="sleep 0"), array={"indexes": "0-2"}, after=after)

    await end_task(four_cores, 2, {"phase": "Succeeded"})
    await end_task(four_cores, 1, FAILS)

    await four_cores.job("score", array_index=2, state="succeeded")
    await four_cores.job("score", array_index=1, reason="DependencyFailed")
    await four_cores.job("score", array_index=0, state="pending", reason="Dependency")
    await four_cores.command("retry", "sweep", indexes="1")
    for index in (0, 1):
        await end_task(four_cores, index, {"phase": "Succeeded"})
    await array(four_cores, "score", state="succeeded")


async def test_an_array_goes_on_under_another_scheduler(four_cores):
    await four_cores.submit("sweep", role(command="sleep 0.1"), array={"indexes": "1-60"})
    await four_cores.job("sweep", array_index=5, state="succeeded")

    await four_cores.stop("scheduler")
    await four_cores.start("scheduler")

    await array(four_cores, state="succeeded", succeeded_tasks=60)
    await four_cores.rows("pods", 60)
