"""Native jobs beside jobs from Kafka, and beside the real kube-scheduler."""

import subprocess

import pytest

from tests.rig.gates import Gate
from tests.rig.installation import role
from tests.rig.native import scheduled_condition


@pytest.fixture
def kube_scheduler(sandbox, tmp_path):
    command = [sandbox.bin / "kube-scheduler", f"--kubeconfig={sandbox.kubeconfig}"]
    with (tmp_path / "kube-scheduler.log").open("wb") as log:
        process = subprocess.Popen(
            [*command, "--secure-port=0", "--leader-elect=false"], stdout=log, stderr=log
        )
    yield
    process.kill()
    process.wait()


async def test_kafka_and_native_jobs_evict_each_other_by_priority(phalanx, native):
    await phalanx.cluster.add_node("n", cpu=2)
    await native.priority_class("urgent", 100)
    await native.priority_class("polite", 50, preemptionPolicy="Never")
    await phalanx.start()
    await native.group("low", 2)
    await native.pods("low", 2)
    await phalanx.job("low", state="running")
    await native.pod("polite", priorityClassName="polite")
    await phalanx.job("polite", priority=50, reason="InsufficientResources")
    await native.delete("v1", "Pod", "polite")
    await phalanx.job("polite", state="cancelled")

    await phalanx.submit("middle", role(replicas=2), priority=10)
    await phalanx.job("middle", state="running")
    await native.group("high", 2, priorityClassName="urgent")
    await native.pods("high", 2)
    await phalanx.job("high", state="running", priority=100)

    evictions = await phalanx.sql("SELECT job, for_job, ground FROM preemptions ORDER BY at")
    assert [tuple(row.values()) for row in evictions] == [
        *[("low", "middle", "priority")] * 2,
        *[("middle", "high", "priority")] * 2,
    ]
    await phalanx.job("middle", state="pending", attempt=2)
    await phalanx.job("low", state="cancelled", reason="Evicted")


async def test_nothing_is_evicted_for_pods_whose_binding_would_be_refused(phalanx, native):
    await phalanx.cluster.add_node("n", cpu=2)
    await native.priority_class("urgent", 100)
    await phalanx.start()
    await phalanx.submit("low", role(replicas=2))
    await phalanx.job("low", state="running")
    async with phalanx.cluster.refusing_bindings(phalanx.namespace):
        await native.group("high", 2, priorityClassName="urgent")
        await native.pods("high", 2)
        refusals = "SELECT message FROM job_events WHERE name = 'high' AND reason = 'PodRefused' OFFSET 1"
        (again, *_) = await phalanx.until(lambda: phalanx.sql(refusals))

        assert "no binding here" in again["message"]
        assert await phalanx.sql("SELECT FROM preemptions") == []
    await phalanx.job("high", state="running", running=2)


async def test_kube_schedulers_pods_are_neither_bound_nor_evicted(kube_scheduler, phalanx, native):
    await phalanx.cluster.add_node("n", cpu=3)
    await native.priority_class("urgent", 100)
    await phalanx.start()
    await native.group("g", 2, priorityClassName="urgent")
    await native.pod("theirs", "g", cpu=2, schedulerName="default-scheduler")
    await native.pod("picky", schedulerName="default-scheduler", nodeSelector={"zone": "none"})
    await phalanx.rows("nodes", 1, resource="cpu", foreign_used=2)

    await native.pods("g", 2)
    await phalanx.job("g", state="pending", replicas=2, reason="TooLarge")
    await native.pod("small")

    await phalanx.job("small", state="running")
    assert await native.nodes() == {"theirs": "n", "small": "n", "picky": None, "g-0": None, "g-1": None}
    assert "node affinity" in scheduled_condition(await native.get("v1", "Pod", "picky"))["message"]
    assert len(await phalanx.rows("jobs")) == 2


async def test_a_gang_whose_planned_room_is_taken_does_not_stay_partial(
    kube_scheduler, phalanx, native, monkeypatch
):
    phalanx.configure(scheduling={"repairSeconds": 1})
    gate = Gate(monkeypatch, "phalanx.binder.calling.Caller.carry_out")
    await phalanx.cluster.add_node("n", cpu=2)
    await phalanx.start()
    await native.pod("probe", cpu=0, schedulerName="default-scheduler", run="sleep 0")
    await native.status("v1", "Pod", "probe", phase="Succeeded")
    await native.group("g", 2)
    await native.pods("g", 2)
    await phalanx.until(gate.reached.is_set)
    await native.pod("theirs", schedulerName="default-scheduler")
    await native.status("v1", "Pod", "theirs", phase="Running")

    gate.open()

    await phalanx.rows("pods", 1, state="failed", reason="OutOfcpu")
    await native.pods("g", 1, first=2)
    await phalanx.rows("pods", 1, state="cancelled", reason="RepairTimeout")
    await native.pods("g", 1, first=3)
    await phalanx.job("g", state="pending", running=0, reason="TooLarge")
    await native.delete("v1", "Pod", "theirs")
    await phalanx.job("g", state="running", running=2)
    assert await phalanx.sql("SELECT FROM preemptions") == []
