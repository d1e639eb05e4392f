"""What a ResourceQuota still lets pods request."""

from collections.abc import Mapping
from typing import Any

from phalanx.model.quantities import parse_quantity
from phalanx.model.resources import PODS


def quota_headroom(quota: Mapping[str, Any]) -> dict[str, int]:
    """By resource. Limits are left out, and so is a quota with scopes, which only some pods count in."""
    spec, status = quota.get("spec") or {}, quota.get("status") or {}
    if spec.get("scopes") or spec.get("scopeSelector"):
        return {}
    headroom: dict[str, int] = {}
    for key, hard in (spec.get("hard") or {}).items():
        resource = PODS if key == "count/pods" else key.removeprefix("requests.")
        used = (status.get("used") or {}).get(key, 0)
        left = parse_quantity(resource, hard, key) - parse_quantity(resource, used, key)
        headroom[resource] = min(left, headroom.get(resource, left))
    return headroom
