"""The engine and the real kube-scheduler agree on the nodes where a pod's claims can be allocated."""

import asyncio
import os
from collections import Counter, defaultdict
from dataclasses import replace
from random import Random
from typing import NamedTuple

from phalanx.adapters.kubernetes.claims import claims_path, read_devices, write_claim
from phalanx.engine import Pool
from phalanx.formats.kubernetes.devices import claims, slices
from phalanx.formats.kubernetes.devices.allocations import allocation_json
from phalanx.formats.kubernetes.devices.directory import DeviceDirectory
from phalanx.formats.kubernetes.nodes import node_of
from phalanx.model.nodes.cluster import Surroundings
from phalanx.model.pods.resources import amounts
from phalanx.model.scheduling.policy import Policy
from phalanx.model.scheduling.queues import QueueTree
from tests.e2e.test_differential import job_of, listed
from tests.rig.depth import IS_FULL
from tests.rig.device_mixes import KINDS, SHARING_KINDS, claim_spec, shared_slice_spec, slice_spec
from tests.rig.devices import Driver
from tests.rig.reference import SCHEDULER_NAME, feasible_nodes

SEED = int(os.environ.get("PHALANX_TEST_SEED", "1"))
NODES = 8
PODS = (1000, 300) if IS_FULL else (200, 100)
"""With whole devices, and with shared ones."""

FEATURES = ("DRADeviceTaints", "DRAPartitionableDevices")


async def test_they_agree_on_whole_devices(sandbox, cluster, tmp_path):
    random, driver, names = await world_of(cluster)
    for name in names:
        await driver.add_slice(name, **slice_spec(random))
    in_zone = {
        "nodeSelectorTerms": [{"matchExpressions": [{"key": "zone", "operator": "In", "values": ["b"]}]}]
    }
    await driver.add_slice(
        "network", nodeSelector=in_zone, **slice_spec(random, prefix="n", partitions=False)
    )

    await compare(
        cluster,
        driver,
        random,
        names,
        Mix(PODS[0], KINDS, [1, 1, 2]),
        lambda: feasible_nodes(sandbox, cluster, tmp_path, FEATURES),
    )


async def test_they_agree_on_consumable_capacity(sandbox, cluster, tmp_path):
    """With that feature, kube-scheduler 1.34 checks the wrong device of a slice with several."""
    random, driver, names = await world_of(cluster)
    for name in names:
        for number in range(random.randint(1, 2)):
            await driver.add_slice(f"{name}-{number}", nodeName=name, **shared_slice_spec(random))
    features = (*FEATURES, "DRAConsumableCapacity")

    await compare(
        cluster,
        driver,
        random,
        names,
        Mix(PODS[1], SHARING_KINDS, [1]),
        lambda: feasible_nodes(sandbox, cluster, tmp_path, features),
    )


class Mix(NamedTuple):
    pods: int
    kinds: tuple
    counts: list


async def world_of(cluster):
    namespace = await cluster.add_namespace()
    driver, names = Driver(cluster, namespace), [f"{namespace}-{number}" for number in range(NODES)]
    await driver.add_class(resource=None)
    for number, name in enumerate(names):
        await cluster.add_node(name, cpu=64, labels={"world": namespace, "zone": "ab"[number < 3]})
    return Random(SEED), driver, names


async def compare(cluster, driver, random, names, mix, ask_kube_scheduler):
    for number, name in enumerate(names[::2]):
        pod = await add_pod(
            cluster, driver, random, f"resident-{number}", {"capacity"} & {*mix.kinds}, [1], "nobody"
        )
        await write(cluster, await pool_of(cluster, names), pod, name, dry_run=False)
    mixes = [[kind] for kind in mix.kinds * 20]
    mixes += [random.sample(mix.kinds, random.randint(2, 4)) for _ in range(mix.pods - len(mixes))]
    pods = []
    for first in range(0, mix.pods, 50):
        batch = list(enumerate(mixes))[first : first + 50]
        pods += await asyncio.gather(
            *(add_pod(cluster, driver, random, f"p{n}", kinds, mix.counts) for n, kinds in batch)
        )

    theirs = await ask_kube_scheduler()

    pool, wrong, verdicts = await pool_of(cluster, names), [], defaultdict(Counter)
    for pod, kinds in zip(pods, mixes, strict=True):
        ours = {name for name in names if devices_on(pool, pod, name) is not None}
        if ours != theirs[pod["metadata"]["name"]]:
            wrong.append((pod["metadata"]["name"], kinds, ours, theirs[pod["metadata"]["name"]]))
        elif ours:
            await write(cluster, pool, pod, random.choice(sorted(ours)), dry_run=True)
        verdicts[kinds[0] if len(kinds) == 1 else "mixed"].update(name in ours for name in names)
    assert not wrong, f"{len(wrong)} pods differ: {wrong[:5]}"
    shares = {kind: round(count[True] / count.total(), 2) for kind, count in verdicts.items()}
    assert all(0.05 <= share <= 0.9 for share in shares.values()), shares


async def add_pod(cluster, driver, random, name, kinds, counts, scheduler=SCHEDULER_NAME):
    namespace = driver.name.partition(".")[0]
    specs = {
        f"{name}-{n}": claim_spec(random, driver.name, kinds, counts)
        for n in range(1 + ("two claims" in kinds))
    }
    for claim, spec in specs.items():
        await cluster.create(claims_path(namespace), {"metadata": {"name": claim}, "spec": spec})
    entries = [{"name": claim, "resourceClaimName": claim} for claim in specs]
    where = {"schedulerName": scheduler, "nodeSelector": {"world": namespace}}
    return await cluster.add_pod(namespace, name, {}, resourceClaims=entries, **where)


async def pool_of(cluster, names):
    """Each node gains a resource of its own, by which a pod is tried there alone."""
    directory, pool = DeviceDirectory(), Pool(Policy(), QueueTree())
    directory.update(
        await listed(cluster, slices.SLICES_PATH, slices.slice_of),
        await listed(cluster, claims.CLASSES_PATH, claims.class_of),
        [],
        await listed(cluster, claims.CLAIMS_PATH, claims.claim_of),
        lambda _: True,
    )
    pool.set_surroundings(Surroundings(devices=directory.objects))
    for node in map(directory.equipped, await listed(cluster, "/api/v1/nodes", node_of)):
        if node.name in names:
            pool.put_node(
                replace(node, allocatable=amounts(dict(node.allocatable) | {f"pin-{node.name}": 1}))
            )
    return pool


def devices_on(pool, pod, node):
    pool.put(job_of(0, pod, pod["spec"] | {"overhead": {f"pin-{node}": "1"}}))
    pool.schedule(0)
    placed = pool.progress(0).pods
    pool.remove(0)
    return placed[0].devices if placed else None


async def write(cluster, pool, pod, node, *, dry_run):
    """The API server must accept each allocation."""
    client, metadata, grants = cluster.client, pod["metadata"], devices_on(pool, pod, node) or ()
    for name in {grant.claim for grant in grants}:
        own, driver = [each for each in grants if each.claim == name], grants[0].device.partition("/")[0]
        claim = await client.request("GET", claims_path(metadata["namespace"], name))
        allocation = allocation_json(
            claim, own, await read_devices(client, "spec.driver", driver), {driver: {"spec": {}}}, node
        )
        consumer = {"resource": "pods", "name": metadata["name"], "uid": metadata["uid"]}
        claim["status"] = {"allocation": allocation, "reservedFor": [consumer]}
        await write_claim(client, claim, "/status?fieldValidation=Strict" + "&dryRun=All" * dry_run)
