import pytest
import yaml

from phalanx.config.loading import load_settings
from phalanx.formats.files.documents import parse_document
from phalanx.model.errors import InvalidInput
from phalanx.model.nodes.cluster import ForeignPod
from phalanx.model.pods.resources import MAX_AMOUNT
from phalanx.model.pods.shapes import Taint
from phalanx.model.scheduling.policy import BackfillMode
from phalanx.simulator.clock import simulate
from phalanx.simulator.cluster import parse_cluster
from phalanx.simulator.scenario import read_scenario

SCENARIO = """
config: {backfill: {mode: safe}, repairSeconds: 0.5}
nodes:
  - {name: gpu, count: 2, allocatable: {cpu: 1.5, memory: 1E}, labels: {cuda: 12.10},
     taints: [{key: gpu, effect: NoSchedule}]}
  - {name: old, allocatable: {pods: 3}, unschedulable: true}
queues:
  - {name: org}
  - {name: lab, parent: org, min: {cpu: 1e3}}
foreignPods:
  - {node: gpu-1, requests: {cpu: 250m}}
jobs:
  - {name: late, queue: lab, submitAt: 2.5, runtime: 60, terminationSeconds: 7, timeLimitSeconds: 90,
     priority: 3, dependsOn: [b], hold: true, roles: [{name: w, replicas: 2, requests: {cpu: 1}}]}
  - {name: b, roles: [&role {name: w, nodeSelector: {cuda: 12.10}}]}
  - {name: a, submit_at: 0, roles: [*role]}
"""
NODES = "nodes: [{name: n, count: 2, allocatable: {cpu: 1}}]\n"
ROLES = "roles: [{name: w}]"


@pytest.fixture
def saved(tmp_path):
    def saved(text):
        (tmp_path / "s.yaml").write_text(text)
        return tmp_path / "s.yaml"

    return saved


def test_a_node_group_becomes_nodes_with_hostnames_slots_and_foreign_pods():
    first, second, old = parse_cluster(parse_document(SCENARIO, "s")).nodes
    assert (first.name, second.name, old.name) == ("gpu-0", "gpu-1", "old")
    assert dict(first.allocatable) == {"cpu": 1500, "memory": MAX_AMOUNT, "pods": 110}
    assert dict(second.labels) == {"cuda": "12.10", "kubernetes.io/hostname": "gpu-1"}
    assert first.taints == (Taint("gpu", "NoSchedule"),)
    assert (first.foreign_pods, second.foreign_pods) == ((), (ForeignPod((("cpu", 250), ("pods", 1))),))
    assert (old.allocatable, old.unschedulable) == ((("pods", 3),), True)


def test_a_clusters_config_can_be_written_as_a_config_file(saved):
    cluster = parse_cluster(parse_document(SCENARIO, "s"))
    settings = load_settings(saved(yaml.safe_dump(cluster.config_document)), {})
    assert (settings.scheduling, settings.queues) == (cluster.policy, cluster.queues)
    assert (cluster.policy.backfill.mode, cluster.queues.min("org")) == (BackfillMode.SAFE, {"cpu": 10**6})


def test_jobs_arrive_by_time_then_in_the_order_of_the_file(saved):
    b, a, late = read_scenario(saved(SCENARIO)).arrivals
    assert [(each.job.name, each.job.submitted_at) for each in (b, a, late)] == [
        ("b", 0),
        ("a", 0),
        ("late", 2.5),
    ]
    assert b.job.id < a.job.id and b.job.gang is a.job.gang
    assert b.job.gang.roles[0].shape.node_selector == (("cuda", "12.10"),)
    assert (b.runtime_seconds, late.runtime_seconds, str(*late.conditions), late.held) == (
        None,
        60,
        "b",
        True,
    )
    assert (late.job.queue, late.job.priority, late.job.time_limit_seconds) == ("lab", 3, 90)
    assert late.termination_seconds == late.job.gang.roles[0].grace_seconds == 7


def test_a_job_depends_on_its_own_run_and_a_hold_is_named_first(saved):
    jobs = [
        "name: a, runId: 1, runtime: 10",
        "name: a, runId: 2, runtime: 500",
        "name: b, runId: 1, dependsOn: [a]",
        "name: b, runId: 2, dependsOn: [a]",
        "name: b, runId: 3, dependsOn: [a]",
        "name: b, runId: 4, dependsOn: [a], hold: true",
    ]
    text = NODES + "jobs:" + "".join(f"\n- {{{job}, {ROLES}}}" for job in jobs)

    ends = [(job.started_at, job.reason) for job in simulate(read_scenario(saved(text))).jobs[2:]]

    assert ends == [(10, ""), (500, ""), (None, "Dependency"), (None, "Held")]


def test_jobs_of_different_runs_make_no_cycle(saved):
    jobs = f"[{{name: a, runId: 1, dependsOn: [b], {ROLES}}}, {{name: b, runId: 2, dependsOn: [a], {ROLES}}}]"
    assert [each.run_id for each in read_scenario(saved(f"{NODES}jobs: {jobs}")).arrivals] == ["1", "2"]


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("", "nodes: is required"),
        (NODES + "job: []", 'job: is not a known key; did you mean "jobs"'),
        (NODES + "config: {backfill: {reservations: 0}}", "config.backfill.reservations: 0 is out of range"),
        ("nodes: [{name: n, allocatable: {cpu: lots}}]", r"nodes\[0\].allocatable.cpu"),
        ("nodes: [{name: n, count: 0, allocatable: {}}]", r"nodes\[0\].count"),
        ("nodes: [{name: n, count: 1e9, allocatable: {}}]", r"nodes\[0\].count"),
        (
            "nodes: [{name: n, allocatable: {}, taints: [{key: a, effect: No}]}]",
            r"nodes\[0\].taints\[0\].effect",
        ),
        (NODES[:-2] + ", {name: n-1, allocatable: {}}]", r'nodes\[1\].name: the node "n-1" is given twice'),
        (NODES + "foreignPods: [{node: n}]", r'foreignPods\[0\].node: "n" is not a node'),
        (NODES + "jobs: [a]", r"jobs\[0\]: is a single value"),
        (NODES + "jobs: [{name: a, roles: [{name: w, replicas: -1}]}]", r"jobs\[0\].roles\[0\].replicas"),
        (NODES + f"jobs: [{{name: a, runtime: -1, {ROLES}}}]", r"jobs\[0\].runtime: -1 is out of range"),
        (NODES + f"jobs: [{{name: a, submitAt: 1:30, {ROLES}}}]", r"jobs\[0\].submitAt"),
        (NODES + f"jobs: [{{name: a, runtme: 1, {ROLES}}}]", 'jobs.*did you mean "runtime"'),
        (NODES + f"jobs: [{{name: a, queue: x, {ROLES}}}]", r'jobs\[0\].queue: "x" is not a queue'),
        (
            NODES + f"queues: [{{name: x, parent: default}}]\njobs: [{{name: a, {ROLES}}}]",
            "jobs.* has queues below it",
        ),
        (NODES + f"jobs: [&j {{name: a, {ROLES}}}, *j]", r"jobs\[1\].name: .* given twice"),
        (
            NODES + f"jobs: [{{name: a, dependsOn: [b], {ROLES}}}, {{name: b, dependsOn: [a], {ROLES}}}]",
            r"jobs\[0\].dependsOn: is a cycle: a > b > a",
        ),
    ],
    ids=lambda value: value[-24:],
)
def test_a_bad_scenario_is_refused_with_the_field_named(saved, text, message):
    with pytest.raises(InvalidInput, match=rf"s\.yaml: {message}"):
        read_scenario(saved(text))
