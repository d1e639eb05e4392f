import gzip

import pytest

from phalanx.model.errors import InvalidInput
from phalanx.model.jobs.gangs import Topology
from phalanx.model.scheduling.policy import BackfillMode
from phalanx.simulator.sources import Options, read_workload

GPU = "nvidia.com/gpu"
SWF = "; MaxProcs: 4\n" + "".join(f"{i} {i} 0 9 3 -1 -1 3 20 -1 1 7 1 -1 -1 -1 -1 -1\n" for i in (5, 6, 7))
PHILLY = "timestamp,duration,num_gpus,cluster\n2020-01-01 00:01,5,12,b\n2020-01-01 00:00,5,1,a\n"


@pytest.fixture
def saved(tmp_path):
    def saved(name, text):
        (tmp_path / name).write_bytes(gzip.compress(text.encode()) if name.endswith(".gz") else text.encode())
        return tmp_path / name

    return saved


@pytest.mark.parametrize("name", ["log.swf", "LOG.SWF.gz", "log.txt"])
def test_an_swf_log_is_gangs_of_one_core_pods_on_one_core_nodes(saved, name):
    workload = read_workload(saved(name, SWF), Options(limit=2))
    assert [dict(node.allocatable)["cpu"] for node in workload.nodes] == [1000] * 4
    first, second = workload.arrivals
    assert (first.job.name, first.job.submitted_at, first.job.time_limit_seconds) == ("job-5", 5, 20)
    assert (first.runtime_seconds, first.job.gang.min_available, first.job.owner) == (9, 3, "7")
    assert first.job.gang is second.job.gang


@pytest.mark.parametrize("name", ["jobs.csv", "jobs"])
def test_philly_teams_are_queues_on_a_hundred_nodes(saved, name):
    workload = read_workload(saved(name, PHILLY), Options())
    assert [dict(node.allocatable)[GPU] for node in workload.nodes] == [8] * 100
    small, large = (arrival.job for arrival in workload.arrivals)
    assert (small.queue, large.queue, large.submitted_at) == ("a", "b", 60)
    assert (large.gang.replicas, dict(large.gang.roles[0].shape.requests)[GPU]) == (2, 6)
    assert workload.queues.is_leaf("a") and large.gang.topology is None


def test_guarantees_are_scaled_to_the_cluster_and_the_config_wins(saved):
    guarantees = saved("teams.csv", "vc,node num\na,30\nb,10\nc,20\n")
    config = saved(
        "c.yaml",
        "scheduling: {backfill: {mode: safe}}\n"
        f"queues: [{{name: a, weight: 2}}, {{name: b, min: {{{GPU}: 1}}}}]",
    )
    workload = read_workload(saved("jobs.csv", PHILLY), Options(config, nodes=5, guarantees=guarantees))
    assert [workload.queues.min(team)[GPU] for team in "abc"] == [20, 1, 13]
    assert (workload.queues.queues["a"].weight, workload.policy.backfill.mode) == (2, BackfillMode.SAFE)


def test_with_racks_a_job_of_several_pods_prefers_one(saved):
    workload = read_workload(saved("jobs.csv", PHILLY), Options(nodes=3, racks=2))
    assert [dict(node.labels)["rack"] for node in workload.nodes] == ["rack-0", "rack-0", "rack-1"]
    assert [a.job.gang.topology for a in workload.arrivals] == [None, Topology(preferred=("rack",))]


def test_a_config_replaces_only_the_sections_of_a_scenario_that_it_has(saved):
    scenario = saved("s.yaml", "config: {repairSeconds: 1}\nqueues: [{name: a}]\nnodes: []")
    workload = read_workload(scenario, Options(saved("c.yaml", "scheduling: {}")))
    assert (workload.policy.repair_seconds, "a" in workload.queues) == (60, True)
    workload = read_workload(
        scenario, Options(saved("c.yaml", "pools: [{name: p}]\nqueues: [{name: b, pool: p}]"))
    )
    assert (workload.policy.repair_seconds, "a" in workload.queues, "b" in workload.queues) == (
        1,
        False,
        True,
    )


def test_a_team_cannot_be_a_parent_queue(saved):
    with pytest.raises(InvalidInput, match='queue "a" gets jobs of the trace'):
        read_workload(
            saved("jobs.csv", PHILLY), Options(saved("c.yaml", "queues: [{name: a}, {name: x, parent: a}]"))
        )


def test_an_option_that_would_do_nothing_is_refused(saved):
    with pytest.raises(InvalidInput, match="--nodes: applies only to a Philly trace"):
        read_workload(saved("log.swf", SWF), Options(nodes=3))
