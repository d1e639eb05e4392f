"""Pods run where their volumes are, and volumes are made where their pods will run."""

import pytest

from phalanx.formats.kubernetes.volumes import CLASSES_PATH, SELECTED_NODE, VOLUMES_PATH
from tests.rig.installation import role

ZONE = "topology.kubernetes.io/zone"
HOST = "kubernetes.io/hostname"


class Disks:
    """Makes storage objects, and plays the provisioner. Names get the namespace's, to be unique."""

    def __init__(self, phalanx):
        self._phalanx = phalanx
        self._cluster = phalanx.cluster
        self._claims = f"/api/v1/namespaces/{phalanx.namespace}/persistentvolumeclaims"

    def named(self, name):
        return name and f"{self._phalanx.namespace}-{name}"

    async def add_class(self, name, provisioner="example.com/disks", zone=None):
        body = {"provisioner": provisioner, "volumeBindingMode": "WaitForFirstConsumer"}
        if zone:
            body["allowedTopologies"] = [{"matchLabelExpressions": [{"key": ZONE, "values": [zone]}]}]
        await self._cluster.create(CLASSES_PATH, {"metadata": {"name": self.named(name)}} | body)

    async def add_volume(self, name, storage_class="", on=None, size="1Gi", mode="ReadWriteOnce", **spec):
        spec |= {"capacity": {"storage": size}, "accessModes": [mode], "hostPath": {"path": "/v"}}
        spec["storageClassName"] = self.named(storage_class)
        if on:
            term = {"matchExpressions": [{"key": on[0], "operator": "In", "values": [on[1]]}]}
            spec["nodeAffinity"] = {"required": {"nodeSelectorTerms": [term]}}
        await self._cluster.create(VOLUMES_PATH, {"metadata": {"name": self.named(name)}, "spec": spec})

    def claim_spec(self, storage_class="", mode="ReadWriteOnce"):
        size = {"resources": {"requests": {"storage": "1Gi"}}}
        return {"storageClassName": self.named(storage_class), "accessModes": [mode]} | size

    async def add_claim(self, name, *args, **options):
        body = {"metadata": {"name": name}, "spec": self.claim_spec(*args, **options)}
        await self._cluster.create(self._claims, body)

    async def claim(self, name):
        return await self._cluster.client.find(f"{self._claims}/{name}")

    async def selected_node(self, name):
        async def found():
            claim = await self.claim(name)
            return claim and claim["metadata"].get("annotations", {}).get(SELECTED_NODE)

        return await self._phalanx.until(found)

    async def provision(self, name, storage_class, on, **options):
        owner = {"namespace": self._phalanx.namespace, "name": name}
        owner["uid"] = (await self.claim(name))["metadata"]["uid"]
        await self.add_volume(name, storage_class, on, claimRef=owner, **options)

    async def give_up(self, name):
        await self._cluster.patch(
            f"{self._claims}/{name}", {"metadata": {"annotations": {SELECTED_NODE: None}}}
        )


@pytest.fixture
async def disks(phalanx):
    """On nodes of 4 cores: a1 in zone a, b1 and b2 in zone b."""
    for name in ("a1", "b1", "b2"):
        await phalanx.cluster.add_node(name, cpu=4, labels={ZONE: name[0]})
    await phalanx.start()
    return Disks(phalanx)


def mounting(*claims):
    return [{"name": claim, "persistentVolumeClaim": {"claimName": claim}} for claim in claims]


async def nodes_of(phalanx, job, count):
    return sorted(pod["node"] for pod in await phalanx.rows("pods", count, job=job, state="running"))


async def test_a_job_waits_for_its_claim_and_then_runs_where_the_volume_is(phalanx, disks):
    await phalanx.submit("job", role(volumes=mounting("data")))
    await phalanx.job(
        "job", reason="VolumeNotReady", message='the PersistentVolumeClaim "data" does not exist'
    )
    await disks.add_claim("data", mode="ReadWriteOncePod")
    await phalanx.job("job", message='the PersistentVolumeClaim "data" is not bound')

    await disks.add_volume("disk", on=(HOST, "b2"), mode="ReadWriteOncePod")
    assert await nodes_of(phalanx, "job", 1) == ["b2"]

    await phalanx.submit("second", role(volumes=mounting("data")))
    assert "ReadWriteOncePod" in (await phalanx.job("second", reason="Constraints"))["message"]
    await phalanx.command("cancel", "job")
    assert await nodes_of(phalanx, "second", 1) == ["b2"]


async def test_no_pod_of_a_gang_is_created_until_its_volume_is_provisioned(phalanx, disks):
    """With one call at a time, the binder claims the gang in parts."""
    await phalanx.stop("binder")
    phalanx.configure(kubernetes={"concurrency": 1})
    await phalanx.start("binder")
    await disks.add_class("zonal", zone="b")
    await disks.add_claim("data", "zonal")
    await phalanx.submit("job", role("writer", 2, volumes=mounting("data")), role("plain", 7))

    node = await disks.selected_node("data")
    job = await phalanx.job("job", state="starting", reason="VolumeNotReady")
    assert node in ("b1", "b2")
    assert 'waits for the PersistentVolumeClaim "data" to be bound' in job["message"]
    await phalanx.rows("pods", 9, reason="VolumeNotReady")
    assert await phalanx.cluster.pods(phalanx.namespace) == []

    await disks.provision("data", "zonal", (HOST, node))
    await phalanx.job("job", state="running", running=9, attempt=1)
    assert {pod["node"] for pod in await phalanx.rows("pods", 2, role="writer")} == {node}


async def test_a_gang_is_planned_anew_when_its_shared_volume_does_not_reach_all_of_it(phalanx, disks):
    await disks.add_class("files")
    await disks.add_claim("data", "files", mode="ReadWriteMany")
    await phalanx.submit("job", role(replicas=2, cpu=3, volumes=mounting("data")))
    await disks.selected_node("data")
    assert "a1" in {pod["node"] for pod in await phalanx.rows("pods", 2, job="job")}

    await disks.provision("data", "files", (ZONE, "b"), mode="ReadWriteMany")

    assert await nodes_of(phalanx, "job", 2) == ["b1", "b2"]
    assert len(await phalanx.rows("pods", job="job")) == 2


async def test_a_job_is_planned_anew_when_the_provisioner_gives_up(phalanx, disks):
    await disks.add_class("zonal")
    await disks.add_claim("data", "zonal")
    await phalanx.submit("job", role(volumes=mounting("data")))
    first = await disks.selected_node("data")
    await phalanx.cluster.patch(f"/api/v1/nodes/{first}", {"spec": {"unschedulable": True}})
    await phalanx.rows("{store}.nodes", 1, unschedulable=True)

    await disks.give_up("data")
    second = await disks.selected_node("data")
    await disks.provision("data", "zonal", (HOST, second))

    assert await nodes_of(phalanx, "job", 1) == [second] != [first]


async def test_claims_take_the_smallest_local_volumes_of_a_node_that_has_enough(phalanx, disks):
    await disks.add_class("local", "kubernetes.io/no-provisioner")
    for name, node, size in [("lone", "a1", 1), ("big", "b2", 9), ("mid", "b2", 2), ("small", "b2", 1)]:
        await disks.add_volume(name, "local", (HOST, node), f"{size}Gi")
    for name in ("one", "two"):
        await disks.add_claim(name, "local")

    await phalanx.submit("job", role(volumes=mounting("one", "two")))

    assert await nodes_of(phalanx, "job", 1) == ["b2"]
    claims = [await disks.claim(name) for name in ("one", "two")]
    assert {claim["spec"]["volumeName"] for claim in claims} == {disks.named("small"), disks.named("mid")}


async def test_a_gang_whose_pods_need_a_local_volume_each_ends_up_on_their_nodes(phalanx, disks):
    await disks.add_class("local", "kubernetes.io/no-provisioner")
    for name, node in (("one", "b1"), ("two", "b2")):
        await disks.add_volume(name, "local", (HOST, node))
        await disks.add_claim(name, "local")

    await phalanx.submit("job", *(role(name, volumes=mounting(name)) for name in ("one", "two")))

    assert await nodes_of(phalanx, "job", 2) == ["b1", "b2"]


async def test_an_ephemeral_volume_is_provisioned_for_a_node_that_its_class_allows(phalanx, disks):
    scratch = {"name": "scratch", "ephemeral": {"volumeClaimTemplate": {"spec": disks.claim_spec("zonal")}}}
    await phalanx.submit("job", role(volumes=[scratch]))
    assert "StorageClass" in (await phalanx.job("job", reason="VolumeNotReady"))["message"]

    await disks.add_class("zonal", zone="b")

    (pod,) = await phalanx.pods("job", 1)
    assert await disks.selected_node(f"{pod['metadata']['name']}-scratch") == pod["spec"]["nodeName"] != "a1"


async def test_a_native_pod_is_bound_once_its_claims_are(phalanx, disks):
    await disks.add_class("zonal", zone="b")
    await disks.add_class("local", "kubernetes.io/no-provisioner")
    await disks.add_volume("disk", "local", (HOST, "b2"))
    await disks.add_claim("data", "zonal")
    scratch = {"name": "scratch", "ephemeral": {"volumeClaimTemplate": {"spec": disks.claim_spec("local")}}}
    volumes = [*mounting("data"), scratch]
    await phalanx.cluster.add_pod(
        phalanx.namespace, "pod", {"cpu": 1}, schedulerName="phalanx", volumes=volumes
    )

    assert await disks.selected_node("data") == "b2"
    await phalanx.job("pod", state="starting", reason="VolumeNotReady")
    assert "nodeName" not in (await phalanx.cluster.pods(phalanx.namespace))[0]["spec"]

    await disks.provision("data", "zonal", (ZONE, "b"))
    assert await nodes_of(phalanx, "pod", 1) == ["b2"]
    assert (await disks.claim("pod-scratch"))["spec"]["volumeName"] == disks.named("disk")
