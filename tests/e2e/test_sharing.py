"""Each ground of eviction, and backfill, on a live cluster."""

import pytest

from tests.rig.cluster import GPU
from tests.rig.installation import role


def slow_to_stop(name="w", replicas=1, cpu=1, seconds=3, labels=None):
    metadata = {"annotations": {"sandbox.phalanx/termination-seconds": str(seconds)}, "labels": labels or {}}
    container = {"name": "main", "image": "busybox", "resources": {"requests": {"cpu": cpu}}}
    return {
        "name": name,
        "replicas": replicas,
        "template": {"metadata": metadata, "spec": {"containers": [container]}},
    }


async def run(phalanx, name, *roles, **fields):
    await phalanx.submit(name, *roles, **fields)
    return await phalanx.job(name, state="running", running=sum(each["replicas"] for each in roles))


async def protect(phalanx, labels, least):
    path = f"/apis/policy/v1/namespaces/{phalanx.namespace}/poddisruptionbudgets"
    spec = {"minAvailable": least, "selector": {"matchLabels": labels}}
    await phalanx.cluster.create(path, {"metadata": {"name": "budget"}, "spec": spec})

    async def counted():
        return (await phalanx.cluster.client.find(f"{path}/budget"))["status"].get(
            "currentHealthy", 0
        ) >= least

    await phalanx.until(counted)


async def test_a_team_gets_its_guaranteed_gpu_back_when_the_guarantees_fill_the_cluster(phalanx):
    phalanx.configure(
        queues=[
            {"name": "a", "min": {GPU: 4}, "max": {GPU: 5}},
            {"name": "b", "min": {GPU: 1}, "max": {GPU: 5}},
        ]
    )
    await phalanx.cluster.add_node("n", cpu=16, gpus=5)
    await phalanx.start()
    for index in range(5):
        await phalanx.submit(f"a-{index}", role(gpus=1), queue="a")
    before = {job["name"]: job for job in await phalanx.rows("jobs", 5, state="running")}

    await run(phalanx, "b-0", role(gpus=1), queue="b")
    await phalanx.submit("b-1", role(gpus=1), queue="b")
    await phalanx.rows("pending_jobs", 2, position=1, reason="InsufficientResources")

    (eviction,) = await phalanx.rows("preemptions", 1)
    victim = await phalanx.job(eviction["job"], state="pending", attempt=2)
    assert (eviction["ground"], eviction["for_job"]) == ("guarantee", "b-0")
    assert victim["submitted_at"] == before[victim["name"]]["submitted_at"]
    await phalanx.rows("queues", 1, name="a", resource=GPU, min=4, max=5, used=4, pending=1)
    await phalanx.command("cancel", "b-1")
    await phalanx.command("cancel", "b-0")
    await phalanx.job(victim["name"], state="running")


async def test_five_pods_with_a_minimum_of_four_lose_one_or_all(phalanx):
    await phalanx.cluster.add_node("n", cpu=5)
    await phalanx.start()
    await run(phalanx, "a", role(replicas=5), minAvailable=4)

    await run(phalanx, "one", role(), priority=10)
    await phalanx.job("a", state="running", running=4, attempt=1)
    await phalanx.rows("preemptions", 1, job="a", for_job="one", ground="priority")
    await run(phalanx, "two", role(), priority=10)

    await phalanx.job("a", state="pending", running=0, attempt=2)
    await phalanx.rows("preemptions", 4, for_job="two")
    assert "repairing" not in await phalanx.history("a")


async def test_with_whole_gangs_off_limits_a_gang_that_can_spare_one_never_loses_two(phalanx):
    phalanx.configure(scheduling={"preemption": {"wholeGangs": False}})
    await phalanx.cluster.add_node("n", cpu=5)
    await phalanx.start()
    await run(phalanx, "a", role(replicas=5), minAvailable=4)

    await phalanx.submit("two", role(replicas=2), priority=10)
    await phalanx.job("two", reason="InsufficientResources")
    await phalanx.rows("preemptions", 0)
    await run(phalanx, "one", role(), priority=20)

    await phalanx.rows("preemptions", 1)
    await phalanx.job("a", state="running", running=4)


async def test_nothing_is_evicted_for_a_gang_that_cannot_run(phalanx):
    await phalanx.cluster.add_node("n", cpu=6)
    await phalanx.cluster.add_pod(phalanx.namespace, "foreign", {"cpu": "1"}, nodeName="n")
    await phalanx.start()
    await run(phalanx, "low", role(replicas=5), minAvailable=1)

    await phalanx.submit("too-large", role(replicas=6), priority=100)
    refused = {
        "spec": {
            "containers": [
                {
                    "name": "main",
                    "image": "busybox",
                    "imagePullPolicy": "Sometimes",
                    "resources": {"requests": {"cpu": 2}},
                }
            ]
        }
    }
    await phalanx.submit("refused", {"name": "w", "template": refused}, priority=100)

    await phalanx.job("too-large", reason="TooLarge")
    await phalanx.job("refused", state="failed", reason="PodRefused")

    async def spared():
        return not await phalanx.sql("SELECT FROM {store}.pods WHERE stop IS NOT NULL")

    await phalanx.until(spared)
    await phalanx.rows("preemptions", 0)
    await phalanx.rows("pods", 5, job="low", state="running")


@pytest.mark.parametrize("limited", ["requests.cpu", "pods"])
async def test_nothing_is_evicted_for_a_gang_that_its_quota_holds_only_in_part(phalanx, limited):
    other = await phalanx.cluster.add_namespace()
    quota = {"metadata": {"name": "q"}, "spec": {"hard": {limited: "2"}}}
    await phalanx.cluster.create(f"/api/v1/namespaces/{other}/resourcequotas", quota)
    await phalanx.cluster.add_node("n", cpu=4)
    await phalanx.start()
    await run(phalanx, "low", role(replicas=4))

    await phalanx.submit("high", role(replicas=4), priority=9, namespace=other)

    first, *_ = await phalanx.rows("job_events", 2, name="high", type="requeued", reason="ResourceQuota")
    assert "its 4 pods need 4 of" in first["message"]
    await phalanx.rows("preemptions", 0)
    await phalanx.job("low", state="running", running=4, attempt=1)


async def test_weights_split_the_cluster(phalanx):
    phalanx.configure(queues=[{"name": "heavy", "weight": 2}, {"name": "light"}])
    await phalanx.cluster.add_node("n", cpu=6)
    await phalanx.start()
    await run(phalanx, "light", role(replicas=6), queue="light", minAvailable=1)

    await phalanx.submit("heavy", role(replicas=6), queue="heavy", minAvailable=1)

    await phalanx.job("heavy", running=4)
    await phalanx.job("light", running=2)
    await phalanx.rows("preemptions", 4, ground="fairShare")


async def lend_to_a_small_job(phalanx, mode):
    phalanx.configure(scheduling={"backfill": {"mode": mode}})
    await phalanx.cluster.add_node("n", cpu=4)
    await phalanx.start()
    await run(phalanx, "old", role(cpu=2))
    await phalanx.submit("head", role(replicas=4))
    await phalanx.job("head", reason="InsufficientResources")
    await run(phalanx, "loan", role())
    await phalanx.command("cancel", "old")


async def test_preempt_calls_a_loan_in_as_soon_as_the_head_would_fit(phalanx):
    await lend_to_a_small_job(phalanx, "preempt")

    await phalanx.job("head", state="running", running=4)

    await phalanx.rows("preemptions", 1, job="loan", for_job="head", ground="backfill")


async def test_drain_gives_no_new_loan_and_waits_for_the_old_one_across_a_restart(phalanx):
    await lend_to_a_small_job(phalanx, "drain")
    await phalanx.rows("queues", 1, resource="cpu", used=1)
    await phalanx.stop("scheduler")
    await phalanx.start("scheduler")

    await phalanx.submit("late", role())
    await phalanx.job("late", state="pending", reason="Reserved")
    await phalanx.command("cancel", "loan")

    await phalanx.job("head", state="running", running=4)
    await phalanx.rows("preemptions", 0)


async def test_the_head_has_a_promised_start_and_the_job_behind_it_an_estimate(phalanx):
    await phalanx.cluster.add_node("n", cpu=4)
    await phalanx.start()
    old = await run(phalanx, "old", role(cpu=3), timeLimitSeconds=1000)
    await phalanx.submit("head", role(cpu=4), timeLimitSeconds=500)
    await phalanx.job("head")
    await phalanx.submit("long", role(), timeLimitSeconds=5000)
    await run(phalanx, "short", role(), timeLimitSeconds=100)

    async def estimated():
        rows = await phalanx.sql(
            "SELECT * FROM pending_jobs WHERE estimated_start IS NOT NULL ORDER BY position"
        )
        return rows if len(rows) == 2 else None

    head, long = await phalanx.until(estimated)

    assert round((head["promised_start"] - old["started_at"]).total_seconds()) == 1000
    assert head["estimated_start"] == head["promised_start"]
    assert long["promised_start"] is None
    assert abs((long["estimated_start"] - old["started_at"]).total_seconds() - 1500) <= 1


@pytest.mark.parametrize("restarts", [False, True])
async def test_predicted_order_backfills_the_owner_whose_jobs_have_been_short(phalanx, restarts):
    phalanx.configure(scheduling={"backfill": {"order": "predicted"}})
    await phalanx.cluster.add_node("n", cpu=4)
    await phalanx.start()
    await phalanx.submit("history", role(command="sleep 0"), user="quick")
    await phalanx.job("history", state="succeeded")
    if restarts:
        await phalanx.stop("scheduler")
        await phalanx.start("scheduler")
    await run(phalanx, "old", role(cpu=3), timeLimitSeconds=1000)
    await run(phalanx, "filler", role(), timeLimitSeconds=1000)
    for name, cpu, limit in (("head", 4, 100), ("unknown", 1, 100), ("quick", 1, 500)):
        await phalanx.submit(name, role(cpu=cpu), user=name, timeLimitSeconds=limit)
        await phalanx.job(name, reason="InsufficientResources")

    await phalanx.command("cancel", "filler")

    await phalanx.job("quick", state="running")


async def test_freed_room_is_held_across_a_restart_until_the_victim_is_gone(phalanx):
    await phalanx.cluster.add_node("n", cpu=4)
    await phalanx.start()
    await run(phalanx, "low", slow_to_stop(cpu=2, seconds=30))
    await phalanx.submit("high", role(replicas=4), priority=9)
    (eviction,) = await phalanx.rows("preemptions", 1)
    await phalanx.stop("scheduler")
    await phalanx.start("scheduler")

    await phalanx.submit("other", role())
    await phalanx.job("high", state="pending", reason="WaitingForVictims")
    await phalanx.rows("pending_jobs", 1, name="other", position=3)
    assert [pod["metadata"]["name"] for pod in await phalanx.cluster.pods(phalanx.namespace)] == [
        eviction["pod"]
    ]
    await phalanx.cluster.delete(
        f"/api/v1/namespaces/{phalanx.namespace}/pods/{eviction['pod']}", gracePeriodSeconds=0
    )

    await phalanx.job("high", state="running", running=4)
    await phalanx.rows("preemptions", 1)


async def test_a_pod_under_a_disruption_budget_is_no_victim(phalanx):
    await phalanx.cluster.add_node("n", cpu=2)
    await phalanx.start()
    await run(phalanx, "lowest", role(), priority=1)
    await run(phalanx, "middle", role(), priority=5)
    await protect(phalanx, {"phalanx/job": "lowest"}, 1)
    await phalanx.stop("observer")
    await phalanx.start("observer")

    await run(phalanx, "high", role(), priority=9)

    await phalanx.rows("preemptions", 1, job="middle")
    await phalanx.job("lowest", state="running", attempt=1)


async def test_a_refused_eviction_is_given_up_and_the_victim_gang_is_repaired(phalanx):
    phalanx.configure(scheduling={"preemption": {"holdSeconds": 3}})
    await phalanx.cluster.add_node("n", cpu=2)
    await phalanx.start()
    await run(phalanx, "low", role("guarded"), role("free"))
    await phalanx.stop("binder")
    await phalanx.submit("high", role(cpu=2), priority=9)
    await phalanx.job("high", reason="WaitingForVictims")
    await protect(phalanx, {"phalanx/role": "guarded"}, 1)
    await phalanx.sql(
        "UPDATE {store}.pods SET evict_until = now() + interval '3 seconds' WHERE stop = 'evict'"
    )

    await phalanx.start("binder")

    await phalanx.rows("job_events", 1, name="low", type="repaired")
    await phalanx.job("low", state="running", running=2, attempt=1)
    await phalanx.job("high", state="pending", reason="InsufficientResources")
    await phalanx.rows("pods", 1, job="low", role="guarded")
    await phalanx.rows("preemptions", 1)


async def test_a_changed_config_takes_effect_and_a_bad_one_does_not(phalanx):
    phalanx.configure(queues=[{"name": "team", "max": {"cpu": 1}}])
    await phalanx.cluster.add_node("n", cpu=8)
    process = phalanx.spawn("all")
    await phalanx.submit("job", role(replicas=2), queue="team")
    await phalanx.job("job", reason="ExceedsQueueMax")

    phalanx.config.write_text(
        phalanx.config.read_text().replace("name: team", "name: team\n  parent: nowhere")
    )
    await phalanx.until(lambda: 'queue \\"team\\" has the parent' in process.log.read_text())
    await phalanx.submit("small", role(), queue="team")
    await phalanx.job("small", state="running")
    phalanx.configure(queues=[{"name": "team", "max": {"cpu": 3}}])

    await phalanx.job("job", state="running")
    await phalanx.rows("queues", 1, name="team", resource="cpu", max=3, used=3)
