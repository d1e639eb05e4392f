"""Starts etcd, kube-apiserver and kube-controller-manager."""

import json
import ssl
from collections.abc import Awaitable, Callable, Mapping

from phalanx.sandbox import downloads, probes
from phalanx.sandbox.folder import Folder, Memory
from phalanx.sandbox.planes import Plane
from phalanx.sandbox.ports import HOST, block
from phalanx.sandbox.processes import Launch, serve
from phalanx.sandbox.real.layout import EGRESS_SOCKET

# Without the two protection controllers, no claim or volume could ever be deleted.
_CONTROLLERS = (
    "job",
    "garbage-collector",
    "serviceaccount",
    "namespace",
    "resourcequota",
    "disruption",
    "ephemeral-volume",
    "persistentvolume-binder",
    "persistentvolume-protection",
    "persistentvolumeclaim-protection",
    "resourceclaim",
)
FEATURES = (
    "DRAConsumableCapacity",
    "DRADeviceBindingConditions",
    "DRADeviceTaints",
    "DRAExtendedResource",
    "DRAPartitionableDevices",
)
"""Those that are on by default from Kubernetes 1.36."""
FEATURE_GATES = ",".join(f"{name}=true" for name in FEATURES)
_FOR_REAL_NODES = (
    "root-ca-certificate-publisher",
    "endpointslice",
    "node-lifecycle",
    "taint-eviction",
    "pod-garbage-collector",
    "deployment",
    "replicaset",
)
_SILENT_NODE_SECONDS = 20
_TO_THE_KUBELETS = {
    "apiVersion": "apiserver.k8s.io/v1beta1",
    "kind": "EgressSelectorConfiguration",
    "egressSelections": [
        {
            "name": "cluster",
            "connection": {"proxyProtocol": "HTTPConnect", "transport": {"uds": {"udsName": EGRESS_SOCKET}}},
        }
    ],
}


def _launch(program: str, flags: Mapping[str, object]) -> Launch:
    return Launch([downloads.program(program), *(f"--{flag}={value}" for flag, value in flags.items())])


async def start_etcd(folder: Folder, memory: Memory) -> None:
    ports = block(memory.first_port)
    client, peer = f"http://{HOST}:{ports['etcd']}", f"http://{HOST}:{ports['etcd-peer']}"
    flags = {
        "data-dir": "etcd",
        "listen-client-urls": client,
        "advertise-client-urls": client,
        "listen-peer-urls": peer,
        "initial-advertise-peer-urls": peer,
        "initial-cluster": f"default={peer}",
        "quota-backend-bytes": 8 << 30,
        "logger": "zap",
        "log-level": "error",
    }
    await serve(folder, "etcd", _launch("etcd", flags), lambda: probes.http_ok(ports["etcd"], "/health"))


async def start_apiserver(plane: Plane, memory: Memory, changes: Mapping[str, object] | None = None) -> None:
    folder, ports = plane.folder, block(memory.first_port)
    flags = {
        "etcd-servers": f"http://{HOST}:{ports['etcd']}",
        "bind-address": HOST,
        "advertise-address": HOST,
        "secure-port": plane.port,
        "endpoint-reconciler-type": "none",
        "tls-cert-file": folder.keys / "server.crt",
        "tls-private-key-file": folder.keys / "server.key",
        "token-auth-file": folder.keys / "tokens.csv",
        "authorization-mode": "RBAC",
        "service-account-issuer": "https://kubernetes.default.svc",
        "service-account-key-file": folder.keys / "accounts.key",
        "service-account-signing-key-file": folder.keys / "accounts.key",
        "service-cluster-ip-range": "10.96.0.0/16",
        "feature-gates": FEATURE_GATES,
        # With device taints on, kube-scheduler waits for a kind of this version.
        "runtime-config": "resource.k8s.io/v1alpha3=true",
        "allow-privileged": "true",
        # It taints every new node, and no controller here would lift the taint.
        "disable-admission-plugins": "TaintNodesByCondition",
        # Without these, open watches hold up a shutdown for a minute.
        "shutdown-watch-termination-grace-period": "1s",
        "shutdown-send-retry-after": "true",
    }
    if not plane.is_first:
        flags["etcd-prefix"] = f"/clusters/{plane.cluster}"
    elif memory.real_nodes:
        (folder.data / "egress.json").write_text(json.dumps(_TO_THE_KUBELETS))
        flags |= {
            "egress-selector-config-file": "egress.json",
            "kubelet-preferred-address-types": "InternalIP",
        }
    tls = ssl.create_default_context(cafile=folder.keys / "ca.crt")
    launch = _launch("kube-apiserver", {**flags, **(changes or {})})
    await serve(folder, plane.named("apiserver"), launch, lambda: probes.http_ok(plane.port, "/readyz", tls))


async def start_controllers(plane: Plane, memory: Memory, is_ready: Callable[[], Awaitable[bool]]) -> None:
    folder = plane.folder
    controllers = _CONTROLLERS + (_FOR_REAL_NODES if memory.real_nodes and plane.is_first else ())
    flags = {
        "kubeconfig": plane.kubeconfig,
        "secure-port": 0,
        "leader-elect": "false",
        "feature-gates": FEATURE_GATES,
        "controllers": ",".join(f"{name}-controller" for name in controllers),
        "node-monitor-grace-period": f"{_SILENT_NODE_SECONDS}s",
        "node-monitor-period": "2s",
        "kube-api-qps": 5000,
        "kube-api-burst": 5000,
        "pvclaimbinder-sync-period": "2s",
        "flex-volume-plugin-dir": folder.data / "volume-plugins",
    }
    await serve(folder, plane.named("controllers"), _launch("kube-controller-manager", flags), is_ready)
