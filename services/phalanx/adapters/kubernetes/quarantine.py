"""Asks the observer to lift a node's quarantine."""

from datetime import UTC, datetime
from urllib.parse import quote

from phalanx.adapters.kubernetes.client import MERGE_PATCH, Kubernetes
from phalanx.model.life.quarantine import LIFT_ANNOTATION


async def lift_quarantine(kubernetes: Kubernetes, node: str) -> None:
    patch = {"metadata": {"annotations": {LIFT_ANNOTATION: datetime.now(UTC).isoformat()}}}
    await kubernetes.request(
        "PATCH", f"/api/v1/nodes/{quote(node, safe='')}", patch, content_type=MERGE_PATCH
    )
