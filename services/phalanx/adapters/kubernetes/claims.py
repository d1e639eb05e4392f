"""The calls that read devices and change ResourceClaims. A change of a stale claim fails with 409."""

import asyncio
from collections import defaultdict
from collections.abc import Collection
from urllib.parse import quote

from msgspec import structs

from phalanx.adapters.kubernetes.client import Kubernetes, Object
from phalanx.adapters.kubernetes.watching import list_all
from phalanx.formats.kubernetes.devices.claims import ALLOCATED_LABEL, CLAIMS_PATH, SeenClaim, claim_of
from phalanx.formats.kubernetes.devices.slices import (
    GROUP_VERSION,
    SLICES_PATH,
    Slice,
    only_on,
    pool_devices,
    slice_of,
)
from phalanx.model.devices.devices import Device

FINALIZER = "resource.kubernetes.io/delete-protection"
"""Kubernetes frees a claim's devices when its last pod ends only if this is there."""
_LABELS_PER_LIST = 100


def claims_path(namespace: str, name: str = "") -> str:
    return f"/apis/{GROUP_VERSION}/namespaces/{quote(namespace, safe='')}/resourceclaims" + (
        f"/{quote(name, safe='')}" if name else ""
    )


async def read_devices(client: Kubernetes, field: str, value: str) -> dict[str, Device]:
    """By id, of the slices with this value in a field. A device of one node has that node as its reach."""
    slices, _ = await list_all(client, SLICES_PATH, slice_of, {"fieldSelector": f"{field}={value}"})
    by_pool: defaultdict[object, list[Slice]] = defaultdict(list)
    for each in slices:
        by_pool[each.pool].append(each)
    return {
        device.id: structs.replace(device, reach=(only_on(node),)) if node else device
        for node, devices in map(pool_devices, by_pool.values())
        for device in devices
    }


async def read_allocated(client: Kubernetes, places: Collection[str]) -> list[SeenClaim]:
    """The claims, of any namespace, whose `ALLOCATED_LABEL` is one of these."""
    values = sorted(places)
    selectors = [
        ",".join(values[at : at + _LABELS_PER_LIST]) for at in range(0, len(values), _LABELS_PER_LIST)
    ]
    lists = (
        list_all(client, CLAIMS_PATH, claim_of, {"labelSelector": f"{ALLOCATED_LABEL} in ({each})"})
        for each in selectors
    )
    return [claim for found, _ in await asyncio.gather(*lists) for claim in found]


async def write_claim(client: Kubernetes, claim: Object, part: str = "") -> Object:
    metadata = claim["metadata"]
    return await client.request("PUT", claims_path(metadata["namespace"], metadata["name"]) + part, claim)


async def withdraw(client: Kubernetes, claim: Object, pods: Collection[str], *, is_ours: bool) -> Object:
    """Take back these pods' reservations, and with the last of them an allocation of ours."""
    status = claim.get("status") or {}
    others = [each for each in status.get("reservedFor") or () if each["uid"] not in pods]
    frees = is_ours and not others
    claim = await write_claim(
        client, claim | {"status": {} if frees else status | {"reservedFor": others}}, "/status"
    )
    if frees and FINALIZER in (finalizers := claim["metadata"].get("finalizers") or []):
        finalizers.remove(FINALIZER)
        return await write_claim(client, claim)
    return claim
