"""`phalanx plan` on the cluster: it changes nothing, and what it says then happens."""

import asyncio
import json
import subprocess
import sys

import yaml

from tests.planner.objects import VOLCANO, batch_job, pod_group, priority_class
from tests.rig.installation import role


async def output_of(*command):
    done = await asyncio.to_thread(subprocess.run, list(map(str, command)), capture_output=True, text=True)
    assert done.returncode == 0, done.stderr
    return done.stdout


async def test_the_scheduler_does_what_the_plan_said(phalanx):
    cluster, namespace = phalanx.cluster, phalanx.namespace
    for name in ("a", "b"):
        await cluster.add_node(name, cpu=4)
    await phalanx.start()
    for name, priority in (("kept", 8), ("low", 1)):
        await phalanx.submit(name, role(replicas=2, cpu=2), priority=priority)
        await phalanx.job(name, state="running", running=2)
    work = batch_job("work", 2, 2, group="gang", priorityClassName=namespace)
    manifests = {
        "/apis/scheduling.k8s.io/v1/priorityclasses": priority_class(namespace, 5),
        f"/apis/{VOLCANO}/namespaces/{namespace}/podgroups": pod_group("gang", 2),
        f"/apis/batch/v1/namespaces/{namespace}/jobs": work,
    }
    file, dump = phalanx.folder / "manifests.yaml", phalanx.folder / "dump.yaml"
    file.write_text(yaml.safe_dump_all(manifests.values()))
    plan = (
        sys.executable,
        "-m",
        "phalanx",
        "plan",
        "-f",
        file,
        "-n",
        namespace,
        "-ojson",
        "--config",
        phalanx.config,
    )
    kubectl = phalanx.sandbox.bin / "kubectl", "--kubeconfig", phalanx.sandbox.kubeconfig
    dump.write_text(
        await output_of(*kubectl, f"--cache-dir={phalanx.folder}", "get", "nodes,pods", "-A", "-oyaml")
    )
    pods, events = await cluster.pods(namespace), await phalanx.rows("job_events")

    live, offline = map(
        json.loads, await asyncio.gather(output_of(*plan), output_of(*plan, "--cluster", dump))
    )

    (job,) = live["jobs"]
    assert (job["name"], job["outcome"], live["notes"]) == ("gang", "starts", [])
    assert (offline["jobs"][0]["outcome"], len(offline["jobs"][0]["evictions"])) == ("starts", 2)
    assert "without Postgres" in offline["notes"][0]
    assert (await cluster.pods(namespace), await phalanx.rows("job_events")) == (pods, events)

    for path, body in manifests.items():
        await cluster.create(path, body)
    started = await phalanx.rows("pods", 2, job="gang", state="running")
    evicted = await phalanx.rows("preemptions", 2)

    assert [pod["node"] for pod in started] == [pod["node"] for pod in job["pods"]]
    assert {(each["job"], each["pod"], each["ground"]) for each in job["evictions"]} == {
        ("low", each["pod"], each["ground"]) for each in evicted
    }
