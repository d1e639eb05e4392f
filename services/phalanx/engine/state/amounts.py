"""The engine counts in whole numbers, and so GPUs in thousandths. Amounts are converted here as they pass."""

from collections.abc import Iterable

from phalanx.model.pods.quantities import format_quantity
from phalanx.model.pods.resources import WHOLE, Amount, from_thousandths, has_fractions, is_device, of_type

Counts = tuple[tuple[str, int], ...]
"""Like `Amounts`, in the engine's units."""


def counted(amounts: Iterable[tuple[str, Amount]]) -> Counts:
    return tuple(
        [(name, round(amount * WHOLE) if has_fractions(name) else int(amount)) for name, amount in amounts]
    )


def amount_of(resource: str, count: int) -> Amount:
    return from_thousandths(resource, count) if has_fractions(resource) else count


def amount_text(resource: str, count: int) -> str:
    return format_quantity(resource, amount_of(resource, count))


def summed(counts: Iterable[tuple[str, int]]) -> Counts:
    total: dict[str, int] = {}
    for name, count in counts:
        total[name] = total.get(name, 0) + count
    return tuple(sorted([each for each in total.items() if each[1]]))


def with_type(counts: Counts, device_type: str | None) -> Counts:
    """A device counts twice: as itself, and as one of its type."""
    if not device_type:
        return counts
    return summed(
        [*counts, *((of_type(name, device_type), count) for name, count in counts if is_device(name))]
    )
