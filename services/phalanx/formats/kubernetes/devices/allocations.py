"""The `status.allocation` of a ResourceClaim, as kube-scheduler would write it."""

import uuid
from collections.abc import Iterator, Mapping, Sequence
from typing import Any

from phalanx.formats.kubernetes.constraints import term_json
from phalanx.formats.kubernetes.devices.slices import only_on
from phalanx.model.devices.devices import Device, Grant
from phalanx.model.pods.selectors import NodeTerm

Object = dict[str, Any]


def quantity_text(thousandths: int) -> str:
    return f"{thousandths}m" if thousandths % 1000 else str(thousandths // 1000)


def requests_in(claim: Object) -> dict[str, Object]:
    """By the names that results give them."""
    found: dict[str, Object] = {}
    for request in (claim["spec"].get("devices") or {}).get("requests") or ():
        found |= {f"{request['name']}/{each['name']}": each for each in request.get("firstAvailable") or ()}
        found |= {request["name"]: request["exactly"]} if request.get("exactly") else {}
    return found


def allocation_json(
    claim: Object,
    grants: Sequence[Grant],
    devices: Mapping[str, Device],
    classes: Mapping[str, Object],
    node: str,
) -> Object:
    """A device of one node has that node as its reach."""
    requests = requests_in(claim)
    results = [_result(grant, devices[grant.device], requests[grant.request]) for grant in grants]
    chosen = dict.fromkeys(grant.request for grant in grants)
    allocation: Object = {"devices": {"results": results, "config": list(_configs(claim, chosen, classes))}}
    if term := _reach([devices[grant.device] for grant in grants], node):
        allocation["nodeSelector"] = {"nodeSelectorTerms": [term_json(term)]}
    return allocation


def unmet_condition(claim: Object) -> tuple[str, bool] | None:
    """A binding condition that its drivers have yet to report, or a failure that one has: then with True."""
    status, unmet = claim.get("status") or {}, None
    reported = {
        (each["driver"], each["pool"], each["device"], condition["type"])
        for each in status.get("devices") or ()
        for condition in each.get("conditions") or ()
        if condition["status"] == "True"
    }
    for result in status["allocation"]["devices"].get("results") or ():
        device = result["driver"], result["pool"], result["device"]
        for name in result.get("bindingFailureConditions") or ():
            if (*device, name) in reported:
                return name, True
        for name in result.get("bindingConditions") or ():
            unmet = unmet if (*device, name) in reported else (name, False)
    return unmet


def _result(grant: Grant, device: Device, request: Object) -> Object:
    consumed = {name: quantity_text(amount) for name, amount in grant.consumed or ()}
    result = {
        "request": grant.request,
        "driver": device.driver,
        "pool": device.pool,
        "device": device.name,
        "adminAccess": grant.admin,
        "tolerations": request.get("tolerations"),
        "shareID": grant.consumed is not None and str(uuid.uuid4()),
        "consumedCapacity": consumed,
        "bindingConditions": device.ready_when,
        "bindingFailureConditions": device.failed_when,
    }
    return {key: value for key, value in result.items() if value}


def _configs(claim: Object, chosen: Mapping[str, None], classes: Mapping[str, Object]) -> Iterator[Object]:
    requests, by_class = requests_in(claim), dict[str, list[str]]()
    for name in chosen:
        by_class.setdefault(requests[name]["deviceClassName"], []).append(name)
    for of, names in by_class.items():
        for config in classes[of]["spec"].get("config") or ():
            yield config | {"source": "FromClass", "requests": names}
    met = {*chosen, *(name.partition("/")[0] for name in chosen)}
    for config in (claim["spec"].get("devices") or {}).get("config") or ():
        if not config.get("requests") or met.intersection(config["requests"]):
            yield config | {"source": "FromClaim"}


def _reach(devices: Sequence[Device], node: str) -> NodeTerm | None:
    """A slice's node selector has one term, so one term holds what all the devices demand."""
    terms = [term for device in devices for term in device.reach or ()]
    if only_on(node) in terms or any(device.binds_to_node for device in devices):
        return only_on(node)
    expressions = dict.fromkeys(each for term in terms for each in term.expressions)
    fields = dict.fromkeys(each for term in terms for each in term.fields)
    return NodeTerm(tuple(expressions), tuple(fields)) if terms else None
