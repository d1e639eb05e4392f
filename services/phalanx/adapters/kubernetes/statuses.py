"""The calls that tell users how their objects are doing."""

import hashlib
from datetime import UTC, datetime
from typing import NamedTuple

from phalanx.adapters.kubernetes.client import MERGE_PATCH, STRATEGIC_PATCH, Kubernetes, Object, Refused
from phalanx.adapters.kubernetes.pods import pods_path

_NOTE_LENGTH = 1000


class Subject(NamedTuple):
    api_version: str
    kind: str
    namespace: str
    name: str
    uid: str


def timestamp() -> str:
    return datetime.now(UTC).strftime("%Y-%m-%dT%H:%M:%SZ")


async def patch_status(client: Kubernetes, path: str, uid: str, status: Object) -> None:
    """Whether a CRD has a status subresource depends on who installed it."""
    body = {"metadata": {"uid": uid}, "status": status}
    try:
        await client.request("PATCH", f"{path}/status", body, content_type=MERGE_PATCH)
    except Refused as refusal:
        if refusal.status != 404:
            raise
        await client.request("PATCH", path, body, content_type=MERGE_PATCH)


async def mark_unscheduled(
    client: Kubernetes, namespace: str, name: str, version: str, reason: str, message: str, *, first: bool
) -> None:
    """Refused with 409 unless the pod is still at `version`, so one that was bound meanwhile is safe."""
    condition = {"type": "PodScheduled", "status": "False", "reason": reason, "message": message}
    condition |= {"lastTransitionTime": timestamp()} if first else {}
    body = {"metadata": {"resourceVersion": version}, "status": {"conditions": [condition]}}
    await client.request("PATCH", f"{pods_path(namespace, name)}/status", body, content_type=STRATEGIC_PATCH)


async def create_event(client: Kubernetes, subject: Subject, kind: str, reason: str, message: str) -> None:
    """The same Event again is refused with 409, for as long as the API server keeps the first."""
    digest = hashlib.blake2b(f"{subject.uid} {reason} {message}".encode(), digest_size=8).hexdigest()
    namespace, now = subject.namespace or "default", timestamp()
    event = {
        "metadata": {"name": f"{subject.name[:200].rstrip('.-')}.{digest}"},
        "involvedObject": dict(zip(("apiVersion", "kind", "namespace", "name", "uid"), subject, strict=True)),
        "type": kind,
        "reason": reason,
        "message": message[:_NOTE_LENGTH],
        "source": {"component": "phalanx"},
        "reportingComponent": "phalanx",
        "firstTimestamp": now,
        "lastTimestamp": now,
        "count": 1,
    }
    await client.request("POST", f"/api/v1/namespaces/{namespace}/events", event)
