"""What Phalanx writes back, and what it makes of queues in the cluster and of bad objects."""

import subprocess
import sys
import time

import yaml

from phalanx.adapters.kubernetes.client import Kubernetes, Refused
from phalanx.observer.native.pacing import Paced
from phalanx.runtime.service import run_beside
from tests.rig.gates import Gate
from tests.rig.installation import role
from tests.rig.native import KUBE_BATCH, OLD_PLUGINS, PLUGINS, VOLCANO, scheduled_condition
from tests.rig.waiting import until

CRDS = "/apis/apiextensions.k8s.io/v1/customresourcedefinitions"


async def test_each_dialect_gets_its_own_phases_and_counts(phalanx, native):
    await phalanx.start()
    groups = {"v": VOLCANO, "k": KUBE_BATCH, "p": PLUGINS}
    for name, api in groups.items():
        await native.group(name, 2, api)
        await native.pods(name, 2, api, run="sleep 2")
    for name, phase in (("v", "Inqueue"), ("k", "Pending"), ("p", "Scheduling")):
        await native.status(groups[name], "PodGroup", name, phase=phase)
    await native.events("v-0", "FailedScheduling")
    (condition,) = (await native.status(KUBE_BATCH, "PodGroup", "k", phase="Pending"))["conditions"]
    assert (condition["type"], condition["status"]) == ("Unschedulable", "True")
    assert (await native.unscheduled("p-1", "Unschedulable"))["message"].startswith(condition["reason"])

    await phalanx.cluster.add_node("n", cpu=6)

    for name, phase in (("v", "Completed"), ("k", "Running"), ("p", "Finished")):
        await native.status(groups[name], "PodGroup", name, phase=phase, succeeded=2, running=0)
    assert (await native.events("v-0", "Scheduled"))[0]["message"] == "Assigned to n"
    assert len(await native.events("v-0", "FailedScheduling")) == 1
    assert scheduled_condition(await native.get("v1", "Pod", "v-0"))["status"] == "True"


async def test_a_group_is_not_called_unknown_while_its_minimum_is_being_bound(phalanx, native, monkeypatch):
    gate = Gate(monkeypatch, "phalanx.adapters.kubernetes.pods.bind_pod")
    await phalanx.cluster.add_node("n", cpu=2)
    await native.group("g", 2)
    await native.pods("g", 2)
    await phalanx.start()
    await phalanx.job("g", running=1)
    await native.group("later", 1)

    await native.status(VOLCANO, "PodGroup", "later", phase="Inqueue")
    assert "status" not in await native.get(VOLCANO, "PodGroup", "g")
    gate.open()
    await native.status(VOLCANO, "PodGroup", "g", phase="Running")


async def test_writes_slow_down_while_many_pods_are_being_bound():
    lane, times = Paced(500, 10, shadow=False), []

    async def write():
        times.append(time.monotonic())

    for about in range(3):
        lane.offer(about, "", write, 0)
    await run_beside(until(lambda: len(times) == 3), [lane.run(is_in_a_rush=lambda: True)])

    assert times[-1] - times[0] > 0.03


async def test_only_the_pods_that_a_node_would_help_look_unschedulable(phalanx, native):
    await phalanx.cluster.add_node("n", cpu=1)
    await native.create(PLUGINS, "ElasticQuota", "quota", spec={"max": {"cpu": 2}})
    await phalanx.start()
    await native.pod("first")
    await phalanx.job("first", state="running", queue=phalanx.namespace)
    await native.status(PLUGINS, "ElasticQuota", "quota", used={"cpu": "1"})

    await native.pod("second")
    await native.pod("third")
    await native.pod("too-much", cpu=3)

    assert "InsufficientResources" in (await native.unscheduled("second", "Unschedulable"))["message"]
    await native.unscheduled("third", "QueueAtMax")
    await phalanx.cluster.add_node("m", cpu=8)
    await phalanx.job("third", reason="QueueAtMax")
    await native.unscheduled("too-much", "ExceedsQueueMax")


async def test_groups_are_admitted_within_their_queues_cap(phalanx, native):
    await phalanx.cluster.add_node("n", cpu=16)
    await native.queue("capped", capability={"cpu": 8})
    await phalanx.start()
    await native.group("a", 1, queue="capped", minResources={"cpu": 6})
    await native.status(VOLCANO, "PodGroup", "a", phase="Inqueue")
    await native.group("b", 1, queue="capped", minResources={"cpu": 6})
    (condition,) = (await native.status(VOLCANO, "PodGroup", "b", phase="Pending"))["conditions"]
    await native.status(VOLCANO, "Queue", "capped", pending=1, inqueue=1)

    await native.pod("a-0", "a", cpu=6)
    await native.status(VOLCANO, "Queue", "capped", pending=1, inqueue=0, running=1, allocated={"cpu": "6"})
    await native.delete(VOLCANO, "PodGroup", "a")
    await native.delete("v1", "Pod", "a-0")

    await native.status(VOLCANO, "PodGroup", "b", phase="Inqueue", conditions=[])
    await native.status(VOLCANO, "Queue", "capped", pending=0, inqueue=1, allocated={"cpu": "0"})
    assert condition["reason"] == "QueueAtMax"


async def test_a_bad_object_gets_an_event_and_stops_nothing_else(phalanx, native):
    phalanx.configure(queues=[{"name": "both", "max": {"cpu": 3}, "namespaces": ["elsewhere"]}])
    await phalanx.cluster.add_node("n", cpu=8)
    await phalanx.start()
    await native.queue("both", capability={"cpu": 1})
    await native.queue("orphan", parent="nowhere")
    await native.queue("odd", KUBE_BATCH, capability={"memory": "16GB"})
    await native.group("bad", -1)
    await native.group("good", 1, fieldOfTomorrow={"mode": "hard"})
    await native.group("barred", 1, queue="both")
    for group in ("bad", "good", "barred"):
        await native.pods(group, 1)

    await phalanx.job("good", state="running")
    await native.unscheduled("bad-0", "InvalidPodGroup")
    await native.unscheduled("barred-0", "Forbidden")
    for name, reason, words in (
        ("both", "NotUsed", "the config file"),
        ("orphan", "NotUsed", '"nowhere"'),
        ("odd", "Invalid", "spec.capability.memory"),
        ("bad", "Invalid", "spec.minMember"),
        ("good", "IgnoredFields", "spec.fieldOfTomorrow"),
    ):
        assert words in (await native.events(name, reason))[0]["message"]
    assert await phalanx.rows("queues", 1, name="both", resource="cpu", max=3)


async def test_a_dialect_that_cannot_be_read_stops_only_its_own_waiting_pods(phalanx, native, monkeypatch):
    await phalanx.cluster.add_node("n", cpu=8)
    await native.queue("kept", capability={"cpu": 4})
    await native.group("old", 1, queue="kept")
    await native.pods("old", 1)
    await phalanx.start()
    await phalanx.job("old", state="running")
    await phalanx.stop("observer")
    for name, api in (("v", VOLCANO), ("p", PLUGINS)):
        await native.group(name, 2, api)
        await native.pods(name, 2, api)
    allowed = Kubernetes.open

    def denying(client, method, path, *rest, **options):
        if path.startswith(f"/apis/{VOLCANO}/"):
            raise Refused(403, b"forbidden")
        return allowed(client, method, path, *rest, **options)

    with monkeypatch.context() as patch:
        patch.setattr(Kubernetes, "open", denying)
        await phalanx.start("observer")
        await phalanx.submit("kafka", role(), queue="kept")
        for name in ("kafka", "p"):
            await phalanx.job(name, state="running")
        waiting = await phalanx.job("v", state="pending", reason="WaitingForPodGroup")

    assert "cannot be read" in waiting["message"] and "403" in waiting["message"]
    await phalanx.job("v", state="running", min_available=2)
    assert await phalanx.job("old", state="running", queue="kept", attempt=1)


async def test_a_crd_may_be_installed_later(phalanx, native):
    printed = subprocess.check_output([sys.executable, "-m", "phalanx", "crds", "scheduler-plugins"])
    name = "podgroups.scheduling.sigs.k8s.io"
    (crd,) = (each for each in yaml.safe_load_all(printed) if each["metadata"]["name"] == name)
    client = phalanx.cluster.client

    async def is_gone():
        return await client.find(f"{CRDS}/{name}") is None

    await phalanx.cluster.add_node("n", cpu=1)
    await phalanx.cluster.delete(f"{CRDS}/{name}")
    await phalanx.until(is_gone)
    try:
        await phalanx.start()
        await native.pods("g", 1, OLD_PLUGINS)
        await phalanx.job("g", reason="WaitingForPodGroup")
    finally:
        await client.request("POST", CRDS, crd)
    await phalanx.until(lambda: client.find(native.path(OLD_PLUGINS, "PodGroup")))
    await native.group("g", 1, OLD_PLUGINS)

    await native.status(OLD_PLUGINS, "PodGroup", "g", phase="Running")
