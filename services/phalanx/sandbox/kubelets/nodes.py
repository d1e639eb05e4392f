"""What a kubelet does for its node: it labels it, and shows that it is alive."""

import asyncio
from collections.abc import Callable, Iterable
from contextlib import suppress
from datetime import UTC, datetime

from phalanx.adapters.kubernetes.client import MERGE_PATCH, Kubernetes, Refused
from phalanx.model.errors import Unavailable
from phalanx.model.nodes.cluster import Node

KUBELET_LABEL = "sandbox.phalanx/kubelet"
"""A node that has it gets no simulated kubelet."""
_HEARTBEAT_SECONDS = 4


def well_known_labels(node: str) -> dict[str, str]:
    system = {"os": "linux", "arch": "amd64"}
    labels = {
        f"{prefix}kubernetes.io/{key}": value for key, value in system.items() for prefix in ("", "beta.")
    }
    return labels | {"kubernetes.io/hostname": node[:63].rstrip("-.")}


async def label(client: Kubernetes, node: Node) -> None:
    """Labels that it has already stay as they are."""
    has = dict(node.labels)
    if missing := {key: value for key, value in well_known_labels(node.name).items() if key not in has}:
        with suppress(Refused, Unavailable):
            patch = {"metadata": {"labels": missing}}
            await client.request("PATCH", f"/api/v1/nodes/{node.name}", patch, content_type=MERGE_PATCH)


async def keep_alive(client: Kubernetes, ready_nodes: Callable[[], Iterable[str]]) -> None:
    """Beside real nodes a controller looks for silent ones, and would take the simulated for such."""
    while True:
        for name in list(ready_nodes()):
            now = datetime.now(UTC).strftime("%Y-%m-%dT%H:%M:%S.%fZ")
            lease = {
                "apiVersion": "coordination.k8s.io/v1",
                "kind": "Lease",
                "metadata": {"name": name},
                "spec": {"renewTime": now},
            }
            path = f"/apis/coordination.k8s.io/v1/namespaces/kube-node-lease/leases/{name}"
            with suppress(Refused, Unavailable):
                owner = {"fieldManager": "kubelet", "force": "true"}
                await client.request("PATCH", path, lease, owner, "application/apply-patch+yaml")
        await asyncio.sleep(_HEARTBEAT_SECONDS)
