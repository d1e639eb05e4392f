"""The first release's sandbox, database, client and command line, run from the repository's history."""

import json
import subprocess
import sys
from pathlib import Path

import asyncpg
import pytest

from phalanx.adapters.kubernetes.client import connect
from phalanx.config.settings import KubernetesSettings
from phalanx.sandbox.sandbox import Sandbox
from tests.rig.cluster import Cluster
from tests.rig.release import first_release
from tests.rig.waiting import until

SCENARIO = """
nodes: [{name: gpu, count: 2, allocatable: {cpu: 8, memory: 64Gi, nvidia.com/gpu: 4}}]
queues: [{name: vision, min: {nvidia.com/gpu: 4}}]
"""
KEPT = {
    "jobs": "job_id, name, labels, queue, attempt, state, running, succeeded, submitted_at, started_at",
    "pods": "job_id, name, node, attempt, state, started_at, finished_at",
    "job_events": "id, job_id, seq, type, state, message, at",
    "nodes": "name, pool, resource, allocatable, used, foreign_used",
}
CLIENT = """
from phalanx.client import Client, Rejected

role = {"name": "w", "image": "busybox", "command": ["sleep", "0"]}
with Client() as client:
    job = client.wait(client.submit({"name": "by-client", "roles": [role]}), timeout_seconds=60)
    print(job.state, *(event.type for event in client.events(job)))
    try:
        client.submit({"name": "lost", "queue": "nowhere", "roles": [role]})
    except Rejected as error:
        print(error.reason)
    print(client.cancel(client.job("train")).state)
    print(client.wait(client.job("next"), timeout_seconds=60).state)
"""


class Release:
    def __init__(self, python):
        self._python = python

    def python(self, *arguments):
        ran = subprocess.run([self._python, "-P", *arguments], capture_output=True, text=True, timeout=300)
        assert ran.returncode == 0, f"{arguments}\n{ran.stdout}{ran.stderr}"
        return ran.stdout

    def __call__(self, line, *more):
        return self.python("-m", "phalanx", *line.split(), *more)


@pytest.fixture
def old(tmp_path):
    return Release(first_release(tmp_path))


@pytest.fixture
def new():
    return Release(sys.executable)


@pytest.fixture
def folder(tmp_path, new):
    yield tmp_path / "sandbox"
    new("sandbox down --dir", tmp_path / "sandbox")


async def read_views(url):
    connection = await asyncpg.connect(url)
    try:
        return {
            view: [
                dict(row)
                for row in await connection.fetch(f"SELECT {names} FROM phalanx.{view} ORDER BY {names}")
            ]
            for view, names in KEPT.items()
        }
    finally:
        await connection.close()


async def read_pods(kubeconfig):
    async with connect(KubernetesSettings(kubeconfig)) as client:
        pods = await Cluster(client).pods("default")
    return {
        pod["metadata"]["uid"]: (pod["status"]["phase"], pod["metadata"].get("deletionTimestamp"))
        for pod in pods
    }


async def test_its_sandbox_opens_whole_and_its_clients_work_with_the_new_services(
    old, new, folder, tmp_path, monkeypatch
):
    (scenario := tmp_path / "scenario.yaml").write_text(SCENARIO)
    old("sandbox up --detach --dir", folder, "--cluster", scenario)
    env = json.loads(old("sandbox env -o json --dir", folder))
    (config := tmp_path / "old.yaml").write_text(Path(env["config"]).read_text())
    monkeypatch.setenv("PHALANX_CONFIG", str(config))
    old("submit done --image busybox --wait -- sleep 0")
    old("submit train --image busybox --queue vision --replicas 2 --gpus 4 -l team=a")
    old("submit next --image busybox --queue vision --gpus 4 -- sleep 0")
    old("submit held --image busybox --hold -l team=b")

    async def settled():
        views = await read_views(env["postgres"])
        return [job["state"] for job in views["jobs"]] == [
            "succeeded",
            "running",
            "pending",
            "pending",
        ] and views

    before, pods = await until(settled), await read_pods(env["kubeconfig"])
    old("sandbox down --dir", folder)

    new("sandbox up --detach --dir", folder)

    assert Sandbox(folder).postgres == env["postgres"]
    assert await read_views(env["postgres"]) == before
    # This job runs only once the new scheduler, binder and observer have taken up the old rows.
    old("submit after --image busybox --depends-on done --wait -- sleep 0")
    after = await read_views(env["postgres"])
    for view, rows in before.items():
        assert [row for row in rows if row not in after[view]] == []
    assert pods.items() <= (await read_pods(env["kubeconfig"])).items()
    assert sorted(phase for phase, _ in pods.values()) == ["Running", "Running", "Succeeded"]

    shown = {
        "jobs": "train",
        "why next": "nvidia.com/gpu",
        "describe train": "train-worker-1-",
        "queues": "vision",
        "nodes": "gpu-",
        "usage": "vision",
        "doctor": "ok",
    }
    for line, word in shown.items():
        assert word in old(line)
    old("reprioritize held 5")
    old("release held")
    old("cancel --label team=b")
    assert old.python("-c", CLIENT).splitlines() == [
        "succeeded accepted starting running succeeded",
        "UnknownQueue",
        "cancelled",
        "succeeded",
    ]
    (held,) = (job for job in json.loads(old("jobs --label team=b -o json")))
    assert (held["priority"], held["state"]) == (5, "cancelled")
