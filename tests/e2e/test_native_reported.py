"""Situations that users have reported against other schedulers, with the real Job controller."""

from pathlib import Path

from tests.rig import endings
from tests.rig.native import VOLCANO, template

REPORTED = Path(__file__).parent / "manifests" / "reported"


async def test_a_lost_slot_is_kept_while_the_controller_backs_off(phalanx, native):
    manifest = REPORTED / "repair-lost-slot-goes-to-a-waiting-job.yaml"
    await phalanx.start()
    await native.apply(manifest, 1)
    lost, _ = await phalanx.rows("pods", 2, job="b-gang", state="running")
    await native.apply(manifest, 2)
    await phalanx.job("b-other", reason="InsufficientResources")

    await phalanx.cluster.end_pod(lost, {"phase": "Failed"})

    await phalanx.rows("job_events", 1, name="b-gang", type="repaired")
    assert await phalanx.history("b-other") == ["accepted"]


async def test_a_job_that_is_made_again_at_once_does_not_start_on_the_last_ones_successes(phalanx, native):
    manifest = REPORTED / "restart-old-successes-start-a-partial-gang.yaml"
    await phalanx.start()
    await native.apply(manifest, 1)
    first, *_ = await phalanx.rows("pods", 3, state="running")
    await phalanx.cluster.end_pod(first, endings.exited(0))
    await phalanx.job("f-gang", succeeded=1)
    await phalanx.cluster.patch("/api/v1/nodes/f-2", {"spec": {"unschedulable": True}})
    await phalanx.rows("nodes", name="f-2", unschedulable=True)

    await native.delete("batch/v1", "Job", "f-gang", propagationPolicy="Background")
    await native.apply(manifest, 1, only="Job")

    await phalanx.job("f-gang", state="pending", reason="TooLarge", succeeded=0)
    assert list((await native.nodes()).values()) == [None] * 3


async def test_a_group_that_could_never_run_keeps_no_other_from_being_admitted(phalanx, native):
    manifest = REPORTED / "admission-a-hopeless-group-blocks-the-next.yaml"
    await phalanx.start()
    await native.apply(manifest, 1)
    await phalanx.job("wide", reason="TooLarge")

    await native.apply(manifest, 2)

    assert await native.status(VOLCANO, "PodGroup", "small", phase="Inqueue")


async def test_a_group_beyond_its_pool_is_admitted_where_the_config_says_so(phalanx, native):
    await phalanx.start()
    await native.apply(REPORTED / "admission-no-scale-from-zero.yaml")
    status = await native.status(VOLCANO, "PodGroup", "fromzero", phase="Pending")
    assert status["conditions"][0]["reason"] == "TooLarge"

    phalanx.configure(adoption={"admitBeyondPool": True})

    assert await native.status(VOLCANO, "PodGroup", "fromzero", phase="Inqueue")


async def test_spark_drivers_do_not_fill_their_queue(phalanx, native):
    manifest = REPORTED / "spark-drivers-fill-the-queue.yaml"
    await phalanx.start()
    await native.apply(manifest, 1)
    await phalanx.job("app1", state="running")
    await native.apply(manifest, 2)
    await phalanx.job("app2", reason="QueueAtMax")
    await phalanx.submit("from-kafka", queue="qs")
    assert "admitted groups" in (await phalanx.job("from-kafka", reason="QueueAtMax"))["message"]

    await native.apply(manifest, 3)

    await phalanx.job("app1", running=2)
    assert {name for name, node in (await native.nodes()).items() if node} == {"app1-driver", "app1-exec"}
    await phalanx.command("cancel", "from-kafka")
    for name in ("app1-driver", "app1-exec"):
        await native.delete("v1", "Pod", name)
    await native.delete(VOLCANO, "PodGroup", "app1")
    await phalanx.job("app2", running=2)


async def test_volcanos_pods_wait_for_the_group_that_its_controller_adds_later(phalanx, native):
    phalanx.configure(scheduling={"schedulerNames": ["volcano"]})
    await phalanx.cluster.add_node("n", cpu=2)
    await phalanx.start()
    metadata = {"annotations": {"scheduling.volcano.sh/group-min-member": "3"}}
    spec = {"parallelism": 3, "template": template(schedulerName="volcano")}
    group = (
        "podgroup-"
        + (await native.create("batch/v1", "Job", "late", None, metadata, spec=spec))["metadata"]["uid"]
    )
    await phalanx.job(group, reason="WaitingForPodGroup", replicas=3)

    await native.group(group, 3)
    for name in await native.nodes():
        await native.edit(
            "v1", "Pod", name, metadata={"annotations": {"scheduling.k8s.io/group-name": group}}
        )

    await phalanx.job(group, reason="TooLarge")
    await phalanx.cluster.add_node("m", cpu=1)
    await phalanx.job(group, running=3)
    assert len(await phalanx.rows("jobs")) == 1


async def test_a_queue_that_cannot_be_used_tells_its_jobs_why(phalanx, native):
    await phalanx.start()
    await native.queue("orphan", parent="nobody")
    await native.group("g", 1, queue="orphan")
    await native.pods("g", 1)

    assert 'has the parent "nobody"' in (await phalanx.job("g", reason="UnknownQueue"))["message"]
    await phalanx.submit("k", queue="orphan")
    assert 'has the parent "nobody"' in (await phalanx.rows("rejections", 1))[0]["message"]
