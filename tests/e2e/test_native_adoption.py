"""Native pods become jobs, and follow their groups and their controllers."""

import pytest

from tests.rig.native import KUBE_BATCH, KUBE_BATCH_2, OLD_PLUGINS, PLUGINS, VOLCANO, template


@pytest.fixture
async def eight_cores(phalanx):
    await phalanx.cluster.add_node("n", cpu=8)
    await phalanx.start()


async def test_a_pod_with_no_group_is_a_job_of_its_own(phalanx, native, eight_cores):
    await native.pod("theirs", schedulerName="default-scheduler")
    await native.pod("good", run="sleep 0.5", labels={"team": "a"})
    await native.pod("bad", run="sleep 0.5; exit 3")
    await native.pod("huge", cpu=9)

    good = await phalanx.job("good", state="succeeded")
    bad = await phalanx.job("bad", state="failed")
    await phalanx.job("huge", reason="TooLarge")
    await native.delete("v1", "Pod", "huge")
    await phalanx.job("huge", state="cancelled", reason="Deleted")

    assert (good["source"], good["queue"], good["labels"]) == ("native", "default", '{"team": "a"}')
    assert "pod bad failed with exit code 3" in bad["message"]
    assert await phalanx.history("good") == ["accepted", "starting", "running", "succeeded"]
    assert await native.nodes() == {"good": "n", "bad": "n", "theirs": None}
    assert len(await phalanx.rows("jobs")) == 3


async def test_in_every_dialect_pods_wait_for_their_group_and_for_each_other(phalanx, native):
    await phalanx.cluster.add_node("n", cpu=15)
    await phalanx.start()
    groups = dict(zip("abcde", (VOLCANO, KUBE_BATCH, KUBE_BATCH_2, PLUGINS, OLD_PLUGINS), strict=True))
    for name, api in groups.items():
        await native.pods(name, 2, api)
    await phalanx.rows("jobs", 5, reason="WaitingForPodGroup", replicas=2)
    for name, api in groups.items():
        await native.group(name, 3, api)
    await phalanx.rows("jobs", 5, reason="WaitingForPods", message="needs 3 of its pods; it has 2")
    assert set((await native.nodes()).values()) == {None}

    for name, api in groups.items():
        await native.pods(name, 1, api, first=2)

    await phalanx.rows("jobs", 5, state="running", running=3, min_available=3)
    assert await phalanx.history("a") == ["accepted", "starting", "running"]
    assert await phalanx.rows("nodes", 1, resource="cpu", used=15, foreign_used=0)


async def test_a_job_that_runs_in_waves_is_one_job_and_the_next_in_its_group_is_another(
    phalanx, native, eight_cores
):
    await native.group("g", 3)
    await native.job("first", 4, template("g", run="sleep 0.3"), parallelism=3, completionMode="Indexed")
    first = await phalanx.job("g", state="succeeded")

    await native.job("second", 2, template("g"))
    second = await phalanx.job("g", state="pending", replicas=2)

    assert (first["succeeded"], first["replicas"], first["attempt"]) == (4, 4, 1)
    assert (second["reason"], second["succeeded"]) == ("WaitingForPods", 0)


async def test_a_replacement_takes_the_place_of_a_lost_pod(phalanx, native, eight_cores):
    await native.group("g", 2)
    await native.pods("g", 2)
    await phalanx.job("g", state="running")

    await native.delete("v1", "Pod", "g-0")
    await phalanx.job("g", reason="Repairing")
    await native.pods("g", 1, first=2)

    job = await phalanx.job("g", state="running", running=2, reason="")
    assert (job["replicas"], job["attempt"]) == (2, 1)
    assert await phalanx.rows("pods", 1, name="g-2", index=0, role="main", node="n")


async def test_live_edits_of_a_group_start_what_waits_and_stop_nothing(phalanx, native):
    phalanx.configure(scheduling={"repairSeconds": 0.1})
    await phalanx.cluster.add_node("n", cpu=2)
    await phalanx.start()
    await native.queue("other")
    await native.group("g", 3)
    await native.pods("g", 3)
    await phalanx.job("g", reason="TooLarge")

    await native.edit(VOLCANO, "PodGroup", "g", spec={"minMember": 0})
    await phalanx.job("g", running=2, min_available=1)
    await native.edit(VOLCANO, "PodGroup", "g", spec={"minMember": 5, "queue": "other"})
    await phalanx.job("g", running=2, min_available=2, queue="other")
    await native.delete(VOLCANO, "PodGroup", "g")
    await phalanx.rows("pods", 1, reason="WaitingForPodGroup")
    await phalanx.cluster.add_node("m", cpu=1)
    await native.pod("later")

    await phalanx.job("later", state="running")
    assert await phalanx.job("g", running=2, queue="other", attempt=1)
    assert await native.nodes() == {"g-0": "n", "g-1": "n", "g-2": None, "later": "m"}


async def test_gated_pods_wait_until_their_gates_are_removed(phalanx, native, eight_cores):
    await native.group("g", 2)
    await native.pod("free", "g")
    await native.pod("gated", "g", schedulingGates=[{"name": "example.com/quota"}])
    job = await phalanx.job("g", reason="SchedulingGated")
    assert "example.com/quota" in job["message"]

    await native.edit("v1", "Pod", "gated", spec={"schedulingGates": None, "nodeSelector": {"zone": "b"}})
    await phalanx.job("g", reason="NoMatchingNodes")
    await phalanx.cluster.add_node("b", cpu=1, labels={"zone": "b"})

    await phalanx.job("g", state="running", replicas=2)
    assert await native.nodes() == {"free": "n", "gated": "b"}


async def test_a_gang_needs_the_minimum_of_each_task(phalanx, native, eight_cores):
    await native.group("g", 3, minTaskMember={"ps": 1, "worker": 2})
    await native.pods("g", 2, cpu=2, annotations={"volcano.sh/task-spec": "worker"})
    await native.pods("g", 2, first=2, cpu=1, annotations={"volcano.sh/task-spec": "worker"})
    await phalanx.job("g", replicas=4, message='needs 1 of the task "ps"; it has 0')

    await native.pod("ps", "g", cpu=4, labels={"volcano.sh/task-spec": "ps"})

    await phalanx.job("g", state="running", running=3)
    assert await phalanx.rows("pods", 1, role="ps", state="running")
    assert await phalanx.rows("pods", 4, role="worker")
