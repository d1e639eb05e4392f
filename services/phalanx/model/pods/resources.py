"""Amounts of resources: millicores for cpu, bytes or devices for the rest. Only a GPU has fractions."""

from collections.abc import Mapping

CPU = "cpu"
PODS = "pods"
GPU = "nvidia.com/gpu"
WHOLE = 1000
"""A whole device, in the thousandths in which its fractions are exact."""

Amount = int | float
Amounts = tuple[tuple[str, Amount], ...]
"""Resource names with their amounts, sorted by name and free of zeros, so equal requests hash alike."""


def amounts(by_name: Mapping[str, Amount]) -> Amounts:
    return tuple(sorted((name, amount) for name, amount in by_name.items() if amount))


def in_units(resource: str, amount: float) -> float:
    """The amount as the views show it: cores, bytes or devices."""
    return amount / 1000 if resource == CPU else amount


MAX_AMOUNT = 2**50
"""The most of a resource that one node is taken to have, so that sums over nodes stay within 64 bits."""


def is_device(resource: str) -> bool:
    return "/" in resource


def of_type(resource: str, device_type: str) -> str:
    """The second name under which a device counts in a queue."""
    return f"{resource}@{device_type}"


def untyped(resource: str) -> str:
    return resource.partition("@")[0]


def has_fractions(resource: str) -> bool:
    return untyped(resource) == GPU


def from_thousandths(resource: str, amount: int) -> Amount:
    """Rounded up to the finest amount that the resource has."""
    if resource == CPU:
        return amount
    return amount / WHOLE if amount % WHOLE and has_fractions(resource) else -(-amount // WHOLE)
