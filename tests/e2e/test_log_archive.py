"""The archive through outages and crashes. tests/real has it with real kubelets."""

import pytest

from phalanx.adapters.pod_logs import read_pod_logs
from phalanx.model.errors import NoLogs
from tests.rig.endings import exited
from tests.rig.installation import role
from tests.rig.kubelet_logs import kubelet_logs

WHOLE = "first words\nlast words\n"


@pytest.fixture
def folder(tmp_path):
    return tmp_path / "archive"


@pytest.fixture
async def kubelet(phalanx, folder):
    phalanx.configure(logs={"archive": str(folder)})
    await phalanx.cluster.add_node("n", cpu=8, gpus=1)
    async with kubelet_logs(phalanx, "n") as stand_in:
        yield stand_in


def lingering(**metadata):
    """It takes a minute to stop."""
    metadata |= {"annotations": {"sandbox.phalanx/termination-seconds": "60"}}
    main = {"name": "main", "image": "busybox", "resources": {"limits": {"nvidia.com/gpu": 1}}}
    spec = {"containers": [main], "terminationGracePeriodSeconds": 90}
    return {"name": "w", "template": {"metadata": metadata, "spec": spec}}


async def read(phalanx, client=None, **wanted):
    (pod,) = await phalanx.rows("pods", 1, **wanted)
    return b"".join([chunk async for chunk in read_pod_logs(phalanx.settings, client, pod)]).decode()


async def remove(phalanx, job, **options):
    (pod,) = await phalanx.pods(job, 1)
    path = f"/api/v1/namespaces/{phalanx.namespace}/pods/{pod['metadata']['name']}"
    await phalanx.cluster.delete(path, **options)


async def test_a_pod_waits_for_a_store_that_is_down_and_its_logs_go_with_its_job(phalanx, kubelet, folder):
    folder.write_text("a file is in the folder's way")
    phalanx.configure(retention={"podSeconds": 0, "rejectionSeconds": 1})
    kubelet.exits.set()
    await phalanx.start()
    await phalanx.submit("job", role(command="exit 0"))
    await phalanx.rows("pods", 1, log_archive="pending")
    await phalanx.submit("unplaced", role(gpus=9))
    await phalanx.command("cancel", "unplaced")
    await phalanx.rows("{store}.jobs", 1, name="unplaced", state="cancelled")
    await phalanx.until(
        lambda: phalanx.sql("SELECT 1 FROM {store}.jobs WHERE name = 'unplaced' AND cleanup_at IS NULL")
    )
    assert len(await phalanx.cluster.pods(phalanx.namespace)) == 1

    folder.unlink()

    await phalanx.pods("job", 0)
    assert await read(phalanx, phalanx.cluster.client, log_archive="archived") == WHOLE
    phalanx.configure(retention={"jobSeconds": 0})
    await phalanx.rows("{store}.pod_logs", 0)
    assert list(folder.iterdir()) == []


async def test_an_evicted_pods_log_is_kept_in_memory_until_the_store_is_back(phalanx, kubelet, folder):
    folder.write_text("a file is in the folder's way")
    await phalanx.start()
    await phalanx.submit("low", role(gpus=1))
    await phalanx.job("low", state="running")

    await phalanx.submit("high", role(gpus=1), priority=1)

    await phalanx.job("high", state="running")
    kubelet.exits.set()
    await phalanx.until(lambda: not kubelet.followers)
    folder.unlink()
    assert await read(phalanx, job="low", log_archive="archived") == WHOLE


async def test_a_silent_kubelet_delays_an_eviction_by_the_head_start_and_no_other_job(phalanx, kubelet):
    phalanx.configure(logs={"headStartSeconds": 3}, kubernetes={"concurrency": 1})
    await phalanx.start()
    await phalanx.submit("low", role(replicas=4, cpu=1.5))
    await phalanx.job("low", state="running")
    kubelet.answers.clear()

    await phalanx.submit("high", role(cpu=6), priority=1)
    await phalanx.until(lambda: kubelet.requests)
    await phalanx.submit("other", role(cpu=0), priority=1)

    await phalanx.pods("other", 1)
    assert "evicted" not in await phalanx.history("low")
    await phalanx.job("high", state="running")
    kubelet.has_forgotten = True
    kubelet.answers.set()
    await phalanx.rows("pods", 4, job="low", log_archive="lost")
    with pytest.raises(NoLogs, match="could not be archived"):
        await read(phalanx, job="low", index=0)


async def test_a_binder_that_dies_leaves_the_start_of_the_log_and_the_next_one_gets_the_rest(
    phalanx, kubelet
):
    binder = phalanx.spawn("binder")
    await phalanx.start("intake", "scheduler", "observer")
    await phalanx.submit("job", lingering())
    await phalanx.job("job", state="running")
    await phalanx.command("cancel", "job")
    await phalanx.rows("{store}.pods", 1, stop_sent=True)

    binder.kill()

    await phalanx.until(lambda: not kubelet.followers)
    assert (await read(phalanx)).startswith("first words\n[phalanx: the container was still running")
    await phalanx.start("binder")
    await phalanx.until(lambda: kubelet.followers)
    kubelet.exits.set()
    await remove(phalanx, "job", gracePeriodSeconds=0)
    assert await read(phalanx, log_archive="archived") == WHOLE


async def test_a_pod_that_someone_else_deletes_is_followed_again_if_its_stream_breaks(phalanx, kubelet):
    kubelet.breaks = 1
    await phalanx.start()
    await phalanx.submit("job", lingering())
    await phalanx.job("job", state="running")
    (pod,) = await phalanx.rows("pods", 1)

    await remove(phalanx, "job")

    await phalanx.until(lambda: kubelet.followers)
    kubelet.exits.set()
    await phalanx.cluster.delete(
        f"/api/v1/namespaces/{phalanx.namespace}/pods/{pod['name']}", gracePeriodSeconds=0
    )
    assert await read(phalanx, name=pod["name"], log_archive="archived") == WHOLE


async def test_a_victim_that_is_spared_is_let_go_and_archived_when_it_ends(phalanx, kubelet):
    await phalanx.start("intake", "scheduler", "observer", "binder")
    await phalanx.submit("low", lingering(labels={"app": "kept"}))
    await phalanx.job("low", state="running")
    await phalanx.stop("binder")
    await phalanx.submit("high", role(gpus=1), priority=1)
    await phalanx.rows("{store}.pods", 1, stop="evict")
    budget = {
        "metadata": {"name": "b"},
        "spec": {"minAvailable": 1, "selector": {"matchLabels": {"app": "kept"}}},
    }
    await phalanx.cluster.create(
        f"/apis/policy/v1/namespaces/{phalanx.namespace}/poddisruptionbudgets", budget
    )
    await phalanx.start("binder")
    await phalanx.until(lambda: kubelet.followers)

    await phalanx.command("cancel", "high")

    await phalanx.until(lambda: not kubelet.followers)
    (pod,) = await phalanx.rows("pods", 1, job="low", state="running", log_archive="")
    kubelet.exits.set()
    await phalanx.cluster.end_pod(pod, exited(0))
    assert await read(phalanx, job="low", log_archive="archived") == WHOLE
