"""The manifests of other schedulers' users, unchanged, with the real Job controller."""

from pathlib import Path

from tests.rig.cluster import GPU
from tests.rig.native import KUBE_BATCH, PLUGINS, VOLCANO, scheduled_condition
from tests.rig.witness import witnessing

MANIFESTS = Path(__file__).parent / "manifests"


async def test_a_kube_batch_gang_waits_whole_between_two_elastic_jobs(phalanx, native, sandbox):
    for index in range(3):
        await phalanx.cluster.add_node(f"n{index}", cpu=20)
    await phalanx.start()

    async def all_complete():
        jobs = [await native.get("batch/v1", "Job", f"qj-{number}") for number in (1, 2, 3)]
        return all(job["status"].get("succeeded") == 60 and not job["status"].get("failed") for job in jobs)

    async with witnessing(sandbox.kubeconfig, phalanx.namespace):
        await native.apply(MANIFESTS / "kube-batch-1.yaml")
        await native.status(KUBE_BATCH, "PodGroup", "qj-1", phase="Running", running=60)
        await native.apply(MANIFESTS / "kube-batch-2.yaml")
        await phalanx.job("qj-2", state="pending", replicas=60, reason="InsufficientResources")
        await native.apply(MANIFESTS / "kube-batch-3.yaml")
        await phalanx.until(all_complete, timeout=150)

    await phalanx.rows("pods", 180, state="succeeded")
    (second,) = await phalanx.sql(
        """SELECT min(placed_at) AS first, max(placed_at) AS last FROM {store}.pods
           WHERE name LIKE 'qj-2-%'"""
    )
    assert second["first"] == second["last"]
    await phalanx.job("qj-2", state="succeeded")
    assert await phalanx.history("qj-2") == ["accepted", "starting", "running", "succeeded"]
    assert await phalanx.sql("SELECT FROM preemptions") == []
    assert len(await phalanx.rows("jobs")) == 3


async def test_an_elastic_quota_takes_back_exactly_its_guarantee(phalanx, native):
    await phalanx.cluster.add_node("n", cpu=8, gpus=5)
    await phalanx.start()
    await native.apply(MANIFESTS / "elastic-quota-1.yaml")
    await phalanx.rows("jobs", 5, state="running", queue="team-a")
    await native.status(PLUGINS, "ElasticQuota", "team-a", "team-a", used={GPU: "5"})

    await native.apply(MANIFESTS / "elastic-quota-2.yaml")

    await phalanx.rows("jobs", 1, state="running", queue="team-b")
    (waiting,) = await phalanx.rows("pods", 1, namespace="team-a", state="pending")
    await native.unscheduled(waiting["name"], "Unschedulable", "team-a")
    (evicted,) = await phalanx.rows("preemptions", 1)
    assert (evicted["namespace"], evicted["ground"], evicted["for_namespace"]) == (
        "team-a",
        "guarantee",
        "team-b",
    )
    assert await phalanx.job(evicted["pod"], state="cancelled", reason="Evicted")
    assert "team-b/" in (await native.events(evicted["pod"], "Preempted"))[0]["message"]
    assert await native.status(PLUGINS, "ElasticQuota", "team-a", "team-a", used={GPU: "4"})
    assert await native.status(PLUGINS, "ElasticQuota", "team-b", "team-b", used={GPU: "1"})
    bound = [pod for pod in await phalanx.cluster.pods("team-a") if pod["status"]["phase"] == "Running"]
    assert [scheduled_condition(pod)["status"] for pod in bound] == ["True"] * 4


async def test_a_volcano_group_with_no_pods_is_admitted(phalanx, native):
    await phalanx.cluster.add_node("n", cpu=4)
    await phalanx.start()

    await native.apply(MANIFESTS / "volcano-no-pods-yet.yaml")

    await native.status(VOLCANO, "PodGroup", "mnist", phase="Inqueue")
    await native.status(VOLCANO, "Queue", "research", state="Open", inqueue=1, pending=0)
    assert await phalanx.rows("queues", 1, name="research", resource="cpu", min=4, max=8, weight=2)
