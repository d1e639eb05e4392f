"""Two real API servers behind one queue. Each has a node `n` of four cores."""

import asyncio
import contextlib
import json
import re
import shutil
from dataclasses import replace

import pytest

from phalanx.adapters.kubernetes.client import connect
from phalanx.adapters.postgres.database import Database
from phalanx.adapters.postgres.demand import is_first_binder
from phalanx.adapters.postgres.store import Store
from phalanx.config.settings import KubernetesSettings
from phalanx.sandbox.sandbox import running
from tests.rig.cluster import Cluster
from tests.rig.desk import command
from tests.rig.installation import role
from tests.rig.native import VOLCANO, Workloads

SCENARIO = """
nodes:
  - {name: n, cluster: east, allocatable: {cpu: 4}}
  - {name: n, cluster: west, allocatable: {cpu: 4}}
"""


@pytest.fixture(scope="module")
def sandbox(tmp_path_factory):
    folder = tmp_path_factory.mktemp("clusters")
    (folder / "two.yaml").write_text(SCENARIO)
    with running(folder / "sandbox", cluster=folder / "two.yaml", services=False) as started:
        yield started
    shutil.rmtree(started.folder.data)


@pytest.fixture
async def west(phalanx):
    """`phalanx.cluster` is the east."""
    async with connect(KubernetesSettings(phalanx.sandbox.env.kubeconfigs["west"])) as client:
        cluster = Cluster(client)
        await cluster.add_namespace(phalanx.namespace)
        yield cluster
        await phalanx.stop()
        await cluster.clear()


def listing(phalanx, **entries):
    """By new name, the sandbox's cluster that it stands for and any more keys."""
    kubeconfigs = {"east": "services.kubeconfig", "west": "services-west.kubeconfig"}
    keys = phalanx.sandbox.folder.keys
    return [
        {"name": name, "kubeconfig": str(keys / kubeconfigs[real])} | (more[0] if more else {})
        for name, (real, *more) in entries.items()
    ]


async def names_in(phalanx, cluster):
    return sorted(pod["metadata"]["labels"]["phalanx/job"] for pod in await cluster.pods(phalanx.namespace))


async def test_they_share_one_queue_and_reclaim_works_across_them(phalanx, west):
    queues = [{"name": "owner", "min": {"cpu": 7}}, {"name": "guest"}]
    phalanx.configure(queues=queues, retention={"podSeconds": 0})
    await phalanx.start()

    for name in ("one", "two"):
        await phalanx.submit(name, role(replicas=3), queue="guest")
        await phalanx.job(name, state="running")
    await phalanx.submit("split", role(replicas=2), queue="guest", priority=-1)
    waiting = await phalanx.job("split", reason="InsufficientResources")

    assert (
        waiting["message"] == "in each cluster: needs 2 cpu (2 x 1); only 1 free" and not waiting["cluster"]
    )
    assert [await names_in(phalanx, each) for each in (phalanx.cluster, west)] == [["one"] * 3, ["two"] * 3]
    nodes = await phalanx.rows("nodes", 2, resource="cpu")
    assert sorted((each["cluster"], each["name"], each["used"]) for each in nodes) == [
        ("east", "n", 3),
        ("west", "n", 3),
    ]
    await phalanx.rows("queues", 1, name="guest", resource="cpu", used=6)
    tables = [
        await asyncio.to_thread(command, each, "--config", phalanx.config) for each in ("nodes", "clusters")
    ]
    assert re.search(r"^east/n .* 3/4.*\nwest/n .* 3/4", tables[0].out, re.MULTILINE)
    assert re.search(r"^west +open +\S+ +1 +3$", tables[1].out, re.MULTILINE)

    await phalanx.command("cancel", "split")
    await phalanx.submit("first", role(replicas=4), queue="owner", clusters=["east"])
    await phalanx.submit("second", role(replicas=3), queue="owner")
    await phalanx.job("first", state="running", cluster="east")
    await phalanx.job("second", state="running", cluster="west")

    victims = await phalanx.rows("preemptions", 6, ground="guarantee")
    assert {(each["job"], each["cluster"]) for each in victims} == {("one", "east"), ("two", "west")}

    # What was evicted in one cluster starts in the other, and is cleaned up after in both.
    await phalanx.command("cancel", "two")
    await phalanx.command("cancel", "second")
    await phalanx.job("one", state="running", cluster="west", attempt=2)
    await phalanx.command("cancel", "one")
    await phalanx.command("cancel", "first")
    path = f"/api/v1/namespaces/{phalanx.namespace}/services"

    async def is_clean():
        return not any(
            [(await each.client.request("GET", path))["items"] for each in (phalanx.cluster, west)]
        )

    await phalanx.until(is_clean)
    refused = await phalanx.ask("submit", "lost", roles=[role()], clusters=["north"])
    assert refused["message"] == 'clusters: "north" is not a cluster; choose from east, west'


async def test_native_pods_stay_and_count_in_the_shared_queues_with_workers_inside_each_cluster(
    phalanx, west, native
):
    phalanx.configure(clusters=[{"name": "east"}, {"name": "west"}])
    central, only_west = phalanx.settings, await west.add_namespace()
    await phalanx.start("intake", "scheduler", ready=False)
    for entry in listing(phalanx, east=["east"], west=["west"]):
        own = KubernetesSettings(entry["kubeconfig"], cluster=entry["name"])
        phalanx.settings = replace(central, kubernetes=own)
        await phalanx.start("observer", "binder")
    in_west = Workloads(type("Place", (), {"cluster": west, "namespace": phalanx.namespace}))

    await native.queue("shared", capability={"cpu": "5"})
    for workloads in (in_west, native):
        await workloads.group("same", 2, queue="shared")
        await workloads.pods("same", 2)
    jobs = await phalanx.rows("jobs", 2, name="same", queue="shared", state="running")
    await phalanx.submit("over", role(replicas=2), queue="shared")
    await phalanx.submit("elsewhere", namespace=only_west)

    assert {each["cluster"] for each in jobs} == {"east", "west"}
    await phalanx.job("over", reason="QueueAtMax")
    await phalanx.job("elsewhere", state="running", cluster="west")
    await in_west.delete(VOLCANO, "PodGroup", "same")


async def test_a_silent_cluster_delays_no_other_and_only_a_job_that_opts_in_leaves_it(phalanx, west):
    phalanx.configure(clusters=listing(phalanx, east=["east", {"drain": True}], west=["west"]))
    phalanx.configure(redis={"staleSeconds": 3})
    await phalanx.start()
    await phalanx.submit("stays", role(replicas=2), startTimeoutSeconds=600)
    await phalanx.submit("leaves", role(replicas=2), failoverSeconds=1)
    await phalanx.rows("jobs", 2, state="running", cluster="west")
    await phalanx.rows("clusters", 1, name="east", state="draining")
    phalanx.configure(clusters=listing(phalanx, east=["east"], west=["west"]))
    stayers = {each["uid"] for each in await phalanx.rows("pods", 2, job="stays")}

    # While its binders still reach it, only our observer is down, and that does not count against it.
    await phalanx.stop("observer")
    settings = phalanx.settings
    phalanx.settings = replace(settings, kubernetes=replace(settings.kubernetes, cluster="east"))
    await phalanx.start("observer")
    await phalanx.rows("jobs", 2, state="running", reason="ClusterSilent")
    await phalanx.submit("meanwhile", role(command="sleep 3"))
    await phalanx.job("meanwhile", state="succeeded", cluster="east")
    await phalanx.job("leaves", state="running", cluster="west", attempt=1)
    phalanx.settings = settings
    await phalanx.start("observer")
    await phalanx.rows("jobs", 2, state="running", reason="")

    phalanx.sandbox.kill_server("apiserver-west")
    try:
        await phalanx.submit("caught", role(replicas=2))
        await phalanx.job("caught", state="running", cluster="east")
        await phalanx.job("leaves", state="running", cluster="east", attempt=2)
        await phalanx.rows("clusters", 1, name="west", state="silent", pods=2)
        assert (await phalanx.job("stays", state="running", reason="ClusterSilent"))["unknown_since"]
    finally:
        phalanx.sandbox.start_server("apiserver-west")

    await phalanx.job("stays", state="running", reason="", attempt=1)
    await phalanx.until(lambda: only(west, phalanx.namespace, stayers))
    assert set(await phalanx.history("stays")) >= {"unknown", "found"}
    await phalanx.job("leaves", state="running", cluster="east", attempt=2)


async def only(cluster, namespace, uids):
    return {pod["metadata"]["uid"] for pod in await cluster.pods(namespace)} == uids


async def test_clusters_are_renamed_added_and_removed_without_a_restart(phalanx, west, tmp_path):
    phalanx.configure(clusters=[{"name": "default"}])
    services = await phalanx.start()
    await phalanx.submit("old", role(replicas=4))
    pods = {each["uid"] for each in await phalanx.rows("pods", 4, state="running", cluster="default")}
    await phalanx.submit("next", role(replicas=2))
    await phalanx.job("next", reason="InsufficientResources")

    broken = {"name": "broken", "kubeconfig": str(tmp_path / "missing")}
    phalanx.configure(clusters=[*listing(phalanx, east=["east"], west=["west"]), broken])
    await phalanx.job("next", state="running", cluster="west")
    await phalanx.job("old", state="running", cluster="east", reason="", attempt=1)
    assert await only(phalanx.cluster, phalanx.namespace, pods)
    assert "cannot be used" in services[-1].waiting["kubernetes (broken)"]

    phalanx.configure(clusters=listing(phalanx, east=["east"], twin=["east"]))
    await phalanx.until(
        lambda: 'the same cluster as "east"' in services[-1].waiting.get("cluster (twin)", "")
    )
    async with contextlib.AsyncExitStack() as stack:
        stack.push_async_callback((database := Database(phalanx.settings.postgres)).close)
        store = Store(database, lambda: phalanx.settings, "")
        assert [await is_first_binder(store, "", name) for name in ("east", "twin")] == [True, False]
    await phalanx.job("next", state="running", reason="ClusterSilent")
    await phalanx.rows("nodes", 1, resource="cpu")
    await phalanx.command("cancel", "next")
    await phalanx.rows("clusters", 0, name="west")
    await phalanx.command("cancel", "old")
    await phalanx.rows("queues", 1, name="default", resource="cpu", used=0)

    phalanx.configure(clusters=listing(phalanx, east=["east"], west=["west"]))
    await phalanx.until(lambda: only(west, phalanx.namespace, set()))


def test_the_sandbox_names_a_kubeconfig_for_each(sandbox):
    found = json.loads(command("sandbox", "env", "--dir", sandbox.folder.path, "-o", "json").out)

    assert list(found["kubeconfigs"]) == ["east", "west"]
    assert found["kubeconfigs"]["east"] == found["kubeconfig"] != found["kubeconfigs"]["west"]
