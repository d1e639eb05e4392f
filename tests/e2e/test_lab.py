"""Users' caps, budgets and windows, on live services."""

import time

from tests.rig.installation import role


async def test_a_user_at_their_cap_holds_back_nobody_else(phalanx):
    phalanx.configure(queues=[{"name": "default", "perUser": {"max": {"cpu": 2}}}])
    await phalanx.cluster.add_node("n", cpu=8, memory="16Gi")
    await phalanx.start()

    await phalanx.submit("sweep", user="a", array={"indexes": "0-99"})
    await phalanx.submit("other", user="b")

    await phalanx.job("other", state="running")
    await phalanx.job("sweep", array_index=2, reason="UserAtMax")
    await phalanx.rows("jobs", 2, name="sweep", state="running")
    await phalanx.rows("queues", 1, resource="cpu", user_max=2)


async def test_a_budget_runs_out_outlives_its_scheduler_and_is_raised(phalanx):
    def with_hours(hours):
        return [{"name": "default", "budget": {"resourceHours": {"cpu": hours}, "period": "month"}}]

    phalanx.configure(queues=with_hours(10), prices={"cpu": 3600})
    await phalanx.cluster.add_node("n", cpu=4000, memory="16Gi")
    await phalanx.start()
    await phalanx.submit("first", role(cpu=1000, command="sleep 2"), timeLimitSeconds=35)
    await phalanx.job("first", state="succeeded")
    (used,) = await phalanx.rows("usage", 1, resource="cpu")
    await phalanx.stop("scheduler")
    await phalanx.start("scheduler")

    await phalanx.submit("second", role(cpu=1000), timeLimitSeconds=35)
    await phalanx.submit("small", timeLimitSeconds=60)
    await phalanx.job("second", reason="OverBudget")
    await phalanx.job("small", state="running")
    longer = await phalanx.ask("update", "small", timeLimitSeconds=35000)
    (queue,) = await phalanx.rows("queues", 1, resource="cpu", used=1)
    phalanx.configure(queues=with_hours(20))

    assert (longer["type"], "of its 10 hours left this month" in longer["message"]) == ("rejected", True)
    assert (queue["budget_hours"], 0 < queue["budget_hours_left"] < 9.5) == (10, True)
    assert (queue["budget_renews_at"].day, round(used["cost"])) == (1, round(used["resource_seconds"]))
    await phalanx.rows("pods", job="second")


async def window(phalanx, name, start, end, **fields):
    now = time.time()
    body = {"name": name, "nodeSelector": {"rack": "r1"}, "start": now + start, "end": now + end} | fields
    return await phalanx.answer_to({"addWindow": body})


async def test_only_what_ends_before_maintenance_starts_on_its_nodes(phalanx):
    await phalanx.cluster.add_node("n", cpu=4, memory="16Gi", labels={"rack": "r1"})
    await phalanx.start()
    await window(phalanx, "repair", 600, 1200)

    await phalanx.submit("long", timeLimitSeconds=3600)
    await phalanx.submit("short", timeLimitSeconds=300)
    await phalanx.job("short", state="running")
    waiting = await phalanx.job("long", reason="Window")
    longer = await phalanx.ask("update", "short", timeLimitSeconds=900)
    await phalanx.rows("windows", 1, name="repair")
    await phalanx.answer_to({"removeWindow": {"name": "repair"}})

    assert ("repair" in waiting["message"], "repair" in longer["message"]) == (True, True)
    await phalanx.job("long", state="running")
    assert (await phalanx.answer_to({"removeWindow": {"name": "repair"}}))["reason"] == "NotFound"


async def test_a_window_clears_its_nodes_for_its_queue_and_gives_them_back(phalanx):
    phalanx.configure(queues=[{"name": "default"}, {"name": "sales"}])
    await phalanx.cluster.add_node("n", cpu=4, memory="16Gi", labels={"rack": "r1"})
    await phalanx.start()
    await phalanx.submit("endless", role(cpu=4))
    await phalanx.job("endless", state="running")

    answer = await window(phalanx, "demo", 1, 6, queues=["sales"])
    await phalanx.job("endless", reason="Window")
    await phalanx.submit("demo", role(cpu=4, command="sleep 0.2"), queue="sales")

    demo, back = await phalanx.job("demo", state="succeeded"), await phalanx.job("endless", state="running")
    (evicted,) = await phalanx.rows("preemptions", 1)
    assert "1 job will be evicted" in answer["message"]
    assert (evicted["ground"], evicted["for_job"]) == ("window", "demo")
    assert demo["finished_at"] < (await phalanx.rows("pods", job="endless", state="running"))[0]["started_at"]
    assert back["attempt"] == 2


async def test_a_window_names_the_jobs_that_may_stay_and_counts_the_others(phalanx):
    await phalanx.cluster.add_node("n", cpu=8, memory="16Gi", labels={"rack": "r1"})
    await phalanx.start()
    await phalanx.submit("guarded")
    await phalanx.submit("pinned", preemptible=False)
    await phalanx.submit("sweep", array={"indexes": "0-2"})
    await phalanx.rows("jobs", 5, state="running")

    await phalanx.cluster.create(
        f"/apis/policy/v1/namespaces/{phalanx.namespace}/poddisruptionbudgets",
        {"metadata": {"name": "keep"}, "spec": {"selector": {"matchLabels": {"phalanx/job": "guarded"}}}},
    )
    await phalanx.until(
        lambda: phalanx.sql("SELECT name FROM {store}.disruption_budgets WHERE name = 'keep'")
    )
    answer = await window(phalanx, "repair", 600, 1200)

    assert answer["message"].split("; ") == [
        "takes 1 node",
        "3 jobs will be evicted if still running at its start",
        f"warning: these jobs are never evicted, and may stay: {phalanx.namespace}/pinned",
        f"warning: these jobs have a PodDisruptionBudget, and may stay: {phalanx.namespace}/guarded",
    ]


async def test_a_teams_topic_cannot_add_a_window_or_force(phalanx):
    phalanx.configure(kafka={"intakeTopics": [{"name": f"{phalanx.prefix}.team", "queues": ["default"]}]})
    await phalanx.start("intake")
    await phalanx.submit("job")
    await phalanx.job("job")
    force = {"name": "job", "namespace": phalanx.namespace, "timeLimitSeconds": 9, "force": True}

    for command in ({"addWindow": {"name": "mine", "start": 1, "end": 4e9}}, {"update": force}):
        assert (await phalanx.answer_to(command, topic="team"))["reason"] == "Forbidden"
