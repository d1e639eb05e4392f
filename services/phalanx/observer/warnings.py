"""Why a pod's containers are not being created. A kubelet says that only in Events."""

from phalanx.adapters.kubernetes.client import Kubernetes, Object
from phalanx.adapters.kubernetes.watching import Changed, Listed, watch
from phalanx.model.life.records import storable
from phalanx.observer.cluster import Cluster, Watch

_REASONS = ("FailedMount", "FailedAttachVolume", "FailedCreatePodSandBox")
_TIMED_OUT = "Unable to attach or mount volumes"
"""Follows the Event that has the cause, and has none itself."""


def warning_watches(client: Kubernetes, cluster: Cluster) -> list[Watch]:
    """The inventory does not wait for these: without them, only a message is poorer."""
    return [_follow(client, cluster, reason) for reason in _REASONS]


async def _follow(client: Kubernetes, cluster: Cluster, reason: str) -> None:
    selector = {"fieldSelector": f"involvedObject.kind=Pod,reason={reason}"}
    await cluster.pods_listed.wait()
    async for update in watch(client, "/api/v1/events", _read, selector):
        if isinstance(update, Listed):
            found = update.items
        else:
            found = (
                [item for item, deleted in update.items if not deleted] if isinstance(update, Changed) else []
            )
        for uid, message in found:
            if not (message.startswith(_TIMED_OUT) and uid in cluster.warnings):
                cluster.warn_of(uid, reason, message)


def _read(event: Object) -> tuple[str, str]:
    return event["involvedObject"].get("uid", ""), storable(event.get("message", ""))
