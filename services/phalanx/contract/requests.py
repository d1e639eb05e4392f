"""Holds a job's requests and limits to Kubernetes's rules, and gives each quantity one spelling."""

from collections.abc import Mapping
from functools import lru_cache
from typing import Any

from phalanx.contract.rejections import Refusal
from phalanx.formats.checking.names import label_key
from phalanx.formats.checking.records import closest, refuse_unknown_keys
from phalanx.formats.files.text import quoted
from phalanx.model.errors import InvalidInput
from phalanx.model.pods.quantities import format_quantity, is_bytes, thousandths
from phalanx.model.pods.resources import CPU, GPU, MAX_AMOUNT, PODS, WHOLE, Amount, untyped

_STANDARD = (CPU, "memory", "ephemeral-storage")
_MAX_RESOURCES = 64
_PARTS = ("requests", "limits", "claims")


def needs_limit(resource: str) -> bool:
    """Devices and huge pages cannot be overcommitted, so Kubernetes wants a limit equal to the request."""
    return resource.startswith("hugepages-") or ("/" in resource and "kubernetes.io/" not in resource)


def check_resource_count(count: int, field: str) -> None:
    """The scheduler and the views keep figures for each resource that a job names."""
    if count > _MAX_RESOURCES:
        raise InvalidInput(
            field, f"names {count} resources; the most is {_MAX_RESOURCES}", Refusal.LIMIT_EXCEEDED
        )


def check_gpus(amount: Amount, field: str) -> None:
    if amount > 1 and amount % 1:
        cause = "is more than one GPU and not whole; write a fraction below 1, or a whole number"
        raise InvalidInput(field, f'"{format_quantity(GPU, amount)}" {cause}')


def checked_quantities(quantities: Mapping[str, Any], field: str, for_cluster: bool) -> dict[str, str]:
    check_resource_count(len(quantities), field)
    found = {}
    for name, value in quantities.items():
        try:
            found[name] = _spelling(name, value, for_cluster)
        except InvalidInput as error:
            raise InvalidInput(f"{field}.{name}", error.cause, error.reason) from None
    return found


def checked_resources(resources: Mapping[str, Any], field: str, for_cluster: bool) -> dict[str, Any]:
    """A `resources` object whose types are known to be right."""
    found: dict[str, Any] = {}
    refuse_unknown_keys(resources, _PARTS, field)
    for part, content in resources.items():
        if content:
            is_claims = part == "claims"
            found[part] = (
                content if is_claims else checked_quantities(content, f"{field}.{part}", for_cluster)
            )
    limits = found.get("limits", {})
    for name, request in found.get("requests", {}).items():
        limit = limits.get(name)
        if limit is not None and thousandths(request) > thousandths(limit):
            raise InvalidInput(f"{field}.requests.{name}", f"{request} is above its limit of {limit}")
        if for_cluster and limit != request and needs_limit(name):
            raise InvalidInput(f"{field}.limits.{name}", f"must equal the request for it; write {request}")
    return found


@lru_cache(maxsize=4096, typed=True)
def _spelling(resource: str, value: str | int | float, for_cluster: bool) -> str:
    _check_name(resource, for_cluster)
    fine = thousandths(value)
    amount, fraction = (fine, 0) if resource == CPU else divmod(fine, 1000)
    if amount > MAX_AMOUNT:
        raise InvalidInput("", f"{quoted(str(value))} is more than any node can have", Refusal.LIMIT_EXCEEDED)
    if fraction and resource == GPU:
        check_gpus(amount + fraction / WHOLE, "")
    elif fraction and not is_bytes(resource):
        cause = f"is a fraction of a device, and only {GPU} can be shared; write a whole number"
        raise InvalidInput("", f"{quoted(str(value))} {cause}")
    return f"{fine}m" if fraction else format_quantity(resource, amount)


def _check_name(resource: str, for_cluster: bool) -> None:
    if "@" in resource:
        raise InvalidInput(
            "", f"names a device type; ask for {untyped(resource)[:80]}, and list the type in `deviceTypes`"
        )
    label_key(resource, "")
    if resource == PODS:
        raise InvalidInput("", "cannot be requested; each pod takes one slot, so set `replicas`")
    if for_cluster and resource not in _STANDARD and not ("/" in resource or needs_limit(resource)):
        meant = GPU if resource.lower().startswith("gpu") else closest(resource, _STANDARD)
        advice = f'did you mean "{meant}"?' if meant else f"write {', '.join(_STANDARD)} or DOMAIN/NAME"
        raise InvalidInput("", f"is not a resource; {advice}")
