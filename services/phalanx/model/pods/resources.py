"""Amounts of resources, as whole numbers: millicores for cpu, bytes or devices for the rest."""

from collections.abc import Mapping

CPU = "cpu"
PODS = "pods"

Amounts = tuple[tuple[str, int], ...]
"""Resource names with their amounts, sorted by name and free of zeros, so equal requests hash alike."""


def amounts(by_name: Mapping[str, int]) -> Amounts:
    return tuple(sorted((name, amount) for name, amount in by_name.items() if amount))


def in_units(resource: str, amount: float) -> float:
    """The amount as the views show it: cores, bytes or devices."""
    return amount / 1000 if resource == CPU else amount


MAX_AMOUNT = 2**50
"""The most of a resource that one node is taken to have, so that sums over nodes stay within 64 bits."""


def is_device(resource: str) -> bool:
    return "/" in resource
