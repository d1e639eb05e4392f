"""The cluster that every side runs on: 1,000 nodes, no kubelets, and no pods between runs."""

import asyncio
import base64
import contextlib
import json
import subprocess
import time

import aiohttp
import psutil

from benchmarks import workloads
from phalanx.adapters.kubernetes.client import connect
from phalanx.config.settings import KubernetesSettings
from tests.rig.cluster import Cluster
from tests.rig.installation import Installation
from tests.rig.waiting import until

NODES = 1000
PODS = 5000
GANG = 8
IN_FLIGHT = 64
NAMESPACE = "bench"
PODS_PATH = f"/api/v1/namespaces/{NAMESPACE}/pods"
PATIENCE_SECONDS = 600


async def in_parallel(call, items):
    remaining = iter(items)

    async def work():
        for item in remaining:
            await call(item)

    await asyncio.gather(*(work() for _ in range(IN_FLIGHT)))


class Stage:
    def __init__(self, sandbox, folder, client):
        self.sandbox = sandbox
        self.folder = folder
        self.client = client
        self.cluster = Cluster(client)
        self.gangs = workloads.gang_requests(PODS // GANG)

    async def create(self, pods):
        await in_parallel(lambda pod: self.client.request("POST", PODS_PATH, pod), pods)

    def pods(self, spec_of, labels_of=lambda gang: None):
        return [
            workloads.pod(f"pod-{n}", self.gangs[n // GANG], labels_of(n // GANG), **spec_of(n))
            for n in range(PODS)
        ]

    async def bare(self):
        """Pods per second of a client that only creates pods with `nodeName` set."""
        pods = self.pods(lambda n: {"nodeName": f"n-{n % NODES}"})
        began = time.perf_counter()
        await self.create(pods)
        rate = PODS / (time.perf_counter() - began)
        await self.clear()
        return rate

    async def all_on_nodes(self):
        """Returns once the API server has every pod, each with a node. The same test for every side."""
        deadline = time.monotonic() + PATIENCE_SECONDS
        while await self._count() < PODS or await self._any({"fieldSelector": "spec.nodeName="}):
            assert time.monotonic() < deadline, "the pods did not all get a node"
            await asyncio.sleep(0.2)

    async def clear(self):
        """Deleting straight from etcd takes a second, where the API server would take as long as a run."""
        async with aiohttp.ClientSession() as http:
            for kind in ("pods", "services/specs", "events", "scheduling.x-k8s.io/podgroups"):
                first = f"/registry/{kind}/{NAMESPACE}/".encode()
                keys = {"key": first, "range_end": first[:-1] + b"0"}
                body = {name: base64.b64encode(key).decode() for name, key in keys.items()}
                url = f"http://127.0.0.1:{self.sandbox.port('etcd')}/v3/kv/deleterange"
                async with http.post(url, json=body, raise_for_status=True):
                    pass

        async def is_empty():
            return not await self._count()

        await until(is_empty)
        await self.quiet()

    async def quiet(self):
        """Wait until the servers have digested the last run."""
        for _ in range(20):
            if await asyncio.to_thread(psutil.cpu_percent, 0.5) < 20:
                return

    @contextlib.contextmanager
    def kube_scheduler(self):
        config = self.folder / "kube-scheduler.json"
        settings = {
            "apiVersion": "kubescheduler.config.k8s.io/v1",
            "kind": "KubeSchedulerConfiguration",
            "clientConnection": {"kubeconfig": str(self.sandbox.kubeconfig), "qps": 5000, "burst": 5000},
            "leaderElection": {"leaderElect": False},
        }
        config.write_text(json.dumps(settings))
        with (self.folder / "kube-scheduler.log").open("wb") as log:
            command = [self.sandbox.bin / "kube-scheduler", "--config", config, "--secure-port=0"]
            process = subprocess.Popen(command, stdout=log, stderr=log)
        try:
            yield
        finally:
            process.kill()
            process.wait()

    @contextlib.asynccontextmanager
    async def installation(self, **config):
        """With the product's default settings, under schemas and topics of its own."""
        folder = self.folder / f"run-{time.monotonic_ns()}"
        folder.mkdir()
        phalanx = Installation(self.sandbox, folder, self.cluster, NAMESPACE)
        # Every side has the same credentials, so the API server does the same checks for each.
        identity = {"kubeconfig": str(self.sandbox.kubeconfig)}
        phalanx.configure(kafka={"partitions": 8}, kubernetes=identity, **config)
        await phalanx.open()
        try:
            yield phalanx
        finally:
            await phalanx.close()

    async def _count(self):
        page = await self.client.request("GET", PODS_PATH, params={"limit": "1"})
        return len(page["items"]) + page["metadata"].get("remainingItemCount", 0)

    async def _any(self, params):
        return bool((await self.client.request("GET", PODS_PATH, params=params | {"limit": "1"}))["items"])


@contextlib.asynccontextmanager
async def staged(sandbox, folder):
    settings = KubernetesSettings(kubeconfig=str(sandbox.kubeconfig), request_timeout_seconds=60)
    async with connect(settings) as client:
        stage = Stage(sandbox, folder, client)
        await stage.cluster.add_namespace(NAMESPACE)
        await in_parallel(
            lambda n: stage.cluster.add_node(f"n-{n}", cpu=64, memory="512Gi", gpus=8), range(NODES)
        )
        await stage.quiet()
        yield stage
