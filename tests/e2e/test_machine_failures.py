"""A machine's failure is never the job's. The tests write the statuses that a real kubelet would."""

import pytest

from phalanx.sandbox.kubelets.nodes import KUBELET_LABEL
from phalanx.sandbox.kubelets.pods import TERMINATION_ANNOTATION
from tests.rig import endings
from tests.rig.installation import role


@pytest.fixture
async def lab(phalanx):
    for name in "abc":
        await phalanx.cluster.add_node(name, cpu=4)
    await phalanx.start()
    return phalanx


def slow_to_stop(replicas, seconds):
    container = {"name": "main", "image": "busybox", "resources": {"requests": {"cpu": 4}}}
    template = {
        "metadata": {"annotations": {TERMINATION_ANNOTATION: str(seconds)}},
        "spec": {"containers": [container]},
    }
    return {"name": "w", "replicas": replicas, "template": template}


async def running(lab, job, count, **wanted):
    return sorted(
        await lab.rows("pods", count, job=job, state="running", **wanted), key=lambda pod: pod["index"]
    )


@pytest.mark.parametrize(
    "status", [endings.REBOOTED, endings.SAVED_AT_SHUTDOWN, endings.refused("TopologyAffinityError")]
)
async def test_a_pod_that_its_machine_ends_runs_again_and_its_dependants_wait(lab, status):
    await lab.submit("train")
    await lab.submit("report", dependsOn=["train"])
    (pod,) = await running(lab, "train", 1)

    await lab.cluster.end_pod(pod, status)

    await lab.job("train", state="running", attempt=2, succeeded=0)
    await lab.job("report", reason="Dependency")


async def test_a_fixed_gang_of_a_framework_restarts_whole_and_nobody_gets_its_room(lab):
    await lab.submit("train", slow_to_stop(2, 1), framework="pytorch")
    first, second = await running(lab, "train", 2)
    await lab.submit("greedy", role(replicas=2, cpu=4), priority=5, preemptionPolicy="Never")
    await lab.job("greedy", reason="InsufficientResources")

    await lab.cluster.end_pod(second, endings.REBOOTED)

    again = await running(lab, "train", 2, attempt=2)
    assert again[0]["node"] == first["node"]
    assert again[1]["node"] not in (first["node"], second["node"])
    assert (await lab.job("greedy"))["started_at"] is None
    assert "requeued" not in await lab.history("train")
    await lab.job("train", state="running", reason="", attempt=2)


@pytest.mark.parametrize("framework", ["pytorch", ""])
async def test_a_peer_that_exits_before_the_loss_of_a_node_is_known_spends_no_retry(lab, framework):
    await lab.submit("train", slow_to_stop(2, 30), framework=framework)
    first, second = await running(lab, "train", 2)

    await lab.cluster.end_pod(first, endings.exited(1))
    await lab.job("train", state="running", reason="PodFailed")
    await lab.cluster.set_ready(second["node"], False)

    again = await running(lab, "train", 2, attempt=2)
    assert again[0]["node"] == first["node"]
    assert second["name"] not in [pod["metadata"]["name"] for pod in await lab.pods("train", 3)]


async def test_a_peer_that_exits_after_a_loss_restarts_its_gang_and_a_later_failure_is_its_own(lab):
    await lab.submit("mpi", role(replicas=2, cpu=4))
    first, second = await running(lab, "mpi", 2)
    await lab.cluster.delete(f"/api/v1/nodes/{second['node']}")
    await lab.rows("pods", 1, name=second["name"], state="failed")

    await lab.cluster.end_pod(first, endings.exited(1))
    again = await running(lab, "mpi", 2, attempt=2)
    await lab.cluster.end_pod(again[0], endings.exited(7, message="loss is NaN\n"))

    job = await lab.job("mpi", state="failed", reason="PodFailed", running=0)
    cause = f"exit code 7 on node {again[0]['node']} (Error: container main: loss is NaN)"
    assert job["message"] == f"pod {again[0]['name']} failed with {cause}"


async def test_a_failure_is_the_jobs_own_once_its_peers_nodes_have_stayed_ready(lab):
    lab.configure(jobs={"blameSeconds": 1})
    await lab.submit("train", slow_to_stop(2, 30))
    first, _ = await running(lab, "train", 2)

    await lab.cluster.end_pod(first, endings.exited(1))

    await lab.job("train", state="failed", running=1)


async def test_a_job_that_keeps_crashing_its_nodes_ends(lab):
    lab.configure(jobs={"maxRestarts": 2})
    await lab.submit("killer", role(replicas=2, cpu=4), framework="pytorch")

    for attempt in (1, 2, 3):
        await lab.cluster.end_pod((await running(lab, "killer", 2, attempt=attempt))[1], endings.REBOOTED)

    await lab.job("killer", state="failed", reason="RestartLimit", running=0)


async def test_a_pod_on_a_silent_node_gives_up_its_name_and_its_queues_room(lab):
    lab.configure(kubernetes={"nodeLostSeconds": 0}, queues=[{"name": "default", "max": {"cpu": 4}}])
    await lab.submit("train", role(cpu=4))
    (pod,) = await running(lab, "train", 1)

    await lab.cluster.set_ready(pod["node"], False)

    (again,) = await running(lab, "train", 1, attempt=2)
    assert [each["metadata"]["name"] for each in await lab.pods("train", 1)] == [again["name"]]


async def test_a_native_pod_on_a_silent_node_is_not_forced_but_no_longer_counts(lab):
    lab.configure(kubernetes={"nodeLostSeconds": 0}, queues=[{"name": "default", "max": {"cpu": 4}}])
    await lab.cluster.add_pod(lab.namespace, "old", {"cpu": 4}, schedulerName="phalanx")
    (pod,) = await lab.rows("pods", 1, state="running")
    await lab.submit("next", role(cpu=4))

    await lab.cluster.set_ready(pod["node"], False)

    await lab.job("next", state="running")
    assert (await lab.cluster.client.find(f"/api/v1/namespaces/{lab.namespace}/pods/old"))["metadata"][
        "deletionTimestamp"
    ]


async def test_a_retry_avoids_the_node_where_it_failed_unless_it_fits_nowhere_else(lab):
    await lab.submit("job", role(command="exit 1"), retries=3)

    await lab.job("job", state="failed")

    nodes = [pod["node"] for pod in await lab.sql("SELECT node FROM pods ORDER BY attempt")]
    assert sorted(nodes[:3]) == ["a", "b", "c"]
    assert nodes[3] != nodes[2]


async def test_a_job_never_uses_the_nodes_that_it_excludes(lab):
    await lab.submit("picky", role(replicas=2), excludeNodes=["a", "c"])
    await lab.submit("impossible", excludeNodes=["a", "b", "c"])

    await lab.rows("pods", 2, node="b", state="running")
    await lab.job("impossible", reason="NoMatchingNodes")


async def test_a_quarantine_outlasts_the_observer_and_ends_when_lifted_or_over(lab):
    async def refuse(name):
        await lab.submit(name)
        (pod,) = await running(lab, name, 1)
        await lab.cluster.end_pod(pod, endings.refused("UnexpectedAdmissionError"))
        await running(lab, name, 1, attempt=2)
        await lab.command("cancel", name)
        await lab.until(
            lambda: lab.sql("SELECT FROM nodes WHERE name = $1 AND quarantined_until > now()", pod["node"])
        )
        return pod["node"]

    bad = await refuse("first")
    await lab.stop("observer")
    await lab.start("observer")
    await lab.submit("wide", role(replicas=3, cpu=4, command="sleep 0"))
    assert (await lab.job("wide", reason="TooLarge"))["message"].endswith(f"1 node in quarantine: {bad}")

    await lab.cluster.patch(
        f"/api/v1/nodes/{bad}", {"metadata": {"annotations": {"phalanx/quarantine-lifted": "x"}}}
    )
    await lab.job("wide", state="succeeded")

    lab.configure(quarantine={"seconds": 2})
    await refuse("second")
    await lab.rows("nodes", 3, resource="cpu", quarantine_cause="")


async def test_a_failed_mounts_cause_reaches_the_jobs_message(lab):
    await lab.cluster.add_node("deaf", cpu=64, labels={KUBELET_LABEL: "none"})
    await lab.submit("job", role(nodeSelector={KUBELET_LABEL: "none"}))
    (pod,) = await lab.pods("job", 1)
    cause = 'MountVolume.SetUp failed for volume "data" : configmap "data" not found'

    async def is_told():
        about = {"kind": "Pod"} | {key: pod["metadata"][key] for key in ("namespace", "name", "uid")}
        event = {
            "metadata": {"generateName": "e"},
            "involvedObject": about,
            "reason": "FailedMount",
            "message": cause,
        }
        await lab.cluster.create(f"/api/v1/namespaces/{lab.namespace}/events", event)
        return await lab.sql("SELECT message FROM jobs WHERE reason = 'FailedMount'")

    assert (await lab.until(is_told))[0]["message"].endswith(f"on node deaf: FailedMount: {cause}")


async def test_a_pod_that_its_kubelet_does_not_halt_is_deleted(lab):
    await lab.submit("job", slow_to_stop(1, 30), timeLimitSeconds=600)
    await lab.job("job", state="running")
    await lab.leave_it(0)
    await lab.job("job", state="failed", running=1)
    await lab.until(
        lambda: lab.sql("UPDATE {store}.pods SET evict_until = now() WHERE stop_sent RETURNING id")
    )
    await lab.sql("UPDATE {store}.jobs SET due_at = now()")

    async def is_deleted():
        return "deletionTimestamp" in (await lab.pods("job", 1))[0]["metadata"]

    await lab.until(is_deleted)


async def test_a_job_in_which_no_pod_succeeded_has_failed(lab):
    await lab.submit("sweep", role(replicas=3, command="sleep 0.2; exit 2", onFailure="ignore"))

    job = await lab.job("sweep", state="failed", succeeded=0)

    assert job["message"].startswith("none of its 3 pods succeeded: pod sweep-w-")
    assert await lab.history("sweep") == ["accepted", "starting", "running", "failed"]
