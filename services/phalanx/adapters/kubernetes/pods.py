"""The calls that change pods. Each one that names an existing pod carries its UID."""

from collections.abc import Mapping
from urllib.parse import quote

from phalanx.adapters.kubernetes.client import MERGE_PATCH, Kubernetes, Object, Refused

GONE = (404, 409)
"""The pod is not there, or the one of that name has another UID."""
_DRY_RUN = {"dryRun": "All"}


def pods_path(namespace: str, name: str = "") -> str:
    return f"/api/v1/namespaces/{quote(namespace, safe='')}/pods" + (
        f"/{quote(name, safe='')}" if name else ""
    )


async def create_pod(client: Kubernetes, pod: Object, *, dry_run: bool = False) -> Object:
    """A field that Kubernetes does not know is refused, not dropped."""
    params = {"fieldValidation": "Strict"} | (_DRY_RUN if dry_run else {})
    return await client.request("POST", pods_path(pod["metadata"]["namespace"]), pod, params)


async def bind_pod(
    client: Kubernetes,
    namespace: str,
    name: str,
    uid: str,
    node: str,
    annotations: Mapping[str, str] | None = None,
    *,
    dry_run: bool = False,
) -> None:
    """The API server copies the annotations to the pod."""
    body = {
        "apiVersion": "v1",
        "kind": "Binding",
        "metadata": {"name": name, "uid": uid, "annotations": annotations},
        "target": {"kind": "Node", "name": node},
    }
    await client.request("POST", f"{pods_path(namespace, name)}/binding", body, _DRY_RUN if dry_run else None)


async def evict_pod(client: Kubernetes, pod: Object, grace_seconds: int | None = None) -> None:
    """Refused with 409 if the pod has changed since it was read."""
    metadata = pod["metadata"]
    namespace, name = metadata["namespace"], metadata["name"]
    body = {
        "apiVersion": "policy/v1",
        "kind": "Eviction",
        "metadata": {"name": name},
        "deleteOptions": {
            "preconditions": {key: metadata[key] for key in ("uid", "resourceVersion")},
            "gracePeriodSeconds": grace_seconds,
        },
    }
    await client.request("POST", f"{pods_path(namespace, name)}/eviction", body)


async def halt_pod(client: Kubernetes, namespace: str, name: str, uid: str) -> None:
    """With a deadline that has passed, its kubelet stops it as for a deletion, and keeps its logs."""
    patch = {"metadata": {"uid": uid}, "spec": {"activeDeadlineSeconds": 1}}
    await client.request("PATCH", pods_path(namespace, name), patch, content_type=MERGE_PATCH)


async def delete_pod(
    client: Kubernetes, namespace: str, name: str, uid: str, grace_seconds: int | None = None
) -> None:
    """A pod that is gone already is fine."""
    options = {"preconditions": {"uid": uid}, "gracePeriodSeconds": grace_seconds}
    try:
        await client.request("DELETE", pods_path(namespace, name), options)
    except Refused as refusal:
        if refusal.status not in GONE:
            raise
