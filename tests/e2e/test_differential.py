"""The engine and the real kube-scheduler agree on which nodes a pod may use."""

import asyncio
import os
import secrets
from collections import Counter, defaultdict
from dataclasses import replace
from random import Random

from phalanx.adapters.kubernetes.watching import list_all
from phalanx.engine import Pool
from phalanx.formats.kubernetes import volumes
from phalanx.formats.kubernetes.nodes import node_of
from phalanx.formats.kubernetes.pods import foreign_pod, pod_shape
from phalanx.model.jobs.gangs import Gang, Job, PlacedPod, Presence, Progress, Role
from phalanx.model.nodes.cluster import Surroundings
from phalanx.model.nodes.storage import Storage
from phalanx.model.pods.selectors import labels
from phalanx.model.scheduling.policy import Policy, Reclaim
from phalanx.model.scheduling.queues import QueueTree
from tests.rig.installation import merged
from tests.rig.mixes import KINDS, World
from tests.rig.reference import SCHEDULER_NAME, feasible_nodes
from tests.rig.waiting import until

SEED = int(os.environ.get("PHALANX_TEST_SEED", "1"))
WORLDS = 6
MIXES_PER_WORLD = 50
"""Besides those, each world has two pods for every kind of constraint on its own."""


async def test_the_engine_and_kube_scheduler_agree_on_every_node(sandbox, cluster, tmp_path):
    random = Random(SEED)
    namespaces = [await cluster.add_namespace() for _ in range(2)]
    for stage, namespace in enumerate(namespaces):
        await cluster.patch(
            f"/api/v1/namespaces/{namespace}", {"metadata": {"labels": {"stage": str(stage)}}}
        )
    run = secrets.token_hex(2)
    worlds = [World(f"w{run}{number}", random, namespaces) for number in range(WORLDS)]
    cases = {}
    for world in worlds:
        cases |= await populate(cluster, world, random)
    await until(lambda: storage_has_settled(cluster))

    theirs = await feasible_nodes(sandbox, cluster, tmp_path)

    nodes, pods = await listed(cluster, "/api/v1/nodes"), await listed(cluster, "/api/v1/pods")
    surroundings = await surroundings_of(cluster)
    waiting = {pod["metadata"]["name"]: pod for pod in pods if pod["metadata"]["name"] in cases}
    pools = {world: pool_of(world, nodes, pods, surroundings) for world in worlds}
    ours = {
        name: {node for node in world.node_names if starts_on(pools[world], waiting[name], node)}
        for name, (world, _) in cases.items()
    }
    wrong = [(cases[name][1], ours[name], theirs[name], name) for name in cases if ours[name] != theirs[name]]
    assert not wrong, f"{len(wrong)} pods differ, such as {wrong[0]}: {waiting[wrong[0][3]]['spec']}"
    assert sum(len(kinds) > 1 for _, kinds in cases.values()) >= 300
    assert_both_verdicts_are_common(cases, theirs)


def assert_both_verdicts_are_common(cases, verdicts):
    """A pod with one kind of constraint can be refused for no other cause."""
    counts = defaultdict(Counter)
    for name, (world, kinds) in cases.items():
        counts[kinds[0] if len(kinds) == 1 else "mixed"].update(n in verdicts[name] for n in world.node_names)
    shares = {kind: round(count[True] / count.total(), 2) for kind, count in counts.items()}
    assert shares.keys() == {*KINDS, "mixed"}
    assert all(0.1 <= share <= 0.9 for share in shares.values()), shares


async def populate(cluster, world, random):
    """Returns the world and the kinds of constraint of each waiting pod, by name."""

    async def create(pod):
        await cluster.create(f"/api/v1/namespaces/{pod['metadata']['namespace']}/pods", pod)

    await asyncio.gather(*(cluster.add_node(**world.node(name)) for name in world.node_names))
    residents = [
        world.resident(f"{node}-{number}", node)
        for node in world.node_names
        for number in range(random.randint(0, 4))
    ]
    leaving = random.sample(residents, len(residents) // 6)
    for pod in leaving:
        pod["metadata"]["annotations"] = {"sandbox.phalanx/termination-seconds": "600"}
    await asyncio.gather(*map(create, residents))
    for metadata in (pod["metadata"] for pod in leaving):
        path = f"/api/v1/namespaces/{metadata['namespace']}/pods/{metadata['name']}"
        await cluster.delete(path, gracePeriodSeconds=600)
    mixes = [[kind] for kind in KINDS * 2]
    # A pod with volumes takes several objects to set up, so few of the mixes may have them.
    offered = [KINDS if number % 3 == 0 else KINDS[:-1] for number in range(MIXES_PER_WORLD)]
    mixes += [random.sample(kinds, random.choice([2, 2, 3, 4])) for kinds in offered]
    cases = {f"{world.name}-case-{number}": (world, kinds) for number, kinds in enumerate(mixes)}
    candidates = [world.candidate(name, kinds) for name, (_, kinds) in cases.items()]
    for pod in candidates:
        pod["spec"]["schedulerName"] = SCHEDULER_NAME
    for wanted in ("storageclasses", "persistentvolumes", "persistentvolumeclaims"):
        await asyncio.gather(*(cluster.create(*each) for each in world.storage if each[0].endswith(wanted)))
    await asyncio.gather(*map(create, candidates))
    return cases


async def listed(cluster, path, parse=lambda raw: raw):
    return (await list_all(cluster.client, path, parse))[0]


async def storage_has_settled(cluster):
    requests = await listed(cluster, volumes.CLAIMS_PATH, volumes.request_of)
    found = await listed(cluster, volumes.VOLUMES_PATH)
    return all(
        each.bound or not each.volume for each in requests if each.namespace in cluster.namespaces
    ) and all(volume["status"]["phase"] != "Pending" for volume in found)


async def surroundings_of(cluster):
    namespaces = [each["metadata"] for each in await listed(cluster, "/api/v1/namespaces")]
    storage = Storage(
        await listed(cluster, volumes.VOLUMES_PATH, volumes.volume_of),
        await listed(cluster, volumes.CLASSES_PATH, volumes.class_of),
    )
    return storage.added_to(
        Surroundings(namespace_labels={each["name"]: labels(each["labels"]) for each in namespaces}),
        await listed(cluster, volumes.CLAIMS_PATH, volumes.request_of),
    )


def pool_of(world, nodes, pods, surroundings):
    """Every other pod that runs is ours, and the rest are foreign.

    Each node gains a resource of its own. Unlike a node affinity, asking for that changes no spread domain.
    """
    pool = Pool(Policy(reclaim=Reclaim(enabled=False)), QueueTree())
    pool.set_surroundings(surroundings)
    residents = [pod for pod in pods if pod["spec"].get("nodeName") in world.node_names]
    residents.sort(key=lambda pod: pod["metadata"]["name"])
    for raw in nodes:
        if (name := raw["metadata"]["name"]) in world.node_names:
            foreign = tuple(foreign_pod(pod) for pod in residents[::2] if pod["spec"]["nodeName"] == name)
            pinned = merged(raw, {"status": {"allocatable": {f"pin/{name}": "1"}}})
            pool.put_node(replace(node_of(pinned), foreign_pods=foreign))
    for number, pod in enumerate(residents[1::2], 1):
        presence = Presence.LEAVING if "deletionTimestamp" in pod["metadata"] else Presence.ACTIVE
        placed = PlacedPod("pod", 0, pod["spec"]["nodeName"], 0, presence)
        pool.put(job_of(number, pod, pod["spec"]), Progress((placed,), blocked=True))
    return pool


def job_of(number, pod, spec):
    metadata = pod["metadata"]
    shape = pod_shape(spec, pod_name=metadata["name"])
    role = Role("pod", 1, shape, labels=labels(metadata.get("labels", {})))
    return Job(
        number, metadata["namespace"], metadata["name"], "default", 0, 0, Gang((role,), 1, native=True)
    )


def starts_on(pool, pod, node):
    pool.put(job_of(0, pod, pod["spec"] | {"overhead": {f"pin/{node}": "1"}}))
    pool.schedule(0)
    started = [placed.node for placed in pool.progress(0).pods if placed.presence is Presence.ACTIVE]
    pool.remove(0)
    return started == [node]
