"""Watches the ResourceClaims: at no instant is a device given out beyond what it has."""

import asyncio
import contextlib
from collections import Counter

from phalanx.adapters.kubernetes.claims import claims_path
from phalanx.adapters.kubernetes.client import connect
from phalanx.adapters.kubernetes.watching import Changed, Listed, watch
from phalanx.config.settings import KubernetesSettings

_GPU_BYTES = 80 * 2**30


class ClaimWitness:
    def __init__(self):
        self.allocated = {}
        """By claim: the results of its allocation."""
        self.ever_allocated = set()
        self.violations = []

    def see(self, claim, deleted):
        name, allocation = claim["metadata"]["name"], claim.get("status", {}).get("allocation")
        self.allocated.pop(name, None)
        if allocation and not deleted:
            self.allocated[name] = allocation["devices"]["results"]
            self.ever_allocated.add(name)
        taken = Counter()
        for result in (each for results in self.allocated.values() for each in results):
            taken[result["pool"], result["device"]] += int(result["consumedCapacity"]["memory"])
        self.violations += [
            f"devices: {key} is given out twice, with {name}"
            for key, each in taken.items()
            if each > _GPU_BYTES
        ]


@contextlib.asynccontextmanager
async def watching_claims(kubeconfig, namespace):
    witness = ClaimWitness()

    async def follow(client):
        async for update in watch(client, claims_path(namespace), lambda raw: raw):
            if isinstance(update, Listed):
                witness.allocated = {}
                update = Changed([(claim, False) for claim in update.items])
            for claim, deleted in update.items if isinstance(update, Changed) else ():
                witness.see(claim, deleted)

    async with connect(KubernetesSettings(str(kubeconfig))) as client:
        following = asyncio.create_task(follow(client))
        try:
            yield witness
        finally:
            following.cancel()
