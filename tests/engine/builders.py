"""Short ways to write pools and jobs."""

from msgspec.structs import replace

from phalanx.engine import Pool
from phalanx.model.jobs.gangs import Gang, Job, PlacedPod, Presence, Progress, Role
from phalanx.model.nodes.cluster import Node
from phalanx.model.pods.resources import amounts
from phalanx.model.pods.shapes import PodShape
from phalanx.model.scheduling.policy import Policy
from phalanx.model.scheduling.queues import QueueTree


def node(name, cpu, gpu=0, **fields):
    return Node(name, amounts({"cpu": cpu, "gpu": gpu, "pods": 110}), **fields)


def shape(cpu=1, gpu=0, **fields):
    return PodShape(amounts({"cpu": cpu, "gpu": gpu, "pods": 1}), **fields)


def job(
    job_id,
    replicas=1,
    cpu=1,
    *,
    minimum=None,
    queue="default",
    priority=0,
    limit=None,
    roles=None,
    owner="",
    **gang,
):
    roles = roles or (Role("w", replicas, shape(cpu)),)
    gang = Gang(tuple(roles), minimum or sum(role.replicas for role in roles), **gang)
    return Job(job_id, "ns", f"j{job_id}", queue, priority, job_id, gang, limit, owner)


def pool_of(*nodes, queues=(), **policy):
    pool = Pool(Policy(check_invariants=True, **policy), QueueTree(queues))
    for each in nodes:
        pool.put_node(each)
    return pool


def running_on(*nodes, since=0, **fields):
    pods = tuple(PlacedPod("w", index, name, since) for index, name in enumerate(nodes))
    return Progress(pods, started_at=since, **fields)


def without_leaving(progress):
    """As the driver tells it once the victims have gone."""
    pods = tuple(pod for pod in progress.pods if pod.presence is not Presence.LEAVING)
    return replace(progress, pods=pods, absent=frozenset())


def answers(pool, now=0, front=1000):
    return {each.job_id: each for each in pool.report(now, front).front}
