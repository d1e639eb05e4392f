"""The table of owners, on objects shaped like those that the real operators make."""

import pytest

from phalanx.config.loading import parse_settings
from phalanx.config.native_terms import rules_of, terms_of
from phalanx.formats.kubernetes.native import native_pod
from phalanx.formats.kubernetes.owner_kinds import owner_kinds
from phalanx.formats.kubernetes.owners import joined, lineage_of, read_owner
from phalanx.model.errors import InvalidInput
from phalanx.model.native.network import Network
from tests.rig.native import template

RULES = rules_of(parse_settings({}), (), {}, Network())
JOBSET, LWS = ("jobset.x-k8s.io/v1alpha2", "JobSet"), ("leaderworkerset.x-k8s.io/v1", "LeaderWorkerSet")
TORCH, MPI = ("kubeflow.org/v1", "PyTorchJob"), ("kubeflow.org/v2beta1", "MPIJob")
RAY, JOB, STATEFUL = ("ray.io/v1", "RayCluster"), ("batch/v1", "Job"), ("apps/v1", "StatefulSet")


def terms(kind, spec, *pods, annotations=None):
    """Each pod is its controller's kind and its labels. Returns the pods' job, by name and terms."""
    table = owner_kinds(())
    metadata = {"name": "o", "namespace": "ns", "annotations": annotations or {}}
    found = [
        read_owner(each, ["phalanx"], {"metadata": metadata, "spec": spec})
        for each in table
        if (each.api_version, each.kind) == kind
    ]
    members = []
    for number, (controller, labels) in enumerate(pods or [(kind, {})]):
        raw = template(labels=labels)
        reference = {
            "apiVersion": controller[0],
            "kind": controller[1],
            "name": "o",
            "uid": "u",
            "controller": True,
        }
        raw["metadata"] |= {
            "name": f"p{number}",
            "uid": f"p{number}",
            "namespace": "ns",
            "ownerReferences": [reference],
        }
        members.append(
            joined(lineage_of(raw, native_pod(raw), table), {each.key: each for each in found}.get)
        )
    (key,) = {pod.key for pod in members}
    return key.name, terms_of(key, None, members, RULES)


def jobs(name, replicas, parallelism, **more):
    return {"name": name, "replicas": replicas, "template": {"spec": {"parallelism": parallelism}}} | more


def of_jobset(name):
    return JOB, {"jobset.sigs.k8s.io/jobset-name": "o", "jobset.sigs.k8s.io/replicatedjob-name": name}


def of_lws(worker):
    prefix = "leaderworkerset.sigs.k8s.io"
    return STATEFUL, {
        f"{prefix}/name": "o",
        f"{prefix}/group-index": "2",
        f"{prefix}/worker-index": str(worker),
    }


def of_mpi(role):
    prefix = "training.kubeflow.org"
    labels = {
        f"{prefix}/job-name": "o",
        f"{prefix}/job-role": role,
        f"{prefix}/operator-name": "mpi-operator",
    }
    return JOB if role == "launcher" else MPI, labels


STAGES = {"replicatedJobs": [jobs("init", 1, 1), jobs("node", 2, 4, dependsOn=[{"name": "init"}])]}
REPLICAS = {"pytorchReplicaSpecs": {"Master": {}, "Worker": {"replicas": 7}}}
RANKS = {"mpiReplicaSpecs": {"Launcher": {"replicas": 1}, "Worker": {"replicas": 4}}}
LAUNCHER_LAST = RANKS | {"launcherCreationPolicy": "WaitForWorkersReady"}
GROUPS = [
    {"replicas": 5, "minReplicas": 2, "numOfHosts": 4},
    {"replicas": 3, "minReplicas": 0, "maxReplicas": 2},
    {"replicas": 9, "suspend": True},
]


@pytest.mark.parametrize(
    ("kind", "spec", "pods", "least"),
    [
        (JOBSET, {"replicatedJobs": [jobs("a", 1, 1), jobs("b", 2, 4)]}, [of_jobset("a")], 9),
        (JOBSET, STAGES, [of_jobset("init")], 1),
        (JOBSET, STAGES, [of_jobset("node")], 8),
        (JOBSET, {"replicatedJobs": [*STAGES["replicatedJobs"], jobs("too", 1, 2)]}, [of_jobset("init")], 3),
        (
            JOBSET,
            {
                "replicatedJobs": [jobs("a", 1, 2), jobs("b", 2, 4)],
                "startupPolicy": {"startupPolicyOrder": "InOrder"},
            },
            [of_jobset("a")],
            2,
        ),
        (LWS, {"leaderWorkerTemplate": {"size": 4}}, [of_lws(0)], 4),
        (LWS, {"leaderWorkerTemplate": {"size": 4}, "startupPolicy": "LeaderReady"}, [of_lws(0)], 1),
        (
            LWS,
            {"leaderWorkerTemplate": {"size": 4}, "startupPolicy": "LeaderReady"},
            [of_lws(0), of_lws(1)],
            4,
        ),
        (TORCH, REPLICAS, [], 8),
        (TORCH, REPLICAS | {"elasticPolicy": {"minReplicas": 2}}, [], 2),
        (TORCH, REPLICAS | {"runPolicy": {"schedulingPolicy": {"minAvailable": 3}}}, [], 3),
        (MPI, RANKS, [of_mpi("worker"), of_mpi("launcher")], 5),
        (MPI, LAUNCHER_LAST, [of_mpi("worker")], 4),
        (
            MPI,
            LAUNCHER_LAST | {"runPolicy": {"schedulingPolicy": {"minAvailable": 5}}},
            [of_mpi("worker")],
            4,
        ),
        (MPI, LAUNCHER_LAST, [of_mpi("worker"), of_mpi("launcher")], 5),
        (RAY, {"workerGroupSpecs": GROUPS}, [], 11),
        (RAY, {}, [], 1),
    ],
)
def test_an_owner_is_a_gang_of_the_pods_that_can_exist_before_any_runs(kind, spec, pods, least):
    name, found = terms(kind, spec, *pods)

    assert (name, found.min_available, found.obstacle) == ("o-2" if kind == LWS else "o", least, None)


def test_a_spark_application_is_one_job_that_needs_only_its_driver():
    pods = [
        (("v1", "Pod"), {"spark-app-selector": "spark-1", "spark-role": role})
        for role in ("driver", "executor")
    ]

    name, found = terms(None, {}, *pods)

    assert (name, found.min_available) == ("spark-1", 1)


@pytest.mark.parametrize(
    ("annotations", "expected"),
    [
        ({}, ("p0", 1)),
        ({"phalanx/min-available": "all"}, ("o", 3)),
        ({"phalanx/min-available": " 2 "}, ("o", 2)),
        ({"phalanx/min-available": "4"}, ("o", 3)),
        ({"kai.scheduler/batch-min-member": "2"}, ("o", 2)),
    ],
)
def test_a_batch_job_opts_in_and_passes_its_deadline_on_either_way(annotations, expected):
    spec = {"parallelism": 8, "completions": 3, "activeDeadlineSeconds": 90}

    name, found = terms(JOB, spec, annotations=annotations)

    assert (name, found.min_available, found.time_limit.seconds) == (*expected, 90)


def test_an_owner_whose_size_cannot_be_worked_out_tells_its_pods():
    reason, message = terms(TORCH, {})[1].obstacle

    assert reason == "InvalidPodGroup" and 'PyTorchJob "o"' in message and "pytorchReplicaSpecs" in message


@pytest.mark.parametrize(
    ("row", "field"),
    [
        ({"apiVersion": "a.io/v1", "kind": "A", "size": "1 +"}, "size"),
        ({"apiVersion": "a.io/v1/../x", "kind": "A"}, "apiVersion"),
        ({"apiVersion": "a.io/v1"}, "kind"),
    ],
)
def test_a_bad_row_in_the_config_is_named(row, field):
    with pytest.raises(InvalidInput) as error:
        parse_settings({"adoption": {"ownerKinds": [row]}})

    assert error.value.field == f"adoption.ownerKinds[0].{field}"


@pytest.mark.parametrize(
    ("annotations", "expected"), [({}, ("p0", 1)), ({"phalanx/min-available": "2"}, ("o", 2))]
)
def test_an_owner_with_pods_for_another_scheduler_is_a_gang_only_of_a_stated_size(annotations, expected):
    head, workers = template(schedulerName="default-scheduler"), template()
    spec = {"headGroupSpec": {"template": head}, "workerGroupSpecs": [{"replicas": 2, "template": workers}]}

    name, found = terms(RAY, spec, annotations=annotations)

    assert (name, found.min_available) == expected
