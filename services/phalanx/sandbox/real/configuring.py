"""Writes the config files of a node's kubelet, containerd and network."""

import json
import subprocess
from pathlib import Path

from phalanx.sandbox.real.images import PAUSE
from phalanx.sandbox.real.layout import GATEWAY, REGISTRY_PORT, RealNode
from phalanx.sandbox.real.programs import debian

_KUBELET = {
    "apiVersion": "kubelet.config.k8s.io/v1beta1",
    "kind": "KubeletConfiguration",
    # Only the API server, the other nodes and their pods can reach it.
    "authentication": {"anonymous": {"enabled": True}, "webhook": {"enabled": False}},
    "authorization": {"mode": "AlwaysAllow"},
    "clusterDNS": [GATEWAY],
    "clusterDomain": "cluster.local",
    "resolvConf": "",
    "cgroupDriver": "cgroupfs",
    "featureGates": {"DRAConsumableCapacity": True, "DRAExtendedResource": True},
    "failCgroupV1": False,
    "failSwapOn": False,
    "nodeLeaseDurationSeconds": 12,
    "evictionHard": {"memory.available": "50Mi", "nodefs.available": "100Mi"},
    "imageGCHighThresholdPercent": 100,
    "volumePluginDir": "/var/lib/kubelet/volume-plugins",
    # These leave the machine's settings alone, and need no right to raise a limit.
    "protectKernelDefaults": True,
    "makeIPTablesUtilChains": False,
    "oomScoreAdj": 0,
    "maxOpenFiles": 1024,
}


def configure_node(node: RealNode, home: Path) -> None:
    hub_mirror = home / "registries" / "docker.io"
    for each in (hub_mirror, home / "networks"):
        each.mkdir(parents=True, exist_ok=True)
    registry = f'"http://{GATEWAY}:{REGISTRY_PORT}"'
    (hub_mirror / "hosts.toml").write_text(f"server = {registry}\n[host.{registry}]\n")
    (home / "resolv.conf").write_text(f"nameserver {GATEWAY}\n")
    (home / "kubelet.json").write_text(json.dumps(_KUBELET))
    (home / "containerd.toml").write_text(_containerd(home))
    addresses = {"type": "host-local", "subnet": node.pod_subnet, "routes": [{"dst": "0.0.0.0/0"}]}
    bridge = {"type": "bridge", "bridge": "pods", "isGateway": True, "ipam": addresses}
    network = {"cniVersion": "0.4.0", "name": "pods", "plugins": [bridge]}
    (home / "networks" / "pods.conflist").write_text(json.dumps(network))


def _containerd(home: Path) -> str:
    kind = subprocess.run(
        ["stat", "--file-system", "--format=%T", home], capture_output=True, check=True
    ).stdout
    # An overlay cannot have its upper layer on another, as it would inside a container.
    snapshotter = "native" if kind.startswith(b"overlay") else "overlayfs"
    return f"""version = 2
disabled_plugins = ["io.containerd.internal.v1.opt", "io.containerd.snapshotter.v1.aufs"]
debug.level = "warn"

[plugins."io.containerd.grpc.v1.cri"]
sandbox_image = "{PAUSE}"
restrict_oom_score_adj = true
disable_apparmor = true
containerd.snapshotter = "{snapshotter}"
registry.config_path = {json.dumps(str(home / "registries"))}
cni.bin_dir = {json.dumps(str(debian() / "usr/lib/cni"))}
cni.conf_dir = {json.dumps(str(home / "networks"))}
"""
