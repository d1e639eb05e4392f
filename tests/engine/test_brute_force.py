"""Fit and the choice of victims, against trying every placement."""

import random
from collections import Counter
from itertools import combinations_with_replacement, product

import pytest

from phalanx.model.jobs.gangs import PlacedPod, Progress, Role
from phalanx.model.pods.selectors import Operator, Requirement, Selector
from phalanx.model.pods.shapes import HostPort, PodTerm
from phalanx.model.scheduling.plans import Start
from tests.engine.builders import job, node, pool_of, shape

APART = PodTerm("zone", Selector((Requirement("app", Operator.IN, ("shy",)),)))


def random_nodes(rng):
    return [
        node(f"n{n}", rng.randint(3, 10), rng.choice([0, 2, 4]), labels=(("zone", rng.choice("abc")),))
        for n in range(rng.randint(1, 3))
    ]


def random_role(rng, name):
    extra = rng.choice([{}] * 6 + [{"host_ports": (HostPort(80),)}, {"anti_affinity": (APART,)}])
    labels = (("app", "shy"),) if rng.random() < 0.3 else ()
    return Role(
        name, rng.randint(1, 3), shape(rng.randint(1, 5), rng.choice([0, 0, 1, 2]), **extra), labels=labels
    )


def is_legal(pods):
    """`pods` are pairs of a role and a node."""
    used = Counter()
    for index, (role, where) in enumerate(pods):
        used.update({(where, resource): amount for resource, amount in role.shape.requests})
        for other, elsewhere in pods[:index]:
            repels = (role.shape.anti_affinity and other.labels) or (
                other.shape.anti_affinity and role.labels
            )
            if repels and where.labels == elsewhere.labels:
                return False
            if role.shape.host_ports and other.shape.host_ports and where is elsewhere:
                return False
    return all(
        amount <= dict(where.allocatable).get(resource, 0) for (where, resource), amount in used.items()
    )


def can_run(gang, nodes, beside=()):
    for counts in product(*(range(role.replicas + 1) for role in gang.roles)):
        if sum(counts) == gang.min_available:
            for choice in product(*(combinations_with_replacement(nodes, count) for count in counts)):
                pods = [
                    (role, where) for role, spots in zip(gang.roles, choice, strict=True) for where in spots
                ]
                if is_legal([*beside, *pods]):
                    return True
    return False


def random_asker(rng, most_roles):
    roles = [random_role(rng, f"r{n}") for n in range(rng.randint(1, most_roles))]
    size = sum(role.replicas for role in roles)
    return job(99, roles=roles, minimum=rng.choice([size, size, rng.randint(1, size)]), priority=5)


@pytest.mark.parametrize("batch", range(4))
def test_a_gang_starts_exactly_when_a_placement_exists(batch):
    outcomes = Counter()
    for seed in range(100 * batch, 100 * batch + 100):
        rng = random.Random(seed)
        nodes, asker = random_nodes(rng), random_asker(rng, 3)
        pool, by_name = pool_of(*nodes), {each.name: each for each in nodes}
        pool.put(asker)
        pods = [pod for start in pool.schedule(0).decisions for pod in start.pods]
        assert bool(pods) == can_run(asker.gang, nodes), seed
        assert is_legal([(asker.gang.role(pod.role), by_name[pod.node]) for pod in pods]), seed
        outcomes[bool(pods)] += 1
    assert min(outcomes[True], outcomes[False]) > 15


def crowd(rng, pool, nodes):
    """Fill the nodes with jobs of one role. Returns each job with its pods' nodes."""
    placed, jobs = [], {}
    for job_id in range(6):
        role = random_role(rng, "w")
        spots = [rng.choice(nodes) for _ in range(role.replicas)]
        if is_legal(placed + [(role, where) for where in spots]):
            placed += [(role, where) for where in spots]
            each = job(
                job_id, roles=[role], minimum=rng.randint(1, role.replicas), priority=rng.choice([0, 1, 2, 9])
            )
            pool.put(
                each, Progress(tuple(PlacedPod("w", n, where.name, job_id) for n, where in enumerate(spots)))
            )
            jobs[job_id] = each, spots
    return jobs


def remaining(jobs, gone):
    return [
        (each.gang.roles[0], where)
        for each, spots in jobs.values()
        for index, where in enumerate(spots)
        if (each.id, index) not in gone
    ]


@pytest.mark.parametrize("batch", range(4))
def test_victims_are_found_when_they_exist_and_each_is_needed(batch):
    evictions = 0
    for seed in range(150 * batch, 150 * batch + 150):
        rng = random.Random(seed)
        nodes, asker = random_nodes(rng), random_asker(rng, 2)
        pool = pool_of(*nodes)
        jobs = crowd(rng, pool, nodes)
        pool.put(asker)
        decisions = pool.schedule(100, 1).decisions
        outranked = {
            (each.id, n) for each, spots in jobs.values() if each.priority < 5 for n in range(len(spots))
        }
        assert bool(decisions) == can_run(asker.gang, nodes, remaining(jobs, outranked)), seed
        if not decisions or isinstance(decisions[0], Start):
            continue
        evictions += 1
        gone = {(victim.job_id, victim.index) for victim in decisions[0].victims}
        assert gone <= outranked and not can_run(asker.gang, nodes, remaining(jobs, ())), seed
        counts = Counter(pod.role for pod in decisions[0].pods)
        chosen = job(
            99,
            roles=[Role(n, c, (r := asker.gang.role(n)).shape, labels=r.labels) for n, c in counts.items()],
        )
        for job_id, lost in Counter(job_id for job_id, _ in gone).items():
            gang, own = jobs[job_id][0].gang, {pod for pod in gone if pod[0] == job_id}
            assert lost == gang.replicas or gang.replicas - lost >= gang.min_available, seed
            for unit in [own] if lost == gang.replicas else [{pod} for pod in own]:
                assert not can_run(chosen.gang, nodes, remaining(jobs, gone - unit)), seed
    assert evictions > 15
