"""Seeded jobs and nodes, with hundreds of pod shapes."""

import random

from phalanx.model.jobs.gangs import Gang, Job, Role
from phalanx.model.nodes.cluster import Node
from phalanx.model.pods.resources import amounts
from phalanx.model.pods.selectors import labels
from phalanx.model.pods.shapes import PodShape
from phalanx.model.scheduling.queues import Queue

GPU = "nvidia.com/gpu"
GIB = 2**30


def requests(rng):
    """One of 8 x 12 x 3 = 288 shapes, as quantities."""
    chosen = {"cpu": str(rng.randint(1, 8)), "memory": f"{2 * rng.randint(1, 12)}Gi"}
    return chosen | ({GPU: str(gpus)} if (gpus := rng.choice([0, 0, 0, 1, 1, 2])) else {})


def gang_requests(count, seed=1):
    rng = random.Random(seed)
    return [requests(rng) for _ in range(count)]


def submit(name, namespace, wanted, replicas=8):
    worker = {"name": "worker", "replicas": replicas, "image": "busybox", "requests": wanted}
    return {"submit": {"name": name, "namespace": namespace, "roles": [worker]}}


def template_role(name, replicas, cpu, app=None, **spec):
    container = {"name": "main", "image": "busybox", "resources": {"requests": {"cpu": cpu}}}
    template = {
        "metadata": {"labels": {"app": app} if app else {}},
        "spec": {"containers": [container]} | spec,
    }
    return {"name": name, "replicas": replicas, "template": template}


def apart(app):
    """The arguments of `template_role` for one pod on each host."""
    terms = {"requiredDuringSchedulingIgnoredDuringExecution": [_by_host(app)]}
    return {"app": app, "affinity": {"podAntiAffinity": terms}}


def spread_roles(replicas, cpus, **spec):
    """One for each size, whose pods all spread evenly over the hosts."""
    spec["topologySpreadConstraints"] = [
        _by_host("spread") | {"maxSkew": 1, "whenUnsatisfiable": "DoNotSchedule"}
    ]
    return [template_role(f"r{n}", replicas, cpu, "spread", **spec) for n, cpu in enumerate(cpus)]


def _by_host(app):
    return {"topologyKey": "kubernetes.io/hostname", "labelSelector": {"matchLabels": {"app": app}}}


def pod(name, wanted, labels=None, **spec):
    limits = {GPU: wanted[GPU]} if GPU in wanted else {}
    container = {"name": "main", "image": "busybox", "resources": {"requests": wanted, "limits": limits}}
    return {
        "metadata": {"name": name, "labels": labels or {}},
        "spec": {"restartPolicy": "Never", "containers": [container]} | spec,
    }


def shape(cores, gib, gpus=0, **constraints):
    return PodShape(
        amounts({"cpu": int(cores * 1000), "memory": int(gib * GIB), GPU: gpus, "pods": 1}), **constraints
    )


def node(name, cores, gib, gpus=0, **tags):
    room = amounts({"cpu": cores * 1000, "memory": gib * GIB, GPU: gpus, "pods": 110})
    return Node(name, room, labels({"kubernetes.io/hostname": name} | tags))


def mixed_nodes(count, prefix="n"):
    kinds = [(96, 768, 8), (96, 768, 8), (64, 512, 4), (64, 256, 0)]
    return [node(f"{prefix}-{n}", *kinds[n % 4], zone="abc"[n % 3], rack=f"r{n // 20}") for n in range(count)]


def teams(count, gpus_each, prefix="team", pool=None):
    return [Queue(f"{prefix}-{n}", weight=1 + n % 3, min={GPU: gpus_each}, pool=pool) for n in range(count)]


def mixed_gang(rng):
    """1 to 32 workers. A fifth have a launcher, a fifth are elastic, and a tenth select a zone."""
    where = {"node_selector": (("zone", rng.choice("abc")),)} if rng.random() < 0.1 else {}
    workers = rng.choice([1, 2, 4, 8, 8, 16, 32])
    gpus = rng.choice([0, 0, 0, 0, 1, 1, 2])
    roles = [Role("worker", workers, shape(rng.randint(1, 8), 2 * rng.randint(1, 12), gpus, **where))]
    if rng.random() < 0.2:
        roles.insert(0, Role("launcher", 1, shape(1, 2), min_available=1))
    total = sum(role.replicas for role in roles)
    return Gang(tuple(roles), max(1, total // 2) if rng.random() < 0.2 else total)


def mixed_jobs(count, queues, seed=1):
    rng = random.Random(seed)
    return [
        Job(
            n,
            "ml",
            f"job-{n}",
            rng.choice(queues).name,
            0,
            n / 1000,
            mixed_gang(rng),
            rng.choice([None, 3600, 86400]),
        )
        for n in range(1, count + 1)
    ]
