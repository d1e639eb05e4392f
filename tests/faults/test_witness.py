"""Each thing that the witness looks for, staged by hand in the API server."""

import pytest

from tests.rig.witness import watching, witnessing


@pytest.fixture
async def stage(phalanx):
    await phalanx.cluster.add_node("n", cpu=2)

    async def add(name, index, *, cpu="500m", attempt=1, command=None):
        labels = {
            "phalanx/job": "job",
            "phalanx/job-id": "1",
            "phalanx/role": "w",
            "phalanx/index": str(index),
        }
        container = {"name": "main", "image": "busybox", "resources": {"limits": {"cpu": cpu}}}
        await phalanx.cluster.add_pod(
            phalanx.namespace,
            name,
            {},
            metadata={"labels": labels, "annotations": {"phalanx/attempt": str(attempt)}},
            containers=[container | {"command": command}],
            nodeName="n",
            schedulerName="phalanx",
        )

    return add


def witness_of(phalanx):
    return witnessing(phalanx.sandbox.kubeconfig, phalanx.namespace, patience_seconds=1)


async def test_a_full_node_and_a_pod_that_runs_again_in_the_next_attempt_are_lawful(phalanx, stage):
    async with witness_of(phalanx) as witness:
        await stage("a", 0, cpu="2", command=["sleep", "0"])
        await phalanx.until(lambda: any(pod.phase == "Succeeded" for pod in witness.pods.values()))
        await stage("b", 0, cpu="1500m", attempt=2)
        await stage("c", 1, attempt=2)
        witness.expect("job", minimum=2)

    assert len(witness.seen) == 3


async def test_an_overcommitted_node_is_seen(phalanx, stage):
    with pytest.raises(AssertionError, match="overcommitted: n in cpu"):
        async with witness_of(phalanx):
            await stage("a", 0, cpu="2")
            await stage("b", 1, cpu="1m")


@pytest.mark.parametrize(("command", "phase"), [(None, "Running"), (["sleep", "0"], "Succeeded")])
async def test_a_pod_that_runs_twice_in_one_attempt_is_seen(phalanx, stage, command, phase):
    with pytest.raises(AssertionError, match="ran twice: a and b"):
        async with witness_of(phalanx) as witness:
            await stage("a", 0, command=command)
            await phalanx.until(lambda: any(pod.phase == phase for pod in witness.pods.values()))
            await stage("b", 0)


@pytest.mark.parametrize("by_others", [False, True])
async def test_a_pod_may_be_made_again_under_its_name_only_if_others_deleted_it(phalanx, stage, by_others):
    async with watching(phalanx.sandbox.kubeconfig, phalanx.namespace) as witness:
        await stage("a", 0)
        await witness.caught_up()
        witness.deleted_by_others.update(witness.pods if by_others else ())
        await phalanx.cluster.delete(f"/api/v1/namespaces/{phalanx.namespace}/pods/a")
        await phalanx.pods(None, 0)
        await stage("a", 0)
        await witness.caught_up()

        assert witness.violations() == ([] if by_others else ["ran twice: a and a, in attempt 1"])


async def test_a_gang_that_stays_partial_is_seen(phalanx, stage):
    with pytest.raises(AssertionError, match="stayed partial: job"):
        async with witness_of(phalanx) as witness:
            witness.expect("job", minimum=2)
            await stage("a", 0)
