"""A pod's output, as its kubelet has it."""

import asyncio
import re
from collections.abc import AsyncGenerator, AsyncIterator
from contextlib import AsyncExitStack, asynccontextmanager

import aiohttp

from phalanx.adapters.kubernetes.client import Kubernetes, Refused
from phalanx.adapters.kubernetes.pods import pods_path
from phalanx.formats.kubernetes.containers import default_container
from phalanx.model.errors import NoLogs, Unavailable

_OPEN_SECONDS = 20
_SILENT_SECONDS = 60
_KUBELETS_EXCUSE = re.compile(
    rb"unable to retrieve container logs for [\w-]+://\w+"
    rb'|failed to (try resolving symlinks in path|open log file) "/[^\n]*'
)
"""A kubelet answers 200 before it looks for the log, and then sends its error in the log's place."""


async def read_logs(
    kubernetes: Kubernetes,
    namespace: str,
    pod: str,
    container: str | None,
    tail: int | None,
    follow: bool,
    uid: str | None = None,
) -> AsyncGenerator[bytes, None]:
    """Without `container`, the one that failed, or else the one that kubectl would choose."""
    gone = NoLogs(f"Kubernetes no longer has the pod {namespace}/{pod}, or its logs")
    try:
        found = await kubernetes.request("GET", pods_path(namespace, pod))
        if uid not in (None, found["metadata"]["uid"]):
            raise gone
        container = container or default_container(found)
        async with open_log(kubernetes, namespace, pod, container, tail, follow=follow) as chunks:
            async for chunk in chunks:
                yield chunk
    except Refused as refusal:
        if refusal.status != 404:
            raise
        raise gone from None


@asynccontextmanager
async def open_log(
    kubernetes: Kubernetes, namespace: str, pod: str, container: str, tail: int | None = None, *, follow: bool
) -> AsyncIterator[AsyncIterator[bytes]]:
    """It is entered once the kubelet has answered."""
    params = {"container": container}
    params |= {"follow": "true"} if follow else {}
    params |= {} if tail is None else {"tailLines": str(tail)}
    timeout = aiohttp.ClientTimeout(sock_read=None if follow else _SILENT_SECONDS)
    opening = kubernetes.open("GET", f"{pods_path(namespace, pod)}/log", params=params, timeout=timeout)
    async with AsyncExitStack() as stack:
        try:
            async with asyncio.timeout(_OPEN_SECONDS):
                response = await stack.enter_async_context(opening)
        except TimeoutError:
            raise Unavailable("kubernetes", f"no log from the kubelet within {_OPEN_SECONDS} s") from None
        except Refused as refusal:
            if refusal.status != 400:
                raise
            raise NoLogs(refusal.message) from None
        yield _chunks(response, pod)


async def _chunks(response: aiohttp.ClientResponse, pod: str) -> AsyncIterator[bytes]:
    chunk = await response.content.readany()
    if _KUBELETS_EXCUSE.fullmatch(chunk):
        raise NoLogs(f"the kubelet no longer has this log of the pod {pod}")
    while chunk:
        yield chunk
        chunk = await response.content.readany()


async def may_read_logs(kubernetes: Kubernetes, namespace: str) -> bool:
    wanted = {"namespace": namespace, "verb": "get", "resource": "pods", "subresource": "log"}
    review = await kubernetes.request(
        "POST",
        "/apis/authorization.k8s.io/v1/selfsubjectaccessreviews",
        {"spec": {"resourceAttributes": wanted}},
    )
    return bool(review["status"]["allowed"])
