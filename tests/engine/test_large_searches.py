"""The bounded searches against exhaustive ones, on gangs with more choices than they can try."""

import random
from collections import Counter
from itertools import product

import pytest

from phalanx.engine.placement import packing
from phalanx.model.jobs.gangs import Role, Subgroup, Topology
from phalanx.model.nodes.cluster import ForeignPod
from phalanx.model.pods.selectors import Operator, Requirement, Selector
from phalanx.model.pods.shapes import PodTerm
from phalanx.model.scheduling.plans import Evict, WaitReason
from tests.engine.builders import answers, job, node, pool_of, running_on, shape

TOGETHER = PodTerm("rack", Selector((Requirement("app", Operator.IN, ("j",)),)))


def reachable(nodes, roles):
    """Every number of pods by role that the nodes can hold together. A node is (cpu, gpu, labels)."""
    counts = {(0,) * len(roles)}
    sizes = [dict(role.shape.requests) for role in roles]
    for cpu, gpu, labels in nodes:
        most = [
            min(role.replicas, cpu // size["cpu"]) * (set(role.shape.node_selector) <= set(labels))
            for role, size in zip(roles, sizes, strict=True)
        ]
        fillings = [
            each
            for each in product(*(range(count + 1) for count in most))
            if sum(n * size["cpu"] for n, size in zip(each, sizes, strict=True)) <= cpu
            and sum(n * size.get("gpu", 0) for n, size in zip(each, sizes, strict=True)) <= gpu
        ]
        counts = {
            tuple(min(role.replicas, a + b) for role, a, b in zip(roles, before, more, strict=True))
            for before in counts
            for more in fillings
        }
    return counts


def started(nodes, asker):
    pool = pool_of(*(node(f"n{n}", cpu, gpu, labels=labels) for n, (cpu, gpu, labels) in enumerate(nodes)))
    pool.put(asker)
    pods = [pod for start in pool.schedule(0).decisions for pod in start.pods]
    return pods, None if pods else answers(pool)[asker.id].wait.reason


def test_the_largest_mix_of_many_roles_that_fits_is_nearly_always_found_and_never_called_too_large():
    reasons = Counter()
    for seed in range(15, 40):
        rng = random.Random(seed)
        kinds = "abcd"[: rng.randint(3, 4)]
        nodes = [(rng.randint(4, 12), rng.randint(2, 6), (("type", kind),)) for kind in kinds * 2]
        roles = [
            Role(
                kind, 12, shape(rng.randint(1, 2), 1, node_selector=(("type", kind),) * (rng.random() < 0.8))
            )
            for kind in kinds
        ]
        best = max(map(sum, reachable(nodes, roles)))

        reasons[started(nodes, job(1, roles=roles, minimum=best))[1]] += 1
        assert not started(nodes, job(1, roles=roles, minimum=best + 1))[0], seed
    assert reasons.keys() <= {None, WaitReason.SEARCH_LIMIT} and reasons[None] >= 24


def test_an_elastic_mix_evicts_for_the_only_mix_that_fits():
    pool = pool_of(
        *(node(kind, 8, labels=(("type", kind),)) for kind in "abc"), node("d", 16, labels=(("type", "a"),))
    )
    pool.put(job(1, 1, 16, priority=9), running_on("d"))
    pool.put(job(2, 1, 8), running_on("b"))
    roles = [Role(kind, 16, shape(node_selector=(("type", kind),))) for kind in "abc"]
    pool.put(job(3, roles=roles, minimum=24, priority=5))

    (decision,) = pool.schedule(10).decisions

    assert isinstance(decision, Evict) and {victim.job_id for victim in decision.victims} == {2}


@pytest.mark.parametrize("batch", range(2))
def test_a_gang_kept_in_a_rack_by_affinity_starts_exactly_when_a_rack_holds_it(batch):
    outcomes = Counter()
    for seed in range(12 * batch, 12 * batch + 12):
        rng = random.Random(seed)
        racks = [
            [(rng.randint(8, 40), rng.choice([0, 8, 8, 8, 8]), (("rack", f"r{rack}"),)) for _ in range(8)]
            for rack in range(5)
        ]
        follows = {"affinity": (TOGETHER,)}
        leader_only = rng.random() < 0.5
        roles = [
            Role("master", 1, shape(8, 8, **({} if leader_only else follows)), labels=(("app", "j"),)),
            Role("w", 7, shape(7, 8, **follows), labels=() if leader_only else (("app", "j"),)),
        ]

        pods, _ = started([each for rack in racks for each in rack], job(1, roles=roles))

        assert bool(pods) == any((1, 7) in reachable(rack, roles) for rack in racks), seed
        assert len({int(pod.node[1:]) // 8 for pod in pods}) <= 1, seed
        outcomes[bool(pods)] += 1
    assert outcomes[True] and outcomes[False]


def test_subgroups_start_exactly_when_the_racks_hold_enough_of_them():
    outcomes = Counter()
    for seed in range(60):
        rng = random.Random(seed)
        size, groups = rng.randint(2, 4), rng.randint(1, 6)
        nodes = [(rng.randint(1, 6), 0, (("rack", f"r{rng.randrange(4)}"),)) for _ in range(12)]
        slots = Counter()
        for cpu, _, labels in nodes:
            slots[labels] += cpu // 2
        role = Role("w", size * groups, shape(2), size * groups, subgroup=Subgroup(Topology("rack"), size))

        pods, _ = started(nodes, job(1, roles=[role]))

        assert bool(pods) == (sum(count // size for count in slots.values()) >= groups), seed
        racks = {(pod.index // size, nodes[int(pod.node[1:])][2]) for pod in pods}
        assert len(racks) == len(pods) // size, seed
        outcomes[bool(pods)] += 1
    assert min(outcomes[True], outcomes[False]) > 5


def test_a_search_that_runs_out_of_steps_says_so(monkeypatch):
    pool = pool_of(*(node(f"n{n}", 11, foreign_pods=(ForeignPod((("cpu", 1),)),)) for n in range(3)))
    pool.put(job(1, roles=[Role("a", 3, shape(4)), Role("b", 6, shape(3))]))
    monkeypatch.setattr(packing, "_SEARCH_STEPS", -17)

    assert not pool.schedule(0).decisions
    assert answers(pool)[1].wait.reason is WaitReason.SEARCH_LIMIT
