"""A job's life, from a Kafka message to its end."""

import pytest

from tests.rig.installation import role


@pytest.fixture
async def one_node(phalanx):
    await phalanx.cluster.add_node(
        "n", cpu=8, memory="16Gi", labels={"node.kubernetes.io/instance-type": "small"}
    )
    await phalanx.start()
    return phalanx


async def test_a_gang_that_cannot_fit_holds_nothing_while_a_later_one_runs(phalanx):
    await phalanx.cluster.add_node("n", cpu=100, memory="100G")
    await phalanx.start()
    await phalanx.submit("big", role(replicas=4, cpu=30, requests={"memory": "40G"}))
    await phalanx.job("big", reason="TooLarge")
    await phalanx.submit("small", role(replicas=4, cpu=20, requests={"memory": "20G"}, command="sleep 0.5"))

    small = await phalanx.job("small", state="succeeded")
    (big,) = await phalanx.rows("pending_jobs", 1)

    assert (small["succeeded"], small["replicas"], small["min_available"], small["running"]) == (4, 4, 4, 0)
    assert small["submitted_at"] < small["started_at"] < small["finished_at"]
    assert (big["name"], big["position"]) == ("big", 1)
    assert "120" in big["message"] or "160G" in big["message"]
    assert await phalanx.cluster.pods(phalanx.namespace, "big") == []
    assert await phalanx.history("small") == ["accepted", "starting", "running", "succeeded"]


async def test_pods_carry_our_labels_and_share_a_headless_service(one_node):
    await one_node.submit("train", role("launcher"), role("worker", 2))
    job = await one_node.job("train", state="running", running=3)

    pods = await one_node.pods("train", 3)
    labels = [pod["metadata"]["labels"] for pod in pods]
    service = f"/api/v1/namespaces/{one_node.namespace}/services/{pods[0]['spec']['subdomain']}"

    assert sorted((each["phalanx/role"], each["phalanx/index"]) for each in labels) == [
        ("launcher", "0"),
        ("worker", "0"),
        ("worker", "1"),
    ]
    assert {each["phalanx/job-id"] for each in labels} == {str(job["job_id"])}
    assert {(pod["spec"]["schedulerName"], pod["spec"]["nodeName"]) for pod in pods} == {("phalanx", "n")}
    assert (await one_node.cluster.client.find(service))["spec"]["clusterIP"] == "None"


async def test_a_failed_pod_fails_the_job_and_stops_the_rest(one_node):
    await one_node.submit("job", role("bad", command="sleep 0.2; exit 3"), role("good", 2))

    job = await one_node.job("job", state="failed", running=0)
    (bad,) = await one_node.rows("pods", 1, state="failed", exit_code=3)

    assert job["reason"] == "PodFailed"
    assert f"pod {bad['name']} failed with exit code 3 on node n" in job["message"]
    await one_node.rows("pods", 2, state="cancelled")
    assert [pod["status"]["phase"] for pod in await one_node.pods("job", 3)] == ["Failed"] * 3


async def test_a_retry_runs_the_whole_gang_again_after_a_backoff(one_node):
    await one_node.submit(
        "job", role("bad", command="sleep 0.5; exit 1"), role("quick", command="sleep 0"), retries=1
    )

    job = await one_node.job("job", state="failed")
    pods = await one_node.rows("pods", 4)
    times = {e["type"]: e["at"] for e in await one_node.sql("SELECT * FROM job_events ORDER BY seq")}

    assert job["attempt"] == 2
    assert sorted((pod["attempt"], pod["role"]) for pod in pods) == [
        (1, "bad"),
        (1, "quick"),
        (2, "bad"),
        (2, "quick"),
    ]
    assert (times["starting"] - times["requeued"]).total_seconds() >= 0.5


async def test_auxiliary_pods_are_stopped_once_the_others_have_succeeded(one_node):
    await one_node.submit("job", role("server", auxiliary=True), role("worker", 2, "sleep 0.2"))

    await one_node.job("job", state="succeeded", succeeded=2, running=0)

    assert {pod["metadata"]["labels"]["phalanx/role"] for pod in await one_node.pods("job", 2)} == {"worker"}


async def test_a_role_may_have_its_failures_ignored_or_replaced(one_node):
    await one_node.submit(
        "ignores", role("bad", command="exit 1", onFailure="ignore"), role(command="sleep 0.3")
    )
    await one_node.submit("replaces", role("bad", command="exit 1", onFailure="replace"), role())

    await one_node.job("ignores", state="succeeded", succeeded=1)
    await one_node.rows("pods", 2, job="replaces", role="bad", state="failed", attempt=1)

    await one_node.rows("pods", 1, job="replaces", role="w", state="running")


async def test_an_elastic_job_runs_its_surplus_as_room_comes_free(one_node):
    await one_node.submit("sweep", role(replicas=7, cpu=3, command="sleep 0.2"), minAvailable=1)

    job = await one_node.job("sweep", state="succeeded")

    assert (job["succeeded"], job["attempt"]) == (7, 1)
    assert sorted(pod["index"] for pod in await one_node.rows("pods", 7)) == list(range(7))


async def test_a_job_is_stopped_at_its_time_limit_and_its_pods_stay_for_their_logs(one_node):
    await one_node.submit("job", role(replicas=2), timeLimitSeconds=600)
    await one_node.job("job", state="running")

    await one_node.leave_it(1)

    job = await one_node.job("job", state="failed", reason="TimeLimit")

    assert (job["finished_at"] - job["started_at"]).total_seconds() >= 600
    await one_node.rows("pods", 2, state="cancelled", reason="TimeLimit")
    await one_node.pods("job", 2)

    await one_node.sql("UPDATE {store}.jobs SET cleanup_at = now()")
    await one_node.pods("job", 0)


async def test_a_gang_that_does_not_start_in_time_fails_and_frees_its_room(one_node):
    await one_node.submit(
        "stuck", role("fine", cpu=4), role("bad", cpu=4, image="missing"), startTimeoutSeconds=3
    )
    await one_node.job("stuck", state="starting", reason="ImagePullBackOff")
    await one_node.submit("next", role(cpu=8))

    job = await one_node.job("stuck", state="failed", reason="StartTimeout")

    assert "ImagePullBackOff" in job["message"]
    await one_node.job("next", state="running")


async def test_cancel_works_in_every_state(one_node):
    await one_node.submit("pending", role(cpu=9))
    await one_node.submit("starting", role(replicas=2, image="missing"))
    await one_node.submit("running", role(replicas=2))
    await one_node.submit("succeeded", role(command="sleep 0"))
    for state in ("pending", "starting", "running", "succeeded"):
        await one_node.job(state, state=state)
        await one_node.command("cancel", state, request_id=state)

    await one_node.rows("jobs", 3, state="cancelled")
    await one_node.rows("job_events", 1, type="duplicate", request_id="succeeded", state="succeeded")

    await one_node.pods("starting", 0)
    await one_node.pods("running", 0)
    await one_node.rows("nodes", 1, resource="cpu", used=0)


async def test_a_higher_priority_goes_first_and_can_be_set_later(one_node):
    await one_node.submit("first", role(cpu=8), priority=100)
    await one_node.job("first", state="running")
    for name in ("a", "b", "c"):
        await one_node.submit(name, role(cpu=8))
        await one_node.job(name)
    await one_node.command("reprioritize", "c", priority=5)
    await one_node.rows("pending_jobs", 1, name="c", position=1)
    await one_node.rows("pending_jobs", 1, name="b", position=3)

    await one_node.command("cancel", "first")

    await one_node.job("c", state="running")
    await one_node.rows("pending_jobs", 1, name="a", position=1)


async def test_usage_counts_running_pods_and_outlives_the_job(one_node):
    await one_node.submit("job", role(replicas=2, cpu=3), user="ada")
    await one_node.job("job", state="running")
    await one_node.rows("usage", owner="ada", node_type="small", resource="cpu", queue="default")
    await one_node.rows("queues", 1, name="default", resource="cpu", used=6)
    await one_node.command("cancel", "job")
    pods = await one_node.rows("pods", 2, state="cancelled")

    one_node.configure(retention={"podSeconds": 0, "jobSeconds": 1, "eventSeconds": 1})
    await one_node.sql("UPDATE {store}.jobs SET cleanup_at = now()")
    await one_node.stop("intake")
    await one_node.start("intake")
    await one_node.rows("jobs", 0)
    await one_node.rows("job_events", 0)
    assert await one_node.sql("SELECT FROM {store}.pods UNION ALL SELECT FROM {store}.templates") == []

    used = await one_node.rows("usage", resource="cpu")
    ran = sum((pod["finished_at"] - pod["started_at"]).total_seconds() for pod in pods)
    assert sum(row["resource_seconds"] for row in used) == pytest.approx(3 * ran)


async def test_finished_pods_and_the_service_go_after_their_retention(phalanx):
    phalanx.configure(retention={"podSeconds": 0})
    await phalanx.cluster.add_node("n", cpu=8)
    await phalanx.start()
    await phalanx.submit("good", role(replicas=2, command="sleep 0"))
    await phalanx.submit("bad", role(command="exit 1"))
    await phalanx.job("good", state="succeeded")
    await phalanx.job("bad", state="failed")

    async def no_service():
        return not (await phalanx.cluster.client.find(f"/api/v1/namespaces/{phalanx.namespace}/services"))[
            "items"
        ]

    await phalanx.pods("good", 0)
    await phalanx.until(no_service)
    await phalanx.pods("bad", 1)
    await phalanx.rows("pods", 2, job="good", state="succeeded")
