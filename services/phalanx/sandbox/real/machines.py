"""Starts the hub and the real nodes, and cuts a node's power."""

import asyncio
import os
import signal
import subprocess
import sys
import time
from pathlib import Path

from phalanx.adapters.kubernetes.client import Kubernetes, Object, connect
from phalanx.config.settings import KubernetesSettings
from phalanx.formats.kubernetes.sightings import seconds_of
from phalanx.sandbox import downloads, processes
from phalanx.sandbox.credentials import nodes_kubeconfig
from phalanx.sandbox.errors import SandboxError
from phalanx.sandbox.folder import Folder
from phalanx.sandbox.kubelets.nodes import KUBELET_LABEL
from phalanx.sandbox.processes import Launch, serve, serve_until_sign
from phalanx.sandbox.real import cgroups, images
from phalanx.sandbox.real.configuring import configure_node
from phalanx.sandbox.real.layout import BRIDGE, GATEWAY, HUB, RealNode
from phalanx.sandbox.real.programs import debian

_HUB_SCRIPT = f"""set -e
ip link set lo up
ip address add {GATEWAY}/32 dev lo
ip link add hub address 02:00:00:00:00:01 type bridge
ip address add {BRIDGE}/24 dev hub
ip link set hub up
echo 1 >/proc/sys/net/ipv4/ip_forward
touch "$1"
exec sleep infinity
"""
_COREFILE = f""".:53 {{
    bind {GATEWAY}
    kubernetes cluster.local in-addr.arpa {{
        kubeconfig KUBECONFIG sandbox
    }}
}}
"""


def download() -> None:
    downloads.program("coredns")
    debian()


async def start_machines(folder: Folder, count: int) -> None:
    images.publish_own(folder)
    await serve_until_sign(folder, HUB, ["unshare", "--net", "sh", "-c", _HUB_SCRIPT, "hub"])
    gateway: list[str | Path] = [
        sys.executable,
        "-P",
        "-m",
        "phalanx.sandbox.real.gateway",
        folder.path,
        _hub_pid(folder),
    ]
    await serve_until_sign(folder, "real-gateway", gateway)
    kubeconfig = os.path.relpath(nodes_kubeconfig(folder), folder.data)
    (folder.data / "Corefile").write_text(_COREFILE.replace("KUBECONFIG", kubeconfig))
    dns = Launch([*_in_hub(folder), downloads.program("coredns")])

    async def dns_listens() -> bool:
        return ":0035 " in Path(f"/proc/{_hub_pid(folder)}/net/udp").read_text()

    async with asyncio.TaskGroup() as group:
        group.create_task(serve(folder, "real-dns", dns, dns_listens))
        for number in range(count):
            group.create_task(boot(folder, RealNode(number)))


async def remove_other_nodes(client: Kubernetes, count: int) -> None:
    """Those of an earlier start that had more."""
    wanted = {RealNode(number).name for number in range(count)}
    found = await client.request("GET", "/api/v1/nodes", params={"labelSelector": f"{KUBELET_LABEL}=real"})
    for name in {node["metadata"]["name"] for node in found["items"]} - wanted:
        await client.request("DELETE", f"/api/v1/nodes/{name}")


async def boot(folder: Folder, node: RealNode) -> None:
    """Returns when its kubelet has reported it Ready."""
    home, booted_at = node.home(folder), int(time.time())
    configure_node(node, home)
    groups = cgroups.make(folder, node.name)
    (home / "cgroups").write_text("".join(f"{names or '-'} {group}\n" for names, group in groups.items()))
    environment = {
        "PATH": f"{debian()}/usr/bin:{debian()}/usr/sbin:{os.environ['PATH']}",
        "NODE": node.name,
        "ADDRESS": node.address,
        "POD_SUBNET": node.pod_subnet,
        "BRIDGE": BRIDGE,
        "HUB_PID": _hub_pid(folder),
        "KUBELET": str(downloads.program("kubelet")),
        "KUBECONFIG": str(nodes_kubeconfig(folder)),
        "LABELS": f"{KUBELET_LABEL}=real",
    }
    launch = Launch(["unshare", "--net", "sh", Path(__file__).with_name("boot.sh")], environment, home)
    async with connect(KubernetesSettings(str(folder.kubeconfig), request_timeout_seconds=60)) as client:

        async def is_ready() -> bool:
            return _takes_pods(await client.find(f"/api/v1/nodes/{node.name}") or {}, booted_at)

        await serve(folder, node.name, launch, is_ready)


def cut_power(folder: Folder, node: RealNode) -> None:
    """The link goes first, so that its peers get no word of closed connections."""
    subprocess.run([*_in_hub(folder), "ip", "link", "set", node.name, "down"], check=True)
    processes.end(folder, {node.name: signal.SIGKILL})
    cgroups.remove(folder, node.name)


def _takes_pods(node: Object, since: float) -> bool:
    conditions = node.get("status", {}).get("conditions", ())
    ready: Object = next((each for each in conditions if each["type"] == "Ready"), {})
    is_fresh = (seconds_of(ready.get("lastHeartbeatTime")) or 0) >= since
    is_tainted = any(
        each["key"].endswith(("/not-ready", "/unreachable"))
        for each in node.get("spec", {}).get("taints", ())
    )
    return ready.get("status") == "True" and is_fresh and not is_tainted


def _hub_pid(folder: Folder) -> str:
    if (hub := processes.find(folder, HUB)) is None:
        raise SandboxError(f"the sandbox in {folder.path} has no real nodes; start it with --real-nodes")
    return str(hub.pid)


def _in_hub(folder: Folder) -> list[str]:
    return ["nsenter", "--target", _hub_pid(folder), "--net"]
