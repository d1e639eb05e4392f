"""Reads claims with what they may be bound to, and makes the choices that are a scheduler's to make."""

import asyncio
from collections.abc import Collection
from urllib.parse import quote

from phalanx.adapters.kubernetes.client import MERGE_PATCH, Kubernetes
from phalanx.adapters.kubernetes.watching import list_all
from phalanx.formats.kubernetes import volumes
from phalanx.model.nodes.storage import Storage, VolumeRequest


async def read_claims(
    client: Kubernetes, namespace: str, names: Collection[str]
) -> tuple[dict[str, VolumeRequest], Storage]:
    """Those of the claims that exist, and as much of the storage as bears on them."""
    found = await asyncio.gather(*(client.find(_claim_path(namespace, name)) for name in names))
    requests = {request.name: request for request in map(volumes.request_of, filter(None, found))}
    unbound = [request for request in requests.values() if not request.bound]
    classes = (await list_all(client, volumes.CLASSES_PATH, volumes.class_of))[0] if unbound else []
    if not all(map(Storage((), classes).is_decided, unbound)):
        everything, _ = await list_all(client, volumes.VOLUMES_PATH, volumes.volume_of)
        return requests, Storage(everything, classes)
    bound = await asyncio.gather(
        *(client.find(_volume_path(request.volume)) for request in requests.values() if request.bound)
    )
    return requests, Storage(map(volumes.volume_of, filter(None, bound)), classes)


async def select_node(client: Kubernetes, request: VolumeRequest, node: str | None) -> None:
    """Have the provisioner make the volume for this node. Refused if the claim has changed since."""
    annotations = {volumes.SELECTED_NODE: node, volumes.OUR_SELECTED_NODE: node}
    patch = {"metadata": {"resourceVersion": request.version, "annotations": annotations}}
    await client.request("PATCH", _claim_path(request.namespace, request.name), patch, None, MERGE_PATCH)


async def keep_volume(client: Kubernetes, name: str, version: str, request: VolumeRequest) -> None:
    """Kubernetes's volume controller completes the binding. Refused if the volume has changed since."""
    owner = {"namespace": request.namespace, "name": request.name, "uid": request.uid}
    annotations = {"pv.kubernetes.io/bound-by-controller": "yes"}
    patch = {
        "metadata": {"resourceVersion": version, "annotations": annotations},
        "spec": {"claimRef": {"apiVersion": "v1", "kind": "PersistentVolumeClaim"} | owner},
    }
    await client.request("PATCH", _volume_path(name), patch, None, MERGE_PATCH)


def _claim_path(namespace: str, name: str) -> str:
    return f"/api/v1/namespaces/{quote(namespace, safe='')}/persistentvolumeclaims/{quote(name, safe='')}"


def _volume_path(name: str) -> str:
    return f"{volumes.VOLUMES_PATH}/{quote(name, safe='')}"
