"""Counts and lists, for people."""

from collections.abc import Iterable


def pods_text(count: int) -> str:
    return f"{count} pod{'' if count == 1 else 's'}"


def nodes_text(count: int) -> str:
    return f"{count} node{'' if count == 1 else 's'}"


def listed(items: Iterable[str]) -> str:
    return ", ".join(items)
