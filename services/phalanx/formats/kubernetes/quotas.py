"""What a ResourceQuota still lets pods request."""

from collections import defaultdict
from collections.abc import Mapping
from typing import Any

from phalanx.formats.kubernetes.pods import pod_requests
from phalanx.model.pods.quantities import parse_quantity
from phalanx.model.pods.resources import PODS, Amount


def quota_headroom(quota: Mapping[str, Any]) -> dict[str, Amount]:
    """By resource, or by `limits.` and a resource. Empty for a quota with scopes."""
    spec, status = quota.get("spec") or {}, quota.get("status") or {}
    if spec.get("scopes") or spec.get("scopeSelector"):
        return {}
    headroom: dict[str, Amount] = {}
    for key, hard in (spec.get("hard") or {}).items():
        resource = PODS if key == "count/pods" else key.removeprefix("requests.")
        used = (status.get("used") or {}).get(key, 0)
        unit = resource.removeprefix("limits.")
        left = parse_quantity(unit, hard, key) - parse_quantity(unit, used, key)
        headroom[resource] = min(left, headroom.get(resource, left))
    return headroom


def quota_charge(pod: Mapping[str, Any]) -> dict[str, Amount]:
    """At least what a pod takes of a quota, under the keys of `quota_headroom`."""
    charge = defaultdict(int, pod_requests(pod["spec"]))
    for container in pod["spec"]["containers"]:
        for resource, limit in ((container.get("resources") or {}).get("limits") or {}).items():
            charge[f"limits.{resource}"] += parse_quantity(resource, limit, resource)
    return charge
