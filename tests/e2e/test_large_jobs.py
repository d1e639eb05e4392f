"""A change to a large job reads only the pods that it is about. Here every job counts as large."""

import json

import pytest

from phalanx.adapters.postgres import reading
from phalanx.model.life import steady
from tests.rig.installation import role


@pytest.fixture
async def twelve(phalanx, monkeypatch):
    """An elastic job that fills the cluster with 12 of its 20 pods."""
    monkeypatch.setattr(steady, "_MANY_RUNNING", 1)
    await phalanx.cluster.add_node("n", cpu=12)
    await phalanx.start()
    await phalanx.submit("large", role(replicas=20, cpu=1), minAvailable=2, timeLimitSeconds=3600)
    await phalanx.job("large", running=12)
    return phalanx


async def end(phalanx, index, phase):
    (pod,) = await phalanx.rows("pods", 1, index=index)
    path = f"/api/v1/namespaces/{phalanx.namespace}/pods/{pod['name']}/status"
    await phalanx.cluster.patch(path, {"status": {"phase": phase}})


async def listed(phalanx):
    return json.loads((await phalanx.sql("SELECT steady FROM {store}.jobs"))[0]["steady"])


async def test_one_pod_ends_and_the_next_starts_and_few_others_are_read(twelve, monkeypatch):
    counts, read_pods = [], reading._read_pods

    async def counting(*arguments):
        counts.append(len(pods := await read_pods(*arguments)))
        return pods

    monkeypatch.setattr(reading, "_read_pods", counting)

    for index in (0, 5):
        await end(twelve, index, "Succeeded")

    await twelve.job("large", state="running", succeeded=2, running=12)
    assert 0 < max(counts) <= 7
    assert {pod["index"] for pod in await twelve.rows("pods", 12, state="running")} == set(range(14)) - {0, 5}


async def test_a_failure_stops_the_steady_pods_too(twelve):
    await end(twelve, 3, "Failed")

    await twelve.job("large", state="failed", reason="PodFailed", running=0)


async def test_the_time_limit_stops_the_steady_pods_too(twelve):
    await twelve.leave_it(0)

    await twelve.job("large", state="failed", reason="TimeLimit", running=0)


async def test_steady_pods_are_evicted_and_their_slots_start_again(twelve):
    await twelve.submit("urgent", role(cpu=4), priority=1)

    await twelve.job("urgent", state="running")
    await twelve.job("large", state="running", running=8, attempt=1)
    await twelve.command("cancel", "urgent")
    await twelve.job("large", running=12, attempt=1)


async def test_the_steady_pods_that_stand_for_the_others_may_all_end(twelve):
    await twelve.stop("observer")
    (samples,) = (await listed(twelve))["samples"]
    for pod in await twelve.sql("SELECT index FROM {store}.pods WHERE id = ANY($1)", samples):
        await end(twelve, pod["index"], "Succeeded")

    await twelve.start("observer")

    await twelve.job("large", state="running", succeeded=3, running=12)
    assert not await twelve.sql("SELECT FROM job_events WHERE type IN ('requeued', 'repairing')")


async def test_a_list_that_an_older_worker_left_behind_is_not_believed(twelve):
    outdated = json.dumps(await listed(twelve))
    await end(twelve, 0, "Succeeded")
    await twelve.job("large", succeeded=1, running=12)
    await twelve.sql("UPDATE {store}.jobs SET steady = $1", outdated)

    await end(twelve, 12, "Succeeded")

    await twelve.job("large", succeeded=2, running=12)
    assert (await listed(twelve))["slots"] == [["w", 1, 11], ["w", 13]]
