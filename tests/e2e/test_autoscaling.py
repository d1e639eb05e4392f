"""Waiting jobs are shown to autoscalers as placeholder pods."""

import json
from collections import Counter

import pytest

from phalanx.formats.kubernetes.pods import pod_shape
from tests.rig.installation import role
from tests.rig.reference import SCHEDULER_NAME, feasible_nodes

REQUIRED = "requiredDuringSchedulingIgnoredDuringExecution"


@pytest.fixture
async def home(phalanx):
    """The placeholders' namespace, under the strictest pod security. There is one node of 4 cores."""
    name = await phalanx.cluster.add_namespace()
    strictest = {"pod-security.kubernetes.io/enforce": "restricted"}
    await phalanx.cluster.patch(f"/api/v1/namespaces/{name}", {"metadata": {"labels": strictest}})
    await phalanx.cluster.add_node("small", cpu=4, labels={"pool": "batch"})
    phalanx.configure(autoscaling={"namespace": name})
    return name


def is_acted_on(pod):
    """What cluster-autoscaler and Karpenter both require of a pod."""
    conditions = [
        (each["type"], each["status"], each["reason"]) for each in pod["status"].get("conditions", ())
    ]
    is_taken = pod["spec"].get("nodeName") or pod["status"].get("nominatedNodeName")
    return ("PodScheduled", "False", "Unschedulable") in conditions and not is_taken


async def offered(phalanx, home, **by_job):
    """The placeholders, once these jobs have so many each and no other has any."""

    async def found():
        pods = await phalanx.cluster.pods(home)
        counts = Counter(pod["metadata"]["labels"]["phalanx/job"] for pod in pods)
        return [pods] if counts == by_job and all(map(is_acted_on, pods)) else None

    return (await phalanx.until(found, wanted=f"placeholders for {by_job}"))[0]


async def test_a_gangs_minimum_is_offered_until_it_starts(phalanx, home):
    phalanx.configure(pools=[{"name": "default", "nodeSelector": {"pool": "batch"}}])
    await phalanx.start("intake", "scheduler", "observer", "binder", "binder")
    tolerations = [{"key": "gpu", "operator": "Exists"}]
    worker = role("worker", 5, "train --key hunter2", "secret-image", gpus=8, tolerations=tolerations)
    launcher = role("launcher", minAvailable=1, env={"TOKEN": "hunter2"})
    await phalanx.submit("astray", role(nodeSelector={"pool": "other"}))
    await phalanx.job("astray", reason="NoMatchingNodes")
    await phalanx.submit("train", worker, launcher, minAvailable=3)

    pods = await offered(phalanx, home, train=3)
    shapes = Counter(pod_shape(pod["spec"]) for pod in pods)
    ((workers, two), (launchers, one)) = shapes.most_common()
    assert (two, dict(workers.requests)) == (2, {"cpu": 1000, "nvidia.com/gpu": 8, "pods": 1})
    assert (one, dict(launchers.requests)) == (1, {"cpu": 1000, "pods": 1})
    assert (workers.node_selector, workers.tolerations[0].key) == ((("pool", "batch"),), "gpu")
    assert "hunter2" not in json.dumps(pods) and "secret-image" not in json.dumps(pods)
    assert {job["name"] for job in await phalanx.rows("jobs")} == {"astray", "train"}
    await phalanx.rows("nodes", 1, resource="cpu", used=0, foreign_used=0)

    await phalanx.cluster.add_node("bought", cpu=8, gpus=16, labels={"pool": "batch"})
    await phalanx.job("train", state="running", running=3)
    await offered(phalanx, home)


async def test_no_more_is_offered_than_quotas_and_the_bound_allow(phalanx, home):
    queues = [{"name": "org", "max": {"cpu": 20}}, {"name": "capped", "parent": "org"}]
    phalanx.configure(queues=queues, autoscaling={"maxPods": 5})
    limited = await phalanx.cluster.add_namespace()
    quota = {"metadata": {"name": "cores"}, "spec": {"hard": {"requests.cpu": "7"}}}
    await phalanx.cluster.create(f"/api/v1/namespaces/{limited}/resourcequotas", quota)
    await phalanx.start()
    await phalanx.submit("first", role(replicas=2, cpu=8), queue="capped")
    await phalanx.job("first", reason="TooLarge")
    await phalanx.submit("second", role(cpu=8), queue="capped")
    await phalanx.submit("above-max", role(cpu=21), queue="capped")
    await phalanx.submit("above-quota", role(cpu=8), namespace=limited)
    await phalanx.submit("held", role(cpu=8), hold=True)
    await phalanx.submit("many", role(replicas=6, cpu=8))
    await phalanx.rows("pending_jobs", 6)
    await phalanx.rows("pending_jobs", 4, reason="TooLarge")
    await phalanx.submit("last", role(cpu=8))

    await offered(phalanx, home, first=2, last=1)

    await phalanx.command("cancel", "first")
    await offered(phalanx, home, second=1, last=1)

    phalanx.configure(autoscaling={"namespace": None})
    await offered(phalanx, home)


async def test_placeholders_fit_only_where_the_jobs_pods_would(phalanx, home):
    """Autoscalers run kube-scheduler's filters, or their like, on the nodes that they could buy."""
    for name, zone in (("crowded", "b"), ("right", "b"), ("far", "a"), ("old", "b")):
        await phalanx.cluster.add_node(
            name, cpu=8, labels={"zone": zone, "age": "9" if name == "old" else "1"}
        )
    rival = {"labels": {"app": "rival"}}
    await phalanx.cluster.add_pod(phalanx.namespace, "rival", {"cpu": 1}, metadata=rival, nodeName="crowded")
    in_zone = {"matchExpressions": [{"key": "zone", "operator": "In", "values": ["b"]}]}
    common = {"accessModes": ["ReadWriteMany"], "storageClassName": ""}
    volume = common | {"capacity": {"storage": "1Gi"}, "hostPath": {"path": "/v"}}
    volume["nodeAffinity"] = {"required": {"nodeSelectorTerms": [in_zone]}}
    await phalanx.cluster.create("/api/v1/persistentvolumes", {"metadata": {"name": home}, "spec": volume})
    claim = common | {"volumeName": home, "resources": {"requests": {"storage": "1Gi"}}}
    claims = f"/api/v1/namespaces/{phalanx.namespace}/persistentvolumeclaims"
    await phalanx.cluster.create(claims, {"metadata": {"name": "data"}, "spec": claim})
    young = {"matchExpressions": [{"key": "age", "operator": "Lt", "values": ["5"]}]}
    apart = {"topologyKey": "kubernetes.io/hostname", "labelSelector": {"matchLabels": rival["labels"]}}
    spread = {"topologyKey": "zone", "maxSkew": 9, "whenUnsatisfiable": "DoNotSchedule", "labelSelector": {}}
    spec = {
        "containers": [{"name": "main", "image": "busybox", "resources": {"requests": {"cpu": 6}}}],
        "volumes": [{"name": "data", "persistentVolumeClaim": {"claimName": "data"}}],
        "topologySpreadConstraints": [spread],
        "affinity": {
            "nodeAffinity": {REQUIRED: {"nodeSelectorTerms": [young]}},
            "podAntiAffinity": {REQUIRED: [apart]},
        },
    }
    await phalanx.start()
    await phalanx.submit(
        "job", {"name": "w", "replicas": 2, "template": {"spec": spec}}, topology={"required": "zone"}
    )

    pod, _ = await offered(phalanx, home, job=2)
    await phalanx.stop()
    copy = {"metadata": {"name": "copy", "labels": pod["metadata"]["labels"]}}
    copy["spec"] = pod["spec"] | {"schedulerName": SCHEDULER_NAME}
    await phalanx.cluster.create(f"/api/v1/namespaces/{home}/pods", copy)

    assert await feasible_nodes(phalanx.sandbox, phalanx.cluster, phalanx.folder) == {"copy": {"right"}}
    assert [term["topologyKey"] for term in pod["spec"]["affinity"]["podAffinity"][REQUIRED]] == ["zone"]


async def test_a_binder_in_shadow_mode_offers_nothing(phalanx, home):
    phalanx.configure(adoption={"shadow": True})
    await phalanx.start()
    await phalanx.submit("job", role(cpu=8))
    await phalanx.job("job", reason="TooLarge")
    (binder,) = await phalanx.rows("workers", 1, service="binder")
    await phalanx.until(
        lambda: phalanx.sql(
            "SELECT FROM workers WHERE id = $1 AND last_seen > $2", binder["id"], binder["last_seen"]
        )
    )
    assert await phalanx.cluster.pods(home) == []

    await phalanx.stop("binder")
    phalanx.configure(adoption={"shadow": False})
    await phalanx.start("binder")
    await offered(phalanx, home, job=1)
