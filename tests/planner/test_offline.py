"""`phalanx plan --cluster`, on files alone."""

import json
from collections import Counter
from pathlib import Path

import pytest

from phalanx.model.errors import InvalidInput
from tests.planner.objects import (
    VOLCANO,
    batch_job,
    invoke,
    manifest,
    node,
    pod,
    pod_group,
    priority_class,
    running,
    template,
)

EXAMPLES = Path(__file__).parents[2] / "examples" / "plan"
TWO_NODES = [node("a"), node("b")]


def job_file(name, replicas=1, cpu=1, **fields):
    worker = {"name": "w", "replicas": replicas, "image": "busybox", "requests": {"cpu": cpu}}
    return {"name": name, "roles": [worker]} | fields


def nodes_of(job):
    return Counter(each["node"] for each in job["pods"])


def victims_of(job):
    return sorted((each["pod"], each["ground"]) for each in job["evictions"])


def verdict(job):
    return job["outcome"], job["reason"]


def test_a_gang_starts_around_foreign_pods_and_ended_pods_take_no_room(plan):
    ended = running("ended", "b", 4) | {"status": {"phase": "Succeeded"}}
    cluster = [*TWO_NODES, running("web", "a", 3, schedulerName="default-scheduler"), ended]

    job = plan(cluster, batch_job("work", 6, group="gang"), pod_group("gang", 5))["gang"]

    assert (job["outcome"], job["minAvailable"], job["workloads"]) == ("starts", 5, ["Job/work"])
    assert nodes_of(job) == {"a": 1, "b": 4, None: 1}
    assert job["reason"] == "TooLarge"


def test_a_gang_that_does_not_fit_places_nothing_and_says_why(plan):
    job = plan(TWO_NODES, batch_job("work", 3, 3, group="gang"), pod_group("gang", 3))["gang"]

    assert (verdict(job), nodes_of(job)) == (("waits", "TooLarge"), {None: 3})
    assert "needs 9 cpu (3 x 3)" in job["message"]


def test_pods_and_groups_wait_for_each_other(plan):
    jobs = plan(TWO_NODES, batch_job("work", 2, group="missing"), pod_group("empty", 2))

    assert verdict(jobs["missing"]) == ("waits", "WaitingForPodGroup")
    assert verdict(jobs["empty"]) == ("waits", "WaitingForPods")


def test_only_the_needed_victims_of_ours_are_evicted(plan):
    foreign = running("web", "b", 4, schedulerName="default-scheduler")
    cluster = [*TWO_NODES, foreign, running("low", "a", 2), running("mid", "a", 2, priority=5)]

    job = plan(cluster, priority_class("high", 9), pod("urgent", 2, priorityClassName="high"))["urgent"]

    assert (job["outcome"], job["priority"], nodes_of(job)) == ("starts", 9, {"a": 1})
    assert job["evictions"] == [
        {"namespace": "default", "job": "low", "pod": "low", "node": "a", "ground": "priority"}
    ]


def test_priority_classes_come_from_objects_and_from_the_pods_that_use_them(plan):
    cluster = [node("a"), running("low", "a", 3), running("other", "a", priorityClassName="seen", priority=7)]
    classes = priority_class("polite", 9, preemptionPolicy="Never", globalDefault=True)

    jobs = plan(cluster, classes, pod("meek", 2), pod("typo", priorityClassName="hihg"))
    learnt = plan(cluster, pod("bold", 2, priorityClassName="seen"))["bold"]

    assert (jobs["meek"]["priority"], jobs["meek"]["outcome"], jobs["meek"]["evictions"]) == (9, "waits", [])
    assert verdict(jobs["typo"]) == ("refused", "PodRefused")
    assert victims_of(learnt) == [("low", "priority")]


def test_a_quota_reclaims_its_guarantee(plan):
    def quota(team, least):
        spec = {"min": {"cpu": least}, "max": {"cpu": 4}}
        return manifest("scheduling.x-k8s.io/v1alpha1", "ElasticQuota", team, {"namespace": team}, spec=spec)

    borrowers = [running(f"p{n}", "a", metadata={"namespace": "red"}) for n in range(4)]

    jobs = plan(
        [node("a"), quota("red", 3), *borrowers], quota("blue", 1), batch_job("w", 2), arguments=["-nblue"]
    )

    assert (jobs["w-0"]["queue"], jobs["w-0"]["outcome"], jobs["w-1"]["outcome"]) == (
        "blue",
        "starts",
        "waits",
    )
    assert [(each["namespace"], each["ground"]) for each in jobs["w-0"]["evictions"]] == [
        ("red", "guarantee")
    ]


def test_a_queue_in_the_manifests_caps_its_gang_unless_the_config_defines_it(plan):
    queue = manifest(VOLCANO, "Queue", "small", spec={"capability": {"cpu": 2}, "priority": 3})
    manifests = queue, batch_job("work", 3, group="gang"), pod_group("gang", 3, queue="small")

    capped = plan(TWO_NODES, *manifests)
    configured = plan(TWO_NODES, *manifests, config={"queues": [{"name": "small"}]})

    assert verdict(capped["gang"]) == ("waits", "ExceedsQueueMax")
    assert "Queue/small has fields with no effect: spec.priority" in capped["notes"]
    assert configured["gang"]["outcome"] == "starts"
    assert "the config file defines this queue" in configured["notes"]


@pytest.mark.parametrize(
    ("limit", "victims"),
    [
        ({"minAvailable": 2}, 0),
        ({"minAvailable": "50%"}, 1),
        ({"maxUnavailable": 0}, 0),
        ({"maxUnavailable": "1%"}, 1),
    ],
)
def test_a_new_disruption_budget_protects_pods(plan, limit, victims):
    cluster = [node("a"), *(running(f"db-{n}", "a", 2, labels={"app": "db"}) for n in range(2))]
    spec = {"selector": {"matchLabels": {"app": "db"}}} | limit
    budget = manifest("policy/v1", "PodDisruptionBudget", "db", spec=spec, status={"disruptionsAllowed": 0})

    jobs = plan(cluster, budget, pod("p", 2, priority=1))

    assert len(jobs["p"]["evictions"]) == victims


@pytest.mark.parametrize(
    ("api_version", "kind", "spec", "pods"),
    [
        ("apps/v1", "Deployment", {"replicas": 3}, 3),
        ("apps/v1", "ReplicaSet", {}, 1),
        ("v1", "ReplicationController", {"replicas": 2}, 2),
        ("apps/v1", "StatefulSet", {"replicas": 2}, 2),
        ("apps/v1", "DaemonSet", {}, 2),
        ("batch/v1", "Job", {"parallelism": 5, "completions": 2}, 2),
        ("batch/v1", "Job", {"completions": 5}, 1),
        ("batch/v1", "CronJob", {"parallelism": 4}, 4),
    ],
)
def test_each_built_in_workload_makes_its_pods(plan, api_version, kind, spec, pods):
    spec = spec | {"template": template(group="gang")}
    spec = {"jobTemplate": {"spec": spec}} if kind == "CronJob" else spec
    cluster = [
        node("a"),
        node("b", unschedulable=True),
        node("c", taints=[{"key": "k", "effect": "NoSchedule"}]),
    ]

    job = plan(cluster, manifest(api_version, kind, "work", spec=spec), pod_group("gang", 1))["gang"]

    assert nodes_of(job) == ({"a": 1, "b": 1} if kind == "DaemonSet" else {"a": pods})


def test_a_stateful_set_that_makes_its_pods_in_order_never_forms_a_gang(plan):
    spec = {"replicas": 2, "template": template(group="gang")}

    jobs = plan(TWO_NODES, manifest("apps/v1", "StatefulSet", "db", spec=spec), pod_group("gang", 2))

    assert verdict(jobs["gang"]) == ("waits", "WaitingForPods")
    assert "podManagementPolicy: Parallel" in jobs["notes"]


def test_what_phalanx_would_not_schedule_is_said_to_be_so(plan):
    suspended = batch_job("later", 1)
    suspended["spec"]["suspend"] = True
    operated = manifest("kubeflow.org/v1", "PyTorchJob", "torch", spec={"Worker": {"template": template()}})
    service = manifest("v1", "Service", "web")

    jobs = plan([node("a")], suspended, operated, service, batch_job("old", 2, schedulerName="volcano"))
    del jobs["notes"]

    assert {name: verdict(job) for name, job in jobs.items()} == {
        "later": ("ignored", "NoPods"),
        "torch": ("ignored", "UnknownKind"),
        "old": ("ignored", "OtherScheduler"),
    }


def test_misspelt_names_do_not_pass_in_silence(plan):
    group, queue = pod_group("gang", 1, priorityClassName="Urgent"), manifest(VOLCANO, "queue", "q")

    notes = plan([node("a"), running("stray", "A")], group, queue)["notes"]

    assert notes.splitlines() == [
        'PodGroup/gang names the PriorityClass "Urgent", which does not exist',
        f"a queue of {VOLCANO} plays no part in the plan",
        "some pods are on nodes that are not in the cluster, such as A",
    ]


def test_a_workload_that_runs_is_not_counted_twice(plan):
    owner = {"ownerReferences": [{"kind": "ReplicaSet", "name": "web-5d", "controller": True}]}
    labels = {"pod-template-hash": "5d"}
    cluster = [node("a"), *(running(f"web-5d-{n}", "a", labels=labels, metadata=owner) for n in "xyz")]

    jobs = plan(
        cluster, manifest("apps/v1", "Deployment", "web", spec={"replicas": 4, "template": template()})
    )

    assert Counter(job["outcome"] for name, job in jobs.items() if name != "notes") == {
        "runs": 3,
        "starts": 1,
    }


def test_pods_that_wait_already_go_first(plan):
    earlier = pod("earlier", 3, metadata={"creationTimestamp": "2020-01-01T00:00:00Z"})

    assert verdict(plan([node("a"), earlier], pod("new", 3))["new"]) == ("waits", "InsufficientResources")


def test_a_job_file_evicts_a_running_job_from_kafka_on_stated_assumptions(plan):
    def ours(index):
        labels = {
            "phalanx/job": "old",
            "phalanx/job-id": "7",
            "phalanx/role": "w",
            "phalanx/index": str(index),
        }
        metadata = {"annotations": {"phalanx/instance": "any"}}
        return running(f"old-w-{index}", "a", 2, labels=labels, metadata=metadata)

    jobs = plan(
        [node("a"), ours(0), ours(1)],
        {"submit": job_file("new", priority=1)},
        job_file("lost", queue="nowhere"),
    )

    assert jobs["new"]["pods"] == [{"name": "new-w-0", "node": "a"}]
    assert victims_of(jobs["new"]) == [("old-w-0", "priority"), ("old-w-1", "priority")]
    assert verdict(jobs["lost"]) == ("refused", "UnknownQueue")
    assert "in the queue default, with priority 0" in jobs["notes"]


def test_a_held_job_and_a_later_stage_wait_and_evict_nobody(plan):
    jobs = plan(
        [node("a"), running("low", "a", 2)],
        job_file("held", cpu=4, priority=9, hold=True),
        job_file("train", cpu=4, priority=9, dependsOn=["prepare", "fetch"]),
        job_file("prepare", cpu=2, dependsOn=["fetch"]),
    )

    assert [(*verdict(jobs[name]), victims_of(jobs[name])) for name in ("held", "train", "prepare")] == [
        ("waits", "Held", []),
        ("waits", "Dependency", []),
        ("starts", "", []),
    ]
    assert jobs["train"]["message"].endswith("succeed: prepare")
    assert "default/prepare is planned as if fetch had succeeded" in jobs["notes"]


def test_a_job_keeps_to_its_topology(plan):
    cluster = [node(name, labels={"rack": rack}) for name, rack in zip("abc", "xyy", strict=True)]
    topology = {"required": "rack"}

    jobs = plan(cluster, job_file("two", 2, 4, topology=topology), job_file("three", 3, 4, topology=topology))

    assert nodes_of(jobs["two"]) == {"b": 1, "c": 1}
    assert "needs 3 pods in one rack" in jobs["three"]["message"]


@pytest.mark.parametrize("key", ["runId", "run_id"])
def test_runs_of_one_name_are_jobs_of_their_own(plan, key):
    first, second = (job_file("nightly", cpu=4, **{key: run}) for run in ("mon", "tue"))

    assert verdict(plan(TWO_NODES, first, second, pod("late"))["late"]) == ("waits", "InsufficientResources")


def test_a_new_pod_with_a_node_name_is_not_said_to_run_and_takes_its_room(plan):
    jobs = plan([node("a")], pod("pinned", 3, nodeName="a"), pod("other", 3))

    assert (verdict(jobs["pinned"]), jobs["other"]["outcome"]) == (("ignored", "OtherScheduler"), "waits")


def test_a_label_that_looks_like_a_fraction_is_its_text(plan):
    cluster = [node("a"), running("db", "a", 4, labels={"version": 1.5})]
    spec = {"selector": {"matchLabels": {"version": "1.5"}}, "minAvailable": 1}

    jobs = plan(cluster, manifest("policy/v1", "PodDisruptionBudget", "db", spec=spec), pod("p", priority=1))

    assert (jobs["p"]["outcome"], jobs["p"]["evictions"]) == ("waits", [])


def test_a_job_stays_in_its_pool_where_pods_of_other_pools_take_room(plan):
    config = {
        "pools": [{"name": "fast", "nodeSelector": {"speed": "fast"}}, {"name": "rest"}],
        "queues": [{"name": "slow", "pool": "rest"}],
    }
    cluster = [node("a", labels={"speed": "fast"}), node("b"), running("guest", "b", 3)]
    manifests = batch_job("work", 3, group="gang", priority=9), pod_group("gang", 1, queue="slow")

    job = plan(cluster, *manifests, config=config)["gang"]

    assert (nodes_of(job), job["evictions"]) == ({"b": 1, None: 2}, [])


def test_a_new_claim_goes_where_its_class_allows_and_unknown_storage_is_assumed(plan):
    allowed = [{"matchLabelExpressions": [{"key": "kubernetes.io/hostname", "values": ["b"]}]}]
    default = {"annotations": {"storageclass.kubernetes.io/is-default-class": "true"}}
    disks = manifest(
        "storage.k8s.io/v1", "StorageClass", "d", default, provisioner="x", allowedTopologies=allowed
    )
    claim = manifest(
        "v1", "PersistentVolumeClaim", "data", spec={"resources": {"requests": {"storage": "1Gi"}}}
    )
    user = pod("p", volumes=[{"name": "v", "persistentVolumeClaim": {"claimName": "data"}}])

    assumed = plan(TWO_NODES, user)

    assert nodes_of(plan([*TWO_NODES, disks], claim, user)["p"]) == {"b": 1}
    assert verdict(plan([*TWO_NODES, disks], user)["p"]) == ("waits", "VolumeNotReady")
    assert (assumed["p"]["outcome"], "any node is taken to reach" in assumed["notes"]) == ("starts", True)


@pytest.mark.parametrize(
    ("document", "message"),
    [
        (batch_job("w", 1, "2 GB"), r"Job/w: spec.template.spec.containers\[0\].resources.requests.cpu: "),
        (batch_job("w", -1), "Job/w: spec.parallelism: must be from 0"),
        (batch_job("w", "two"), "Job/w: spec.parallelism: must be a whole number"),
        (batch_job("w", 1, labels={"v": 1}), "spec.template.metadata.labels.v: must be text"),
        (pod("p", containers=[]), "Pod/p: spec.containers: needs at least one"),
        (manifest("batch/v1", "Job", "w"), "Job/w: spec.template: is required"),
        ({"apiVersion": "v1", "kind": "Pod", "metadata": {}}, "metadata.name: is required"),
        ({"kind": "Pod", "metadata": {"name": "p"}}, "apiVersion: is required"),
        ({"name": "j", "roles": []}, "job/j: roles: needs at least one role"),
        ({"submit": job_file("j", apiVersion=[])}, "job/j: apiVersion: "),
        ("just text", "is not a Kubernetes object or a job"),
        (manifest("v1", "Service", "web"), "has no Pod, workload, PodGroup or job"),
    ],
)
def test_a_bad_manifest_is_named_with_its_field(plan, document, message):
    with pytest.raises(InvalidInput, match=f"filename.yaml.*{message}"):
        plan(TWO_NODES, document)


def test_json_holds_nothing_that_a_terminal_would_act_on():
    name = "p\x9b2J\u202e"

    printed = invoke(
        "-f-", "--cluster", EXAMPLES / "cluster.yaml", "-ojson", input=json.dumps(pod(name))
    ).stdout

    assert (printed.isascii(), json.loads(printed)["jobs"][0]["name"]) == (True, name)


def test_the_example_prints_the_tables_that_the_docs_show():
    cluster, manifests = EXAMPLES / "cluster.yaml", (EXAMPLES / "train.yaml").read_text()

    printed = invoke("-f", "-", "--cluster", cluster, input=manifests).stdout

    assert "EVICTS" in printed
    assert printed in (EXAMPLES.parents[1] / "docs/guides/plan.md").read_text()
