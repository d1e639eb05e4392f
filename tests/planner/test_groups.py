"""Leads, admission, network topologies, subgroups and Kubernetes's own PodGroup, through `phalanx plan`."""

import json
from pathlib import Path

import pytest

from tests.planner.objects import VOLCANO, batch_job, invoke, manifest, node, pod, pod_group, running

REPORTED = Path(__file__).parent / "reported"


def reported(name):
    result = invoke(
        "-f", REPORTED / f"{name}.yaml", "--cluster", REPORTED / f"{name}.cluster.yaml", "-o", "json"
    )
    (job,) = json.loads(result.stdout)["jobs"]
    return job


def placed(job):
    return {each["name"]: each["node"] for each in job["pods"] if each["node"]}


def test_the_pod_with_the_highest_priority_is_among_those_that_start():
    started = placed(reported("pod-priority-ignored-master-left-out"))

    assert len(started) == 4 and "el-master-0" in started


def test_a_driver_never_goes_while_its_executors_stay():
    assert [each["pod"] for each in reported("spark-driver-evicted-as-surplus")["evictions"]] == ["idle"]


def test_a_queue_that_deserves_more_than_its_capability_works_under_that():
    assert reported("queue-deserved-above-capability-vanishes")["outcome"] == "starts"


@pytest.mark.parametrize("lead", ["driver", "master", "launcher", "head", "ray-head"])
def test_the_lead_of_an_elastic_job_from_kafka_is_in_its_minimum(plan, lead):
    roles = [
        {"name": name, "replicas": count, "image": "busybox", "requests": {"cpu": 1}}
        for name, count in (("compute", 7), (lead, 1))
    ]

    assert f"j-{lead}-0" in placed(plan([node("n")], {"name": "j", "minAvailable": 3, "roles": roles})["j"])


def test_a_queue_whose_spec_cannot_be_read_names_the_field_to_its_jobs(plan):
    queue = manifest(VOLCANO, "Queue", "q", spec={"capability": {"cpu": "lots"}})

    job = plan([node("n")], queue, pod_group("g", 1, queue="q"), pod("p", group="g"))["g"]

    assert job["reason"] == "UnknownQueue" and "spec.capability.cpu" in job["message"]


def test_a_second_driver_waits_for_what_the_first_group_was_admitted_at(plan):
    queue = manifest(VOLCANO, "Queue", "q", spec={"capability": {"cpu": 4}})
    first, second = (pod_group(name, 1, queue="q", minResources={"cpu": 4}) for name in "ab")

    answers = plan(
        [node("n", 16), queue, first, running("a0", "n", 2, group="a")], second, pod("b0", 2, group="b")
    )

    assert answers["b"]["reason"] == "QueueAtMax"


def hypernode(name, tier, kind, *members, **spec):
    listed = [{"type": kind, "selector": {"exactMatch": {"name": each}}} for each in members]
    return manifest(
        "topology.volcano.sh/v1alpha1", "HyperNode", name, spec={"tier": tier, "members": listed} | spec
    )


FABRIC = [
    *(node(name, 3) for name in "abcd"),
    *(hypernode(f"leaf-{name}", 1, "Node", name) for name in "abcd"),
    hypernode("left", 2, "HyperNode", "leaf-a", "leaf-c", tierName="spine"),
    hypernode("right", 2, "HyperNode", "leaf-b", "leaf-d", tierName="spine"),
]


@pytest.mark.parametrize(
    ("rule", "pods", "nodes"),
    [
        ({"highestTierAllowed": 1}, 4, None),
        ({"highestTierAllowed": 2}, 3, "a"),
        ({"highestTierAllowed": 2}, 4, "ac"),
        ({"highestTierName": "spine"}, 7, None),
        ({"highestTierName": "misspelt"}, 1, None),
        ({"highestTierAllowed": 3}, 7, "abc"),
        ({"mode": "soft", "highestTierAllowed": 1}, 4, "ac"),
    ],
)
def test_a_network_topology_keeps_to_the_lowest_tier_that_will_do(plan, rule, pods, nodes):
    job = plan(FABRIC, pod_group("g", pods, networkTopology=rule), batch_job("j", pods, group="g"))["g"]

    assert "".join(sorted(set(placed(job).values()))) == (nodes or "")


def test_a_hard_rule_on_a_cluster_with_no_hypernodes_waits(plan):
    group = pod_group("g", 1, networkTopology={"highestTierAllowed": 1})

    assert plan([node("n")], group, pod("p", group="g"))["g"]["reason"] == "TooLarge"


def parts(*sizes):
    return [
        pod(f"p{part}-{index}", group="g", labels={"part": str(part)})
        for part, size in enumerate(sizes)
        for index in range(size)
    ]


def subgrouped(least, subgroups):
    policy = {"name": "w", "subGroupSize": 2, "minSubGroups": subgroups, "matchLabelKeys": ["part"]}
    return pod_group("g", least, subGroupPolicy=[policy | {"networkTopology": {"highestTierAllowed": 1}}])


def test_each_subgroup_is_placed_whole_under_one_hypernode(plan):
    started = placed(plan(FABRIC, subgrouped(3, 1), *parts(2, 2, 1, 2, 2, 2))["g"])

    assert len(started) == 8 and "p2-0" not in started
    assert len({(name[:2], where) for name, where in started.items()}) == 4


@pytest.mark.parametrize(
    ("sizes", "reason"), [((2, 2, 2, 2, 2), "TooLarge"), ((2, 2, 2, 2, 1), "WaitingForPods")]
)
def test_too_few_subgroups_start_nothing(plan, sizes, reason):
    job = plan(FABRIC, subgrouped(2, 5), *parts(*sizes))["g"]

    assert (job["reason"], placed(job)) == (reason, {})


def own_group(version, least, **spec):
    policy = {"gang": {"minCount": least}} if least else {"basic": {}}
    return manifest(f"scheduling.k8s.io/{version}", "PodGroup", "g", spec={"schedulingPolicy": policy} | spec)


IN_GROUP = {"schedulingGroup": {"podGroupName": "g"}}


@pytest.mark.parametrize("version", ["v1alpha2", "v1alpha3", "v1beta1"])
@pytest.mark.parametrize(("least", "started"), [(5, 0), (4, 4), (None, 4)])
def test_kubernetes_own_pod_group_is_a_gang_unless_it_is_basic(plan, version, least, started):
    job = plan([node("n")], own_group(version, least), batch_job("j", 5, **IN_GROUP))["g"]

    assert len(placed(job)) == started


def test_pods_wait_for_kubernetes_own_pod_group_and_keep_to_its_topology(plan):
    racks = [node(name, 2, {"rack": name}) for name in "ab"]
    group = own_group("v1beta1", 3, schedulingConstraints={"topology": [{"key": "rack"}]})

    assert plan(racks, batch_job("j", 3, **IN_GROUP))["g"]["reason"] == "WaitingForPodGroup"
    assert "in one rack" in plan(racks, group, batch_job("j", 3, **IN_GROUP))["g"]["message"]


@pytest.mark.parametrize(
    ("version", "mode", "victims"),
    [
        ("v1alpha2", "Pod", 1),
        ("v1alpha2", "PodGroup", 4),
        ("v1beta1", {"single": {}}, 1),
        ("v1beta1", {"all": {}}, 4),
    ],
)
def test_its_disruption_mode_says_whether_it_loses_single_pods(plan, version, mode, victims):
    pods = [running(f"p{n}", "n", **IN_GROUP) for n in range(4)]

    job = plan([node("n"), own_group(version, 1, disruptionMode=mode), *pods], pod("new", priority=9))["new"]

    assert len(job["evictions"]) == victims


@pytest.mark.parametrize(
    ("key", "value"),
    [
        ("time-limit-seconds", "1h"),
        ("min-available", "-1"),
        ("topology-required", "a b"),
        ("time-limit-seconds", "0"),
    ],
)
def test_a_bad_annotation_is_named(plan, key, value):
    job = plan([node("n")], pod("p", metadata={"annotations": {f"phalanx/{key}": value}}))["p"]

    assert job["reason"] == "InvalidAnnotation" and f"phalanx/{key}" in job["message"]
