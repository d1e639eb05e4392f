"""Asks the real kube-scheduler on which nodes pods may run.

An extender hears which nodes passed all of its filters, and then refuses them. So no pod is pinned to a
node, none is bound, and any number can be judged against one unchanging cluster.
"""

import contextlib
import json
import subprocess

from aiohttp import web

from tests.rig.waiting import until

SCHEDULER_NAME = "reference"


async def feasible_nodes(sandbox, cluster, folder, features=()):
    """By pod name, for the waiting pods of `SCHEDULER_NAME`. Make every object before the call."""
    passed = {}

    async def hear(request):
        asked = await request.json()
        passed.setdefault(asked["Pod"]["metadata"]["name"], set(asked["NodeNames"]))
        return web.json_response({"NodeNames": []})

    async def waiting_pods():
        query = {"fieldSelector": f"spec.schedulerName={SCHEDULER_NAME}"}
        return (await cluster.client.request("GET", "/api/v1/pods", params=query))["items"]

    async def has_judged(process, names):
        assert process.poll() is None, (folder / "kube-scheduler.log").read_text()[-2000:]
        while names and (await cluster.client.request("GET", names[-1]))["status"].get("conditions"):
            names.pop()
        return not names

    async with _serving(hear) as url:
        metadata = [pod["metadata"] for pod in await waiting_pods()]
        paths = [f"/api/v1/namespaces/{each['namespace']}/pods/{each['name']}" for each in metadata]
        with _kube_scheduler(sandbox, folder, url, features) as process:
            await until(lambda: has_judged(process, paths), timeout=120)
    pods = await waiting_pods()
    assert {pod["status"]["conditions"][0]["reason"] for pod in pods} == {"Unschedulable"}
    return {pod["metadata"]["name"]: passed.get(pod["metadata"]["name"], set()) for pod in pods}


@contextlib.asynccontextmanager
async def _serving(handler):
    application = web.Application()
    application.router.add_post("/filter", handler)
    runner = web.AppRunner(application, access_log=None)
    await runner.setup()
    try:
        await web.TCPSite(runner, "127.0.0.1", 0).start()
        yield f"http://127.0.0.1:{runner.addresses[0][1]}"
    finally:
        await runner.cleanup()


@contextlib.contextmanager
def _kube_scheduler(sandbox, folder, extender, features):
    config = {
        "apiVersion": "kubescheduler.config.k8s.io/v1",
        "kind": "KubeSchedulerConfiguration",
        "clientConnection": {"kubeconfig": str(sandbox.kubeconfig), "qps": 5000, "burst": 5000},
        "leaderElection": {"leaderElect": False},
        "percentageOfNodesToScore": 100,
        "podInitialBackoffSeconds": 600,
        "podMaxBackoffSeconds": 600,
        "profiles": [
            {"schedulerName": SCHEDULER_NAME, "plugins": {"postFilter": {"disabled": [{"name": "*"}]}}}
        ],
        "extenders": [
            {"urlPrefix": extender, "filterVerb": "filter", "nodeCacheCapable": True, "httpTimeout": "60s"}
        ],
    }
    (folder / "kube-scheduler.json").write_text(json.dumps(config))
    command = [sandbox.bin / "kube-scheduler", f"--config={folder}/kube-scheduler.json", "--secure-port=0"]
    command += [f"--feature-gates={name}=true" for name in features]
    with (folder / "kube-scheduler.log").open("wb") as log:
        process = subprocess.Popen(command, stdout=log, stderr=log)
    try:
        yield process
    finally:
        process.kill()
        process.wait()
