"""The simulated kubelets, against the real API server."""

import asyncio
import secrets
import time

import pytest

from phalanx.adapters.kubernetes.client import MERGE_PATCH, connect
from phalanx.config.settings import KubernetesSettings
from phalanx.sandbox.kubelets.pods import TERMINATION_ANNOTATION, Ending, ending_of
from phalanx.sandbox.seeding import takes_pods


class Machine:
    """A node of the test's own, and a namespace for its pods."""

    def __init__(self, client):
        self.client = client
        self.name = f"kubelets-{secrets.token_hex(4)}"
        self.pods = f"/api/v1/namespaces/{self.name}/pods"

    async def run(self, name, *command, requests=None, image="busybox", metadata=None, **spec):
        container = {"name": "main", "image": image, "command": command, "resources": {"limits": requests}}
        spec = {"nodeName": self.name, "restartPolicy": "Never", "containers": [container]} | spec
        await self.client.request(
            "POST", self.pods, {"metadata": {"name": name} | (metadata or {}), "spec": spec}
        )

    async def get(self, name):
        return await self.client.find(f"{self.pods}/{name}")

    async def status(self, name, holds):
        async with asyncio.timeout(60):
            while not holds(status := (await self.get(name))["status"]):
                await asyncio.sleep(0.03)
        return status

    async def reaches(self, name, phase):
        return await self.status(name, lambda status: status["phase"] == phase)

    async def delete(self, name, **options):
        await self.client.request("DELETE", f"{self.pods}/{name}", options)

    async def gone(self, name):
        async with asyncio.timeout(60):
            while await self.get(name):
                await asyncio.sleep(0.03)

    async def set_ready(self, ready):
        status = {"status": {"conditions": [{"type": "Ready", "status": str(ready)}]}}
        await self.client.request("PATCH", f"/api/v1/nodes/{self.name}/status", status, None, MERGE_PATCH)


@pytest.fixture
async def machines(sandbox):
    made = []

    async def make(ready=True):
        made.append(machine := Machine(client))
        metadata = {"metadata": {"name": machine.name}}
        room = {"cpu": "4", "memory": "8Gi", "pods": "3", "nvidia.com/gpu": "1", "example.com/broken": "0"}
        status = {"allocatable": room, "conditions": [{"type": "Ready", "status": str(ready)}]}
        await client.request("POST", "/api/v1/nodes", metadata | {"status": status})
        await client.request("POST", "/api/v1/namespaces", metadata)
        while not await takes_pods(client, machine.name):
            await asyncio.sleep(0.03)
        return machine

    async with connect(KubernetesSettings(str(sandbox.kubeconfig))) as client:
        yield make
        for machine in made:
            await client.request("DELETE", machine.pods, {"gracePeriodSeconds": 0})
            await client.request("DELETE", f"/api/v1/nodes/{machine.name}")


@pytest.fixture
async def node(machines):
    return await machines()


def state(status):
    return status["containerStatuses"][0]["state"]


def conditions(status):
    return {each["type"]: each["status"] for each in status["conditions"]}


@pytest.mark.parametrize(
    ("command", "ending"),
    [
        (["sleep", "30"], Ending(30, 0)),
        (["/bin/sleep", "0.25"], Ending(0.25, 0)),
        (["false"], Ending(0, 1)),
        (["sh", "-c", "exit 7"], Ending(0, 7)),
        (["/bin/bash", "-c", "sleep 2; sleep .5 && exit 259;"], Ending(2.5, 3)),
        (["sh", "-c", "sleep 1\nfalse && sleep 5\n"], Ending(1, 1)),
        (["sh", "-c", "false; sleep 1"], Ending(1, 0)),
        (["sh", "-c", "python train.py; exit 0"], None),
        (["sleep", "infinity"], None),
        (["sleep"], None),
        (["python", "train.py"], None),
        ([], None),
    ],
)
def test_a_command_ends_as_it_would_in_a_shell(command, ending):
    assert ending_of(command) == ending


async def test_a_pod_runs_for_as_long_as_it_sleeps_and_succeeds(node):
    began = time.time()
    await node.run("nap", "sleep", "0.7")
    status = await node.reaches("nap", "Succeeded")
    assert time.time() - began >= 0.7
    ended = state(status)["terminated"]
    assert (ended["exitCode"], ended["reason"]) == (0, "Completed")
    assert status["startTime"] <= ended["startedAt"] <= ended["finishedAt"]
    assert conditions(status)["Ready"] == "False"


async def test_a_failing_pod_reports_its_exit_code(node):
    await node.run("false", "false")
    await node.run("seven", "sh", "-c", "sleep 0.1; exit 7")
    assert state(await node.reaches("false", "Failed"))["terminated"]["exitCode"] == 1
    assert state(await node.reaches("seven", "Failed"))["terminated"]["exitCode"] == 7


async def test_any_other_command_is_ready_until_it_is_deleted(node):
    steps = [{"name": "fetch", "image": "a"}, {"name": "proxy", "image": "a", "restartPolicy": "Always"}]
    await node.run("server", "serve", initContainers=steps, metadata={"finalizers": ["example.com/keep"]})
    status = await node.reaches("server", "Running")
    assert set(conditions(status).values()) == {"True"}
    assert [next(iter(each["state"])) for each in status["initContainerStatuses"]] == [
        "terminated",
        "running",
    ]
    await node.delete("server")
    assert state(await node.reaches("server", "Failed"))["terminated"]["exitCode"] == 143
    await node.client.request(
        "PATCH", f"{node.pods}/server", {"metadata": {"finalizers": []}}, None, MERGE_PATCH
    )
    await node.gone("server")


async def test_a_missing_image_keeps_the_pod_pending_and_its_room_taken(node):
    await node.run("stuck", "sleep", "0", image="missing", requests={"cpu": "4"})
    await node.run("late", requests={"cpu": "1"})
    await node.reaches("late", "Failed")
    status = await node.status("stuck", lambda status: "containerStatuses" in status)
    assert (status["phase"], state(status)["waiting"]["reason"]) == ("Pending", "ImagePullBackOff")
    await node.delete("stuck")
    await node.gone("stuck")


@pytest.mark.parametrize(
    ("resource", "amount"), [("cpu", "1001m"), ("nvidia.com/gpu", "1"), ("example.com/broken", "1")]
)
async def test_a_pod_that_overcommits_its_node_is_refused(node, resource, amount):
    await node.run("first", requests={"cpu": "3", "nvidia.com/gpu": "1"})
    await node.run("extra", requests={resource: amount})
    await node.run("exact", requests={"cpu": "1"})
    assert (await node.reaches("extra", "Failed"))["reason"] == f"OutOf{resource}"
    await node.reaches("exact", "Running")


async def test_a_request_beyond_all_reason_fails_only_its_own_pod(node):
    await node.run("absurd", requests={"cpu": "1e1000"})
    await node.run("plain", "sleep", "0")
    await node.reaches("absurd", "Failed")
    await node.reaches("plain", "Succeeded")


async def test_pod_slots_run_out_and_come_back(node):
    for name in "abcd":
        await node.run(name)
    assert (await node.reaches("d", "Failed"))["reason"] == "OutOfpods"
    await node.delete("a")
    await node.gone("a")
    await node.run("e", "sleep", "0")
    await node.reaches("e", "Succeeded")
    await node.run("f")
    await node.reaches("f", "Running")


async def test_a_slow_pod_keeps_its_room_until_its_grace_period_ends(node):
    await node.run("slow", requests={"cpu": "4"}, metadata={"annotations": {TERMINATION_ANNOTATION: "600"}})
    await node.reaches("slow", "Running")
    await node.delete("slow")
    await node.run("eager", requests={"cpu": "1"})
    assert (await node.reaches("eager", "Failed"))["reason"] == "OutOfcpu"
    await node.delete("slow", gracePeriodSeconds=1)
    async with asyncio.timeout(20):
        await node.gone("slow")


async def test_a_pod_past_its_deadline_fails(node):
    await node.run("limited", activeDeadlineSeconds=1)
    assert (await node.reaches("limited", "Failed"))["reason"] == "DeadlineExceeded"


async def test_pods_on_a_node_that_is_not_ready_wait_for_it(machines):
    down, witness = await machines(ready=False), await machines()
    await down.run("new", "sleep", "0")
    await down.run("deleted")
    await down.delete("deleted")
    await witness.run("later", "sleep", "0.2")
    await witness.reaches("later", "Succeeded")
    assert (await down.get("new"))["status"]["phase"] == "Pending"
    assert await down.get("deleted")
    await down.set_ready(True)
    await down.reaches("new", "Succeeded")
    await down.gone("deleted")


async def test_restarted_kubelets_charge_the_running_pods_first(sandbox, node):
    await node.run("z-running", requests={"cpu": "4"})
    await node.reaches("z-running", "Running")
    sandbox.kill_server("kubelets")
    try:
        await node.run("a-new", requests={"cpu": "1"})
    finally:
        sandbox.start_server("kubelets")
    assert (await node.reaches("a-new", "Failed"))["reason"] == "OutOfcpu"
    assert (await node.get("z-running"))["status"]["phase"] == "Running"


async def test_the_kubelets_outlive_a_restart_of_the_api_server(sandbox, node):
    await node.run("across", "sleep", "1")
    await node.status("across", lambda status: status["phase"] != "Pending")
    kubelets = sandbox.pid("kubelets")
    await asyncio.to_thread(sandbox.kill_server, "apiserver")
    await asyncio.to_thread(sandbox.start_server, "apiserver")
    await node.run("after", "sleep", "0")
    await node.reaches("across", "Succeeded")
    await node.reaches("after", "Succeeded")
    assert sandbox.pid("kubelets") == kubelets
