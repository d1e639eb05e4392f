"""Whatever the API server accepts, one object that cannot be read or stored stops nobody."""

import asyncio
import copy
import random
from contextlib import suppress

import msgspec
import pytest

from phalanx.adapters.kubernetes.client import Refused
from tests.rig.installation import role
from tests.rig.native import PLUGINS, VOLCANO, path_of, template

TEXTS = [
    "a\0b",
    "\0",
    "",
    "1e120",
    "1e-120",
    "9" * 60,
    "0",
    "-1",
    "x" * 3000,
    "\\u0000",
    "é\u2028'\"%s",
    "a/b",
]
TIMES = ["0000-01-01T00:00:00Z", "0001-01-01T00:00:01Z", "9999-12-31T23:59:59Z"]
NUMBERS = [0, -1, 2**31 - 1, 2**63 - 1, 1e-320]
NOW = "2026-01-01T00:00:00Z"
SELECTOR = {"matchExpressions": [{"key": "app", "operator": "In", "values": ["a"]}]}
TERM = {"topologyKey": "zone", "labelSelector": SELECTOR, "namespaces": ["a"]}
NODE_TERM = {"matchExpressions": [{"key": "zone", "operator": "NotIn", "values": ["b"]}]}
REQUIRED = "requiredDuringSchedulingIgnoredDuringExecution"


def claiming(claim):
    return [{"name": "data", "persistentVolumeClaim": {"claimName": claim}}]


def pod(**spec):
    found = template("group", cpu="1m", annotations={"volcano.sh/task-spec": "t"}, **spec)
    found["metadata"]["annotations"]["scheduling.volcano.sh/queue-name"] = "default"
    found["spec"]["containers"][0]["ports"] = [{"containerPort": 80, "hostPort": 80, "hostIP": "10.0.0.1"}]
    spread = {"topologyKey": "zone", "maxSkew": 1, "whenUnsatisfiable": "DoNotSchedule"}
    found["spec"] |= {
        "terminationGracePeriodSeconds": 1,
        "tolerations": [{"key": "k", "value": "v"}],
        "volumes": claiming("claim"),
        "topologySpreadConstraints": [spread | {"labelSelector": SELECTOR}],
        "affinity": {
            "podAntiAffinity": {REQUIRED: [TERM]},
            "nodeAffinity": {REQUIRED: {"nodeSelectorTerms": [NODE_TERM]}},
        },
    }
    return found


END = {"exitCode": 1, "reason": "Error", "message": "m", "startedAt": NOW, "finishedAt": NOW}
CONTAINER = {"name": "main", "image": "i", "imageID": "", "ready": False, "restartCount": 3}
POD_STATUS = {
    "phase": "Running",
    "reason": "r",
    "message": "m",
    "conditions": [{"type": "DisruptionTarget", "status": "True", "reason": "r"}],
    "containerStatuses": [
        CONTAINER
        | {
            "state": {"terminated": END},
            "lastState": {"terminated": END},
            "allocatedResources": {"cpu": "1m"},
        }
        | {"resources": {"requests": {"memory": "1"}}}
    ],
}
ROOM = {"cpu": "1", "memory": "1Gi", "pods": "9", "example.com/gpu": "1"}
READY = {"type": "Ready", "status": "True", "lastTransitionTime": NOW}
QUEUE = {"weight": 1, "capability": ROOM, "deserved": ROOM, "guarantee": {"resource": ROOM}, "parent": "root"}
GROUP = {
    "minMember": 1,
    "queue": "default",
    "minResources": ROOM,
    "minTaskMember": {"t": 1},
    "priorityClassName": "p",
    "networkTopology": {"mode": "hard", "highestTierName": "t"},
    "subGroupPolicy": [
        {"name": "s", "subGroupSize": 1, "minSubGroups": 1, "networkTopology": {"highestTierAllowed": 1}}
    ],
}
WISHES = {"phalanx/user": "u", "phalanx/time-limit-seconds": "9", "phalanx/topology-required": "zone"}
MEMBERS = [{"type": "Node", "selector": {"regexMatch": {"pattern": "n"}}}]
CLAIM = {"accessModes": ["ReadWriteOnce"], "resources": {"requests": {"storage": "1"}}, "selector": SELECTOR}
SEEDS = [
    ("v1", "Pod", pod()),
    ("v1", "Pod", pod(nodeName="deaf") | {"status": POD_STATUS}),
    ("v1", "Pod", pod(nodeName="deaf", schedulerName="other") | {"status": POD_STATUS}),
    (
        "v1",
        "Node",
        {
            "metadata": {"annotations": {"phalanx/quarantine-lifted": "x"}},
            "spec": {"taints": [{"key": "k", "value": "v", "effect": "NoSchedule"}]},
            "status": {"allocatable": ROOM, "conditions": [READY]},
        },
    ),
    (VOLCANO, "PodGroup", {"spec": GROUP}),
    ("v1", "Pod", template(cpu="1m", annotations=WISHES, activeDeadlineSeconds=99)),
    ("topology.volcano.sh/v1alpha1", "HyperNode", {"spec": {"tier": 1, "tierName": "t", "members": MEMBERS}}),
    (VOLCANO, "Queue", {"spec": QUEUE}),
    (PLUGINS, "ElasticQuota", {"spec": {"min": ROOM, "max": ROOM}}),
    (
        "v1",
        "PersistentVolumeClaim",
        {
            "metadata": {"annotations": {"volume.kubernetes.io/selected-node": "n"}},
            "spec": CLAIM | {"volumeName": "v", "storageClassName": "s"},
        },
    ),
    (
        "v1",
        "PersistentVolumeClaim",
        {"metadata": {"annotations": {"volume.beta.kubernetes.io/storage-class": "s"}}, "spec": CLAIM},
    ),
]


def spots(value, path=()):
    """The path of each scalar."""
    if isinstance(value, dict | list):
        for key, item in value.items() if isinstance(value, dict) else enumerate(value):
            yield from spots(item, (*path, key))
    else:
        yield path


def mutants(seed, rng):
    """Each scalar gets a NUL or an extreme, and one more odd value by chance. So does each amount's name."""
    for *way, last in spots(seed):
        for choice in (0, None, "key"):
            mutant = parent = copy.deepcopy(seed)
            for step in way:
                parent = parent[step]
            value = parent[last]
            odd = (
                TIMES
                if value == NOW
                else TEXTS
                if isinstance(value, str)
                else NUMBERS[::-1][1:] + NUMBERS[-1:]
            )
            if choice != "key":
                parent[last] = rng.choice(odd) if choice is None else odd[0]
            elif last in ROOM:
                parent[rng.choice(TEXTS[:2])] = parent.pop(last)
            else:
                continue
            yield mutant


async def create(phalanx, native, api, kind, name, body):
    """Pods meet a group and a claim of their own number, so that the odd ones of those are used too."""
    body = body | {"apiVersion": api, "kind": kind, "metadata": body.get("metadata", {}) | {"name": name}}
    path = "/api/v1/nodes" if kind == "Node" else path_of(api, kind, phalanx.namespace)
    await phalanx.cluster.create(path, body)
    if kind == "Pod" and "status" in body:
        await phalanx.cluster.patch(f"{path}/{name}/status", {"status": body["status"]})
    elif kind == "PodGroup":
        await native.create("v1", "Pod", name, **template(name, cpu="1m"))
    elif kind == "PersistentVolumeClaim":
        await native.create("v1", "Pod", name, **template(cpu="1m", volumes=claiming(name)))
    elif kind == "Queue":
        asking = {"scheduling.volcano.sh/queue-name": name}
        await native.create("v1", "Pod", name, **template(cpu="1m", annotations=asking))


async def carries_on(phalanx, name):
    await phalanx.submit(name, role(command="sleep 0"))
    await phalanx.job(name, state="succeeded")
    for view in ("jobs", "pods", "pending_jobs", "queues", "nodes", "usage"):
        await phalanx.sql(f"SELECT * FROM {view}")


async def test_no_mutant_of_any_kind_stops_a_service(phalanx, native):
    await phalanx.cluster.add_node("n", cpu=64, labels={"zone": "a"})
    await phalanx.cluster.add_node("deaf", cpu=0, labels={"sandbox.phalanx/kubelet": "none", "zone": "b"})
    await phalanx.start()
    rng, accepted = random.Random(1), set()

    async def try_all(number, api, kind, seed):
        for count, mutant in enumerate(mutants(seed, rng)):
            name = f"odd-{number}-{count}"
            annotations = mutant.get("metadata", {}).get("annotations", {})
            if annotations.get("scheduling.k8s.io/group-name") == "group":
                del annotations["scheduling.k8s.io/group-name"]
            with suppress(Refused):
                await create(phalanx, native, api, kind, name, mutant)
                accepted.add(number)

    try:
        for number, seed in enumerate(SEEDS):
            await try_all(number, *seed)
        assert len(accepted) == len(SEEDS)
        await carries_on(phalanx, "while-they-arrive")
        await phalanx.stop()
        await phalanx.start()
        await carries_on(phalanx, "after-a-restart")
    finally:
        kinds = ((VOLCANO, "PodGroup"), (PLUGINS, "ElasticQuota"))
        await asyncio.gather(*(phalanx.cluster.delete(native.path(*kind)) for kind in kinds))


def nested(depth):
    return b'{"f:a":' * depth + b"{}" + b"}" * depth


@pytest.mark.parametrize("odd", [{"a\0b": "1"}, {"cpu": "1e120"}])
async def test_an_odd_node_is_set_aside_with_an_event_and_its_pods_run_on(phalanx, odd):
    await phalanx.cluster.add_node("odd", cpu=4)
    await phalanx.start()
    await phalanx.submit("old")
    await phalanx.job("old", state="running")

    node = await phalanx.cluster.patch("/api/v1/nodes/odd/status", {"status": {"allocatable": odd}})

    assert "status.allocatable" in await set_aside(phalanx, node)
    await phalanx.cluster.add_node("sound", cpu=4)
    await carries_on(phalanx, "new")
    await phalanx.job("old", state="running", attempt=1)


async def test_an_odd_pod_waits_with_an_event_that_names_the_field(phalanx, native):
    await phalanx.cluster.add_node("n", cpu=4)
    odd = await native.create("v1", "Pod", "odd", **template(volumes=claiming("a\0b")))
    await phalanx.start()

    assert "spec.volumes[0].persistentVolumeClaim.claimName" in await set_aside(phalanx, odd)
    await phalanx.job("odd", reason="UnsupportedConstraint")


async def test_a_pod_that_is_nested_very_deeply_is_read(phalanx, native):
    await phalanx.cluster.add_node("n", cpu=4)
    await native.create("v1", "Pod", "deep", **template())
    fields = {"manager": "m", "operation": "Apply", "apiVersion": "v1", "fieldsType": "FieldsV1"}
    deep = {"managedFields": [fields | {"fieldsV1": msgspec.Raw(nested(3000))}]}
    await phalanx.cluster.patch(native.path("v1", "Pod", "deep"), {"metadata": deep})

    await phalanx.start()

    await phalanx.job("deep", state="running")


async def set_aside(phalanx, found):
    async def events():
        selector = {"fieldSelector": f"reason=SetAside,involvedObject.uid={found['metadata']['uid']}"}
        return (await phalanx.cluster.client.request("GET", "/api/v1/events", params=selector))["items"]

    return (await phalanx.until(events))[0]["message"]
