"""A kubelet starts a pod only once each of its claims is allocated on its node, and reserved for it."""

from contextlib import suppress

from phalanx.adapters.kubernetes.claims import claims_path
from phalanx.adapters.kubernetes.client import Kubernetes
from phalanx.formats.kubernetes.devices.claims import claim_of, extended_claim_name
from phalanx.model.errors import InvalidInput, Unavailable
from phalanx.model.nodes.storage import reaches
from phalanx.sandbox.kubelets.pods import Pod


async def has_its_devices(client: Kubernetes, pod: Pod) -> bool:
    with suppress(Unavailable, InvalidInput):
        if (raw := await client.find(pod.path)) is None or (
            node := await client.find(f"/api/v1/nodes/{pod.node}")
        ) is None:
            return False
        status, labels = raw.get("status", {}), node["metadata"].get("labels", {})
        made = {
            each["name"]: each.get("resourceClaimName") for each in status.get("resourceClaimStatuses", ())
        }
        names = [
            each.get("resourceClaimName") or made.get(each["name"])
            for each in raw["spec"].get("resourceClaims", ())
        ]
        names += filter(None, [extended_claim_name(raw)])
        for name in names:
            found = name and await client.find(claims_path(raw["metadata"]["namespace"], name))
            seen = claim_of(found) if found else None
            if seen is None or pod.uid not in seen.pods or not reaches(seen.claim.reach, pod.node, labels):
                return False
        return True
    return False
