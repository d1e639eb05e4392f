"""A job runs inside one cluster, while queues, order and reclaim span them all."""

from dataclasses import replace as changed

import pytest
from msgspec.structs import replace

from phalanx.model.clusters import ClusterState, cluster_of
from phalanx.model.jobs.gangs import NOT_STARTED, Presence, Role
from phalanx.model.jobs.slots import Slots
from phalanx.model.nodes.cluster import Budget, Claim, ForeignPod, Surroundings
from phalanx.model.pods.selectors import Operator, Requirement, Selector
from phalanx.model.pods.shapes import PodTerm, Spread
from phalanx.model.scheduling.plans import Evict, Start
from phalanx.model.scheduling.queues import Queue
from tests.engine.builders import answers, job, node, pool_of, running_on, shape
from tests.engine.device_world import CLAIMS, DeviceWorld, gpu_node, gpu_shape
from tests.engine.test_laws import calm
from tests.engine.test_shortcuts import assert_full_turns_find_nothing, assert_twins_agree
from tests.engine.world import ACTIVE, World

CLUSTERS = ("default", "east", "west")
ZONE = (("zone", "a"),)


def two(east=4, west=4, **more):
    """Their one node each has the same name and labels."""
    return pool_of(
        node("n", east, labels=ZONE, cluster="east"), node("n", west, labels=ZONE, cluster="west"), **more
    )


def places(pool, now=0):
    return {each.job_id: [pod.node for pod in each.pods] for each in pool.schedule(now).decisions}


def having(*namespaces, **more):
    return Surroundings(namespace_labels=dict.fromkeys(namespaces, ()), **more)


def test_a_gang_that_fits_only_in_both_together_waits_and_is_told_of_each():
    pool = two(4, 3)
    pool.put(job(1, 5))
    pool.put(job(2, 4))

    assert places(pool) == {2: ["east/n"] * 4}
    wait = answers(pool)[1].wait
    assert wait.reason == "TooLarge" and "in east: " in wait.message and "in west: " in wait.message


def test_a_job_takes_the_tightest_cluster_and_so_leaves_the_larger_for_a_large_one():
    pool = two(8, 2)
    pool.put(job(1, 2))
    pool.put(job(2, 8))

    assert places(pool) == {1: ["west/n"] * 2, 2: ["east/n"] * 8}


def test_surplus_and_the_rest_of_a_job_with_pods_that_are_done_stay_in_its_cluster():
    pool = two(2, 3)
    pool.put(elastic := job(1, 9, minimum=1))
    assert places(pool) == {1: ["east/n"] * 2}

    pool.put(job(2, 2), running_on("east/n", "east/n"))
    pool.put(elastic, replace(NOT_STARTED, done=Slots({("w", 0), ("w", 1)}), cluster="east"))
    assert places(pool) == {}

    pool.put_node(node("n", 2, cluster="east", cluster_state=ClusterState.DRAINING))
    assert places(pool) == {1: ["west/n"] * 3}


def test_a_job_waits_for_its_namespace_while_only_a_cluster_without_it_has_reported():
    pool = pool_of(node("n", 4, cluster="east"))
    pool.set_surroundings(having("ns"), "east")
    pool.put(job(1))
    pool.put(replace(job(2), namespace="only-west"))
    pool.expect_clusters(several=True)
    assert places(pool) == {1: ["east/n"]}

    pool.put_node(node("n", 4, cluster="west"))
    pool.set_surroundings(having("only-west"), "west")
    assert places(pool) == {2: ["west/n"]}


def test_a_job_goes_only_where_it_is_listed_and_has_its_namespace_and_its_claims():
    pool = two(8, 9)
    pool.set_surroundings(having("ns"), "east")
    pool.set_surroundings(having("ns", "only-west", claims=(Claim("ns", "data"),)), "west")
    pool.put(job(1, clusters=("west",)))
    pool.put(replace(job(2), namespace="only-west"))
    pool.put(job(3, roles=[Role("w", 1, shape(claims=("data",)))]))
    pool.put(replace(job(4, clusters=("east",)), namespace="only-west"))
    pool.put(replace(job(5), namespace="later"))

    assert places(pool) == {1: ["west/n"], 2: ["west/n"], 3: ["west/n"]}
    assert answers(pool)[4].wait.message.endswith('the namespace "only-west" does not exist in east')
    assert answers(pool)[5].wait.reason == "NoCluster"

    pool.set_surroundings(having("ns", "later"), "east")
    assert places(pool) == {5: ["east/n"]}


def test_a_device_claim_is_that_of_the_cluster_and_one_of_the_same_name_elsewhere_is_another():
    pool = pool_of(*(changed(gpu_node("n", 1, cpu=1), cluster=name) for name in CLUSTERS))
    pool.set_surroundings(CLAIMS, "east")
    pool.set_surroundings(CLAIMS, "west")
    for job_id in (1, 2, 3):
        pool.put(job(job_id, roles=[Role("w", 1, gpu_shape(claim="shared"))]))

    assert places(pool) == {1: ["east/n"], 2: ["west/n"]}
    assert 'in default: the ResourceClaim "shared" does not exist' in answers(pool)[3].wait.message
    assert dict(pool.report(0).queues[0].used)["nvidia.com/gpu"] == 2


def test_native_pods_stay_where_they_are():
    pool = pool_of(*(node("n", 1, cluster=name) for name in CLUSTERS))
    for job_id, cluster in enumerate(["west", "west", "default", "default"]):
        pool.put(job(job_id, native=True), replace(NOT_STARTED, cluster=cluster))

    assert places(pool) == {0: ["west/n"], 2: ["n"]}


def test_no_pod_of_another_cluster_counts_for_affinity_or_spread():
    selector, known_as = Selector((Requirement("app", Operator.IN, ("x",)),)), (("app", "x"),)
    foreign = (ForeignPod((), "ns", known_as),)
    pool = pool_of(
        node("n", 9, labels=ZONE, cluster="east", foreign_pods=foreign),
        node("n", 9, labels=(("zone", "b"),), cluster="west"),
        node("m", 9, labels=ZONE, cluster="west"),
    )
    term = (PodTerm("zone", selector),)
    spread = (Spread("zone", 1, selector, honors_node_affinity=False),)
    pool.put(job(1, roles=[Role("w", 1, shape(affinity=term))], clusters=("west",)))
    pool.put(job(2, roles=[Role("w", 3, shape(spread=spread), labels=known_as)], clusters=("east",)))
    pool.put(job(3, roles=[Role("w", 1, shape(anti_affinity=term, node_selector=ZONE))]))

    assert places(pool) == {2: ["east/n"] * 3, 3: ["west/m"]}


def borrowed(**more):
    """All room is lent: in the east to a fixed gang, and in the west to an elastic job."""
    pool = two(queues=[Queue("owner", min={"cpu": 8}), Queue("guest")], **more)
    pool.put(job(1, 4, queue="guest"), running_on(*["east/n"] * 4))
    pool.put(job(2, 4, queue="guest", minimum=1), running_on(*["west/n"] * 4))
    return pool


def test_the_cheapest_victims_of_all_clusters_go():
    pool = borrowed()
    pool.put(job(3, 2, queue="owner"))

    (evict,) = pool.schedule(1).decisions
    assert [(each.job_id, each.node) for each in evict.victims] == [(2, "west/n")] * 2


def test_a_disruption_budget_protects_only_in_its_own_cluster():
    pool = borrowed()
    pool.set_surroundings(Surroundings(budgets=(Budget("ns", "all", Selector(), 0),)), "west")
    pool.put(job(3, 2, queue="owner"))

    (evict,) = pool.schedule(1).decisions
    assert {each.job_id for each in evict.victims} == {1}


def test_nobody_is_evicted_while_terminating_pods_make_room_in_another_cluster():
    pool = borrowed()
    made = pool.progress(1)
    pods = tuple(replace(pod, presence=Presence.LEAVING) for pod in made.pods)
    pool.put(pool.job(1), replace(made, pods=pods, blocked=True))
    pool.put(job(3, 2, queue="owner"))

    assert places(pool, 1) == {}
    assert answers(pool, 1)[3].wait.reason == "WaitingForVictims"


@pytest.mark.parametrize(("unknown", "decisions"), [(False, [Evict]), (True, [])])
def test_a_cap_is_freed_by_a_victim_in_another_cluster_unless_that_is_silent(unknown, decisions):
    pool = two(queues=[Queue("capped", max={"cpu": 2})])
    pool.put(job(1, 2, queue="capped"), running_on("west/n", "west/n", unknown=unknown, blocked=unknown))
    pool.put(job(2, 2, queue="capped", priority=1, clusters=("east",)))

    assert [type(each) for each in pool.schedule(1).decisions] == decisions


def test_a_silent_cluster_gets_no_work_and_its_broken_gang_is_not_given_up():
    pool = two(4, 3)
    pool.put_node(node("n", 4, cluster="east", cluster_state=ClusterState.SILENT))
    pool.put(job(1, 4), running_on("east/n", broken_since=0, unknown=True, blocked=True))
    pool.put(job(2, 3), running_on("east/n", "east/n", "east/n", unknown=True, blocked=True))
    pool.put(job(3, clusters=("east",)))
    pool.put(job(4))

    assert [(type(each), each.job_id) for each in pool.schedule(10_000).decisions] == [(Start, 4)]
    assert answers(pool)[3].wait.message == 'the cluster "east" is silent'
    assert [pool.could_run_elsewhere(each, 0) for each in (1, 2)] == [False, True]


class InClusters:
    """Clusters also close and open again."""

    def __init__(self, seed):
        self.closed = set()
        super().__init__(seed)
        self.add_node()
        self.add_node()

    def tell_surroundings(self):
        for name in CLUSTERS:
            self.pool.set_surroundings(self.surroundings, name)

    def new_node(self, name, gpus, zone):
        return self.in_its_state(
            changed(super().new_node(name, gpus, zone), cluster=self.rng.choice(CLUSTERS))
        )

    def in_its_state(self, each):
        state = ClusterState.DRAINING if each.cluster in self.closed else ClusterState.OPEN
        return changed(each, cluster_state=state)

    def more_terms(self, roles):
        return super().more_terms(roles) | {
            "clusters": self.rng.choice([(), (), (), ("east",), CLUSTERS[1:]])
        }

    def happen(self):
        if self.rng.random() < 0.05:
            self.closed = set(self.rng.sample(CLUSTERS, self.rng.randint(0, 1)))
            self.nodes = {key: self.in_its_state(each) for key, each in self.nodes.items()}
            for each in self.nodes.values():
                self.pool.put_node(each)
        super().happen()

    def tell(self, job_id, progress):
        if progress.pods:
            progress = replace(progress, cluster=cluster_of(progress.pods[0].node))
        super().tell(job_id, progress)

    def apply(self, decision):
        super().apply(decision)
        if isinstance(decision, Start | Evict):
            (cluster,) = {cluster_of(pod.node) for pod in self.progress[decision.job_id].pods}
            assert cluster in (self.jobs[decision.job_id].gang.clusters or CLUSTERS)
            assert cluster not in self.closed
            self.seen[cluster] += 1


class ClusterWorld(InClusters, World):
    pass


class ClusterDeviceWorld(InClusters, DeviceWorld):
    pass


@pytest.mark.parametrize(("kind", "seeds"), [(ClusterWorld, 12), (ClusterDeviceWorld, 6)])
def test_the_laws_hold_and_evictions_stop(kind, seeds):
    evictions = 0
    for seed in range(seeds):
        world = kind(seed)
        for _ in range(35):
            world.happen()
        calm(world)
        world.now += 61
        calm(world)
        told, running = answers(world.pool, world.now), dict(world.pods(ACTIVE))
        for job_id, each in world.jobs.items():
            if job_id not in running and len(world.progress[job_id].done) < each.gang.replicas:
                assert "waits for its turn" not in told[job_id].wait.message, f"law 7, seed {seed}"
        evictions += world.seen["Evict"]
    assert evictions


@pytest.mark.parametrize("kind", [ClusterWorld, ClusterDeviceWorld])
@pytest.mark.parametrize("seed", range(2))
def test_shortcuts_change_nothing(monkeypatch, kind, seed):
    assert_full_turns_find_nothing(kind(seed + 100), 30)
    assert_twins_agree(monkeypatch, kind, seed, 30)
