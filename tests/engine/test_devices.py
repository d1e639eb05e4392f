"""The laws with device types, fractions, claims and moves."""

import random
from collections import Counter
from dataclasses import replace as changed
from itertools import combinations, product

import pytest
from msgspec.structs import replace

from phalanx.model.jobs.gangs import Role
from phalanx.model.jobs.slots import Slots
from phalanx.model.nodes.cluster import Node
from phalanx.model.pods.resources import GPU, amounts
from phalanx.model.scheduling.plans import Evict, Start, WaitReason
from phalanx.model.scheduling.policy import Consolidation
from phalanx.model.scheduling.queues import Queue
from tests.engine.builders import answers, job, pool_of, running_on
from tests.engine.device_world import CLAIMS, CrampedWorld, DeviceWorld, gpu_node, gpu_shape
from tests.engine.test_laws import calm
from tests.engine.test_shortcuts import assert_full_turns_find_nothing, assert_twins_agree
from tests.rig.depth import seeds


def gpu_job(job_id, gpus=0, replicas=1, claim=None, **terms):
    return job(job_id, roles=[Role("w", replicas, gpu_shape(gpus, claim=claim))], **terms)


def starts(pool, *jobs, now=0):
    for each in jobs:
        pool.put(each)
    return {each.job_id: each.pods for each in pool.schedule(now).decisions if isinstance(each, Start)}


@pytest.mark.parametrize(("kind", "counted"), [(DeviceWorld, "fractions"), (CrampedWorld, "moves")])
def test_the_laws_hold_and_evictions_stop(kind, counted):
    seen = Counter()
    for seed in seeds(0, 30):
        lived = kind(seed)
        for _ in range(35):
            lived.happen()
        calm(lived)
        assert all(each.wait is None or each.wait.message for each in answers(lived.pool, lived.now).values())
        seen += lived.seen
    assert min(seen[counted], seen["Evict"]) > 5, seen


@pytest.mark.parametrize("seed", seeds(100, 12))
def test_shortcuts_change_nothing(monkeypatch, seed):
    assert_twins_agree(monkeypatch, DeviceWorld, seed, 35)


@pytest.mark.parametrize("seed", seeds(200, 12))
def test_when_a_cycle_ends_full_turns_find_nothing_to_do(seed):
    assert_full_turns_find_nothing(DeviceWorld(seed), 35)


def test_a_gang_of_fractions_starts_exactly_when_the_gpus_hold_it():
    for seed in range(150):
        rng, used = random.Random(seed), Counter()
        pool = pool_of(*(gpu_node(name, 3, cpu=100) for name in "ab"))
        for job_id in range(rng.randint(3, 9)):
            for pod in starts(pool, gpu_job(job_id, rng.choice([0.2, 0.45, 0.6, 1]))).get(job_id, ()):
                used.update({grant.device: grant.thousandths for grant in pod.devices})
            if not pool.progress(job_id).pods:
                pool.remove(job_id)
        size, pods = rng.choice([150, 400, 550, 1000]), rng.randint(1, 6)
        room = sum((1000 - each) // size for each in [*used.values(), *[0] * (6 - len(used))])

        assert bool(starts(pool, gpu_job(99, size / 1000, pods))) == (room >= pods), seed


def test_a_job_that_lists_no_type_starts_exactly_when_some_mix_is_under_its_caps():
    for (h, a), pods in product(product(range(0, 7, 2), repeat=2), range(1, 6)):
        lab = Queue("lab", max={f"{GPU}@h": h, f"{GPU}@a": a})
        pool = pool_of(gpu_node("h", 4, "h"), gpu_node("a", 8, "a"), queues=[lab])

        started = starts(pool, gpu_job(1, 2, pods, queue="lab"))

        assert bool(started) == (min(h, 4) // 2 + a // 2 >= pods), (h, a, pods)


def test_as_few_jobs_move_as_will_do():
    moved = Counter()
    for seed in range(60):
        rng, free = random.Random(seed), dict.fromkeys("abcd", 8)
        nodes = [Node(name, amounts({"cpu": 99, GPU: 8, "pods": 110})) for name in free]
        pool, running = pool_of(*nodes, consolidation=Consolidation(True)), []
        for job_id in range(9):
            gpus, name = rng.choice([1, 2, 2, 4]), rng.choice("abcd")
            if gpus <= free[name]:
                free[name] -= gpus
                running.append((name, gpus))
                pool.put(gpu_job(job_id, gpus), running_on(name))
        pool.put(gpu_job(99, 8))

        decisions = pool.schedule(0).decisions

        count = len(decisions[0].victims if isinstance(decisions[0], Evict) else ()) if decisions else None
        assert count == fewest_moves(free, running, 8), seed
        moved[count] += 1
    assert moved[1] and moved[2]


def fewest_moves(free, running, gpus):
    for size in range(len(running) + 1):
        for some in combinations(running, size):
            for homes in product(free, repeat=size + 1):
                left = Counter(free)
                for (name, amount), home in zip([*some, ("", gpus)], homes, strict=True):
                    left.update({name: amount})
                    left.subtract({home: amount})
                if min(left.values()) >= 0:
                    return size
    return None


def test_a_shared_claim_is_charged_once_while_any_of_its_pods_runs():
    pool = pool_of(gpu_node("a", 2), gpu_node("b", 2), queues=[Queue("lab", max={GPU: 1})])
    pool.set_surroundings(CLAIMS)

    def used():
        return next(each.used.get(GPU) for each in pool.report(0).queues if each.name == "lab")

    first = starts(pool, gpu_job(1, replicas=3, claim="shared", queue="lab"))[1]
    assert len({pod.devices[0].device for pod in first}) == used() == 1
    progress = pool.progress(1)
    pool.put(pool.job(1), replace(progress, pods=progress.pods[1:], done=Slots({("w", 0)})))
    assert used() == 1


def test_a_claim_evicts_only_the_pod_on_the_device_that_it_selects():
    pool = pool_of(gpu_node("a", 2))
    pool.set_surroundings(CLAIMS)
    held = starts(pool, gpu_job(1, 1), gpu_job(2, 1))
    on_large = next(job_id for job_id, pods in held.items() if pods[0].devices[0].name == "gpu-1")
    pool.put(gpu_job(3, claim="large", priority=5))

    (eviction,) = pool.schedule(1).decisions

    assert [victim.job_id for victim in eviction.victims] == [on_large]


def test_a_claim_waits_for_its_template_and_says_so():
    pool = pool_of(gpu_node("a", 2))
    assert not starts(pool, gpu_job(1, claim="one"))
    wait = answers(pool)[1].wait
    assert (wait.reason, wait.message) == ("ClaimNotReady", 'the ResourceClaimTemplate "one" does not exist')

    pool.set_surroundings(CLAIMS)

    assert starts(pool)


@pytest.mark.parametrize(
    ("node", "words"),
    [
        (changed(gpu_node("a", 2), devices=(), offers=()), "no node offers its GPUs through a DRA driver"),
        (gpu_node("a", 2, shareable=False), "allowMultipleAllocations"),
    ],
)
def test_a_fraction_is_told_what_the_cluster_lacks(node, words):
    pool = pool_of(node)

    assert not starts(pool, gpu_job(1, 0.25))

    wait = answers(pool)[1].wait
    assert wait.reason is WaitReason.NO_SHARED_DEVICES and words in wait.message


def test_pods_are_charged_anew_when_their_node_gets_a_type():
    pool = pool_of(gpu_node("a", 2))
    starts(pool, gpu_job(1, 0.5))

    pool.put_node(gpu_node("a", 2, "h"))

    assert pool.report(0).queues[0].used[f"{GPU}@h"] == 0.5
    pool.check()
