"""A pod's output, read with a user's own rights."""

from collections.abc import AsyncGenerator

import aiohttp

from phalanx.adapters.kubernetes.client import Kubernetes, Refused
from phalanx.adapters.kubernetes.pods import pods_path
from phalanx.formats.kubernetes.sightings import failed_container
from phalanx.model.errors import NoLogs

_DEFAULT_CONTAINER = "kubectl.kubernetes.io/default-container"
_CONNECT_SECONDS = 10


async def read_logs(
    kubernetes: Kubernetes, namespace: str, pod: str, container: str | None, tail: int | None, follow: bool
) -> AsyncGenerator[bytes]:
    """Without `container`, the one that failed, or else the one that kubectl would choose."""
    path = pods_path(namespace, pod)
    try:
        found = await kubernetes.request("GET", path)
    except Refused as refusal:
        if refusal.status != 404:
            raise
        raise NoLogs(f"Kubernetes has no pod {namespace}/{pod}; its logs were deleted with it") from None
    default = found["metadata"].get("annotations", {}).get(_DEFAULT_CONTAINER)
    failed = failed_container(found) or {}
    params = {
        "container": container or failed.get("name") or default or found["spec"]["containers"][0]["name"]
    }
    params |= {"follow": "true"} if follow else {}
    params |= {} if tail is None else {"tailLines": str(tail)}
    timeout = aiohttp.ClientTimeout(connect=_CONNECT_SECONDS, sock_read=None if follow else 60)
    async with kubernetes.open("GET", f"{path}/log", params=params, timeout=timeout) as response:
        async for chunk in response.content.iter_any():
            yield chunk


async def may_read_logs(kubernetes: Kubernetes, namespace: str) -> bool:
    wanted = {"namespace": namespace, "verb": "get", "resource": "pods", "subresource": "log"}
    review = await kubernetes.request(
        "POST",
        "/apis/authorization.k8s.io/v1/selfsubjectaccessreviews",
        {"spec": {"resourceAttributes": wanted}},
    )
    return bool(review["status"]["allowed"])
