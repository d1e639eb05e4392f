"""The claim through which a pod gets the devices that it asked for as a plain resource."""

from collections.abc import Iterator, Sequence
from typing import NamedTuple

from msgspec import structs

from phalanx.contract.fields import Object
from phalanx.formats.kubernetes.devices.allocations import quantity_text
from phalanx.formats.kubernetes.devices.slices import GROUP_VERSION
from phalanx.model.devices.devices import Grant
from phalanx.model.pods.quantities import parse_quantity
from phalanx.model.pods.resources import WHOLE

CLAIM = "phalanx-devices"
"""Its name in a pod that we create."""
FRACTION_VARIABLE = "PHALANX_GPU_FRACTION"


class PlainRequest(NamedTuple):
    name: str
    grants: tuple[Grant, ...]
    """The plan names their class in the place of a request."""
    containers: tuple[str, ...]


def plain_claim_name(pod_name: str) -> str:
    return f"{pod_name[:230].rstrip('.-')}-{CLAIM}"


def plain_requests(spec: Object, grants: Sequence[Grant]) -> list[PlainRequest]:
    """Containers that run together get their own devices, or share a fraction. An init one reuses some."""
    requests: list[PlainRequest] = []
    for resource in dict.fromkeys(grant.resource for grant in grants if not grant.claim):
        left, parts, early = [each for each in grants if each.resource == resource and not each.claim], [], []
        for container, lasts in _containers(spec):
            if count := _asked(container, resource):
                if lasts and count >= 1:
                    parts.append((left[: int(count)], [container["name"]]))
                    del left[: int(count)]
                else:
                    early.append(container["name"])
        parts += [(left, [])] if left else []
        max(parts, key=lambda part: len(part[0]))[1].extend(early)
        for own, names in parts:
            requests.append(PlainRequest(f"devices-{len(requests)}", tuple(own), tuple(names)))
    return requests


def as_claimed(requests: Sequence[PlainRequest]) -> list[Grant]:
    return [structs.replace(grant, request=each.name) for each in requests for grant in each.grants]


def render_claim(pod: Object, requests: Sequence[PlainRequest]) -> Object:
    """Kubernetes removes it with its pod."""
    metadata = pod["metadata"]
    owner = {
        "apiVersion": "v1",
        "kind": "Pod",
        "name": metadata["name"],
        "uid": metadata["uid"],
        "controller": True,
    }
    return {
        "apiVersion": GROUP_VERSION,
        "kind": "ResourceClaim",
        "metadata": {"name": plain_claim_name(metadata["name"]), "ownerReferences": [owner]},
        "spec": {
            "devices": {
                "requests": [{"name": each.name, "exactly": _exactly(each.grants)} for each in requests]
            }
        },
    }


def with_claim(pod: Object, grants: Sequence[Grant]) -> Object:
    """As it is created: on no node until its claims are allocated, and with a claim for plain requests."""
    spec = {key: value for key, value in pod["spec"].items() if key != "nodeName"}
    if requests := plain_requests(spec, grants):
        own = {"name": CLAIM, "resourceClaimName": plain_claim_name(pod["metadata"]["name"])}
        spec["resourceClaims"] = [*spec.get("resourceClaims", ()), own]
        for kind in spec.keys() & {"containers", "initContainers"}:
            spec[kind] = [_claiming(container, requests) for container in spec[kind]]
    return pod | {"spec": spec}


def _containers(spec: Object) -> Iterator[tuple[Object, bool]]:
    yield from ((each, each.get("restartPolicy") == "Always") for each in spec.get("initContainers") or ())
    yield from ((each, True) for each in spec["containers"])


def _asked(container: Object, resource: str) -> float:
    resources = container.get("resources") or {}
    asked = (resources.get("limits") or {}) | (resources.get("requests") or {})
    return parse_quantity(resource, asked.get(resource, 0), resource)


def _exactly(grants: Sequence[Grant]) -> Object:
    wanted = {name: quantity_text(amount) for name, amount in grants[0].consumed or ()}
    capacity = {"capacity": {"requests": wanted}} if wanted else {}
    return {"deviceClassName": grants[0].request, "count": len(grants)} | capacity


def _claiming(container: Object, requests: Sequence[PlainRequest]) -> Object:
    if not (own := [each for each in requests if container["name"] in each.containers]):
        return container
    resources, replaced = dict(container["resources"]), {each.grants[0].resource for each in own}
    for part in resources.keys() & {"requests", "limits"}:
        resources[part] = {name: amount for name, amount in resources[part].items() if name not in replaced}
    resources["claims"] = [
        *resources.get("claims", ()),
        *({"name": CLAIM, "request": each.name} for each in own),
    ]
    fractions = [each.grants[0].thousandths / WHOLE for each in own if each.grants[0].thousandths < WHOLE]
    told = [{"name": FRACTION_VARIABLE, "value": f"{each:g}"} for each in fractions]
    return container | {"resources": resources, "env": [*told, *container.get("env", ())]}
