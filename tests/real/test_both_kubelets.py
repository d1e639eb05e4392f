"""One set of tests for both kinds of kubelet, so that the simulated ones cannot drift from the real."""

from functools import partial

import pytest

from phalanx.adapters.kubernetes.client import connect
from phalanx.adapters.kubernetes.pods import halt_pod, pods_path
from phalanx.config.settings import KubernetesSettings
from phalanx.sandbox.kubelets.nodes import KUBELET_LABEL
from tests.rig.cluster import Cluster
from tests.rig.waiting import until

ENDS_ON_SIGTERM = "trap 'exit 143' TERM; sleep 1000 & wait"


class Both:
    """Runs the same pod on a real and on a simulated node."""

    NODES = ("real-0", "simulated")

    def __init__(self, cluster, namespace):
        self.cluster, self.namespace = cluster, namespace

    async def run(self, text, image="busybox", cpu="10m", **spec):
        main = {
            "name": "main",
            "image": image,
            "command": ["sh", "-c", text],
            "resources": {"requests": {"cpu": cpu}},
        }
        for node in self.NODES:
            pod = {
                "metadata": {"name": node, "finalizers": ["example.com/keep"]},
                "spec": {"nodeName": node, "restartPolicy": "Never", "containers": [main]} | spec,
            }
            await self.cluster.create(pods_path(self.namespace), pod)

    async def agree_once(self, **wanted):
        """Waits until both statuses have these values, checks that they are alike, and returns one."""

        async def reached():
            found = [_gist(pod["status"]) for pod in await self.cluster.pods(self.namespace)]
            return all(wanted.items() <= each.items() for each in found) and found

        async def describe():
            return [_gist(pod["status"]) for pod in await self.cluster.pods(self.namespace)]

        real, simulated = await until(reached, describe=describe)
        assert simulated == real
        return real

    async def delete(self):
        for node in self.NODES:
            await self.cluster.delete(pods_path(self.namespace, node))


def _gist(status):
    """All that Phalanx or a controller reads, without times and free text."""
    gist = {
        "phase": status["phase"],
        "reason": status.get("reason"),
        "message": status.get("message", "").partition(":")[0],
        "has start time": "startTime" in status,
        "conditions": {each["type"]: each["status"] for each in status.get("conditions", ())},
    }
    for container in status.get("initContainerStatuses", []) + status.get("containerStatuses", []):
        ((kind, state),) = container["state"].items()
        gist[container["name"]] = (kind, state.get("reason"), state.get("exitCode"))
        gist[f"{container['name']} details"] = (container["ready"], bool(state.get("startedAt")))
    return gist


@pytest.fixture
async def both(sandbox):
    async with connect(KubernetesSettings(str(sandbox.kubeconfig))) as client:
        cluster = Cluster(client)
        room = {
            "allocatable": {"cpu": "2", "pods": "110"},
            "conditions": [{"type": "Ready", "status": "True"}],
        }
        await cluster.create("/api/v1/nodes", {"metadata": {"name": "simulated"}, "status": room})
        yield (both := Both(cluster, await cluster.add_namespace()))
        for pod in await cluster.pods(both.namespace):
            await cluster.patch(
                pods_path(both.namespace, pod["metadata"]["name"]), {"metadata": {"finalizers": []}}
            )
        await cluster.clear()


async def test_nodes_get_the_same_labels(both):
    async def labels(node):
        found = (await both.cluster.client.find(f"/api/v1/nodes/{node}"))["metadata"].get("labels", {})
        return found.keys() - {KUBELET_LABEL}

    assert await until(lambda: labels("simulated")) == await labels("real-0")


@pytest.mark.parametrize(("text", "phase", "code"), [("sleep 1", "Succeeded", 0), ("exit 7", "Failed", 7)])
async def test_a_pod_ends_with_its_command(both, text, phase, code):
    await both.run(text)

    assert (await both.agree_once(phase=phase))["main"][2] == code


async def test_a_pod_runs_after_its_init_container_until_it_is_deleted(both):
    await both.run(
        ENDS_ON_SIGTERM, initContainers=[{"name": "fetch", "image": "busybox", "command": ["true"]}]
    )
    await both.agree_once(phase="Running")

    await both.delete()

    await both.agree_once(phase="Failed", main=("terminated", "Error", 143))


async def test_a_deadline_that_is_set_later_stops_a_pod_and_leaves_it(both):
    await both.run(ENDS_ON_SIGTERM)
    await both.agree_once(phase="Running")

    for pod in await both.cluster.pods(both.namespace):
        await halt_pod(both.cluster.client, both.namespace, pod["metadata"]["name"], pod["metadata"]["uid"])

    await both.agree_once(phase="Failed", reason="DeadlineExceeded", main=("terminated", "Error", 143))


async def test_a_pod_without_its_image_waits_and_never_ran_when_it_is_deleted(both):
    await both.run("true", image="missing")
    await both.agree_once(phase="Pending", main=("waiting", "ImagePullBackOff", None))

    await both.delete()

    await both.agree_once(phase="Failed", main=("terminated", "ContainerStatusUnknown", 137))


async def test_a_pod_that_is_too_large_is_refused(both):
    await both.run("true", cpu="10000")

    await both.agree_once(phase="Failed", reason="OutOfcpu", message="Pod was rejected")


async def test_both_keep_showing_that_their_nodes_are_alive(both):
    async def renewed_at(node):
        found = await both.cluster.client.find(
            f"/apis/coordination.k8s.io/v1/namespaces/kube-node-lease/leases/{node}"
        )
        return found and found["spec"]["renewTime"]

    for node in both.NODES:
        first = await until(partial(renewed_at, node))

        async def is_renewed(node=node, first=first):
            return await renewed_at(node) > first

        await until(is_renewed)
