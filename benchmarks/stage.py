"""The cluster that every side runs on: 1,000 nodes, no kubelets, and no pods between runs."""

import asyncio
import base64
import contextlib
import json
import re
import ssl
import subprocess
import time
from pathlib import Path

import aiohttp
import psutil
import yaml

from benchmarks import workloads
from phalanx.adapters.kubernetes.client import connect
from phalanx.adapters.kubernetes.watching import Changed, watch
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


def peak_mib(process):
    return int(re.search(r"VmHWM:\s*(\d+)", Path(f"/proc/{process.pid}/status").read_text())[1]) / 1024


@contextlib.asynccontextmanager
async def stopwatch(stage, pods):
    """Gives a function that awaits its argument, and returns the seconds until so many pods get nodes."""
    placed = asyncio.Queue()

    async def follow():
        seen, on_a_node = set(), {"fieldSelector": "spec.nodeName!="}
        async for update in watch(stage.client, PODS_PATH, lambda pod: pod["metadata"]["uid"], on_a_node):
            for uid, _ in update.items if isinstance(update, Changed) else ():
                if uid not in seen:
                    seen.add(uid)
                    placed.put_nowait(time.perf_counter())

    async def timed(start):
        await asyncio.sleep(0.12)
        began = time.perf_counter()
        await start
        async with asyncio.timeout(60):
            return [await placed.get() for _ in range(pods)][-1] - began

    watching = asyncio.create_task(follow())
    try:
        yield timed
    finally:
        watching.cancel()


async def _has_added_all(events):
    added = 0
    with contextlib.suppress(asyncio.IncompleteReadError):
        while added < PODS:
            length = int.from_bytes(await events.readexactly(4))
            added += (await events.readexactly(length)).startswith(b"\n\x05ADDED")
    return added == PODS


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
        rate = await self.rate_of(lambda: self.create(pods))
        await self.clear()
        return rate

    async def rate_of(self, start):
        """Pods per second, from calling `start` until a watch has seen every pod with a node.

        The watch is in protobuf and only counts events, so that it costs the API server next to nothing.
        """
        kubeconfig = yaml.safe_load(self.sandbox.kubeconfig.read_text())
        url = kubeconfig["clusters"][0]["cluster"]["server"] + PODS_PATH
        headers = {
            "Authorization": f"Bearer {kubeconfig['users'][0]['user']['token']}",
            "Accept": "application/vnd.kubernetes.protobuf;stream=watch",
        }
        tls = ssl.create_default_context(cafile=self.sandbox.folder.keys / "ca.crt")
        params = {"watch": "1", "fieldSelector": "spec.nodeName!=", "resourceVersion": "0"}
        starting = None
        async with aiohttp.ClientSession(timeout=aiohttp.ClientTimeout(total=PATIENCE_SECONDS)) as http:
            # The server ends a watch that falls behind. The next one begins with every pod there is.
            while True:
                async with http.get(url, params=params, headers=headers, ssl=tls) as events:
                    events.raise_for_status()
                    if starting is None:
                        began, starting = time.perf_counter(), asyncio.ensure_future(start())
                    if await _has_added_all(events.content):
                        break
        seconds = time.perf_counter() - began
        await starting
        return PODS / seconds

    async def clear(self):
        """Deleting straight from etcd takes a second, where the API server would take as long as a run."""
        async with aiohttp.ClientSession(f"http://127.0.0.1:{self.sandbox.port('etcd')}") as http:

            async def etcd(call, **body):
                async with http.post(f"/v3/{call}", json=body, raise_for_status=True) as response:
                    return await response.json()

            async def is_empty():
                params = {"limit": "1", "resourceVersion": "0"}
                return not (await self.client.request("GET", PODS_PATH, params=params))["items"]

            for kind in ("pods", "services/specs", "events", "scheduling.x-k8s.io/podgroups"):
                first = f"/registry/{kind}/{NAMESPACE}/".encode()
                start, end = (base64.b64encode(key).decode() for key in (first, first[:-1] + b"0"))
                await etcd("kv/deleterange", key=start, range_end=end)
            await until(is_empty)
            await self.quiet()
            # etcd slows down as its history grows, which would favour whichever side runs first.
            revision = (await etcd("kv/put", key=base64.b64encode(b"bench").decode()))["header"]["revision"]
            await etcd("kv/compaction", revision=revision, physical=True)
            await etcd("maintenance/defragment")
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
