"""Amounts and times as people read them, alike on the command line and in the dashboard."""

from collections.abc import Iterable, Mapping
from datetime import UTC, datetime
from decimal import Decimal

from phalanx.model.pods.quantities import is_bytes
from phalanx.model.pods.resources import CPU, PODS

Number = float | Decimal

_SPANS = (("d", 86400), ("h", 3600), ("min", 60), ("s", 1))


def number(value: Number) -> str:
    """With up to three decimals below 1, and fewer above."""
    decimals = 3 if -1 < value < 1 else 2 if -100 < value < 100 else 0
    text = f"{value:,.{decimals}f}"
    return text.rstrip("0").rstrip(".") if decimals else text


def count_of(count: int, noun: str) -> str:
    return f"{count} {noun}{'s' * (count != 1)}"


def amount(resource: str, value: Number) -> str:
    """Bytes get a binary suffix, unless a decimal one is exact and the binary one is not."""
    if not is_bytes(resource) or value < 1000:
        return number(value)
    for base, suffixes in ((1024, ("Ki", "Mi", "Gi", "Ti", "Pi")), (1000, "kMGTP")):
        for power, suffix in enumerate(suffixes, start=1):
            if value % base**power == 0 and value < base ** (power + 1):
                return f"{int(value) // base**power}{suffix}"
    power = min(5, max(1, (int(value).bit_length() - 1) // 10))
    return f"{number(float(value) / 1024**power)}{'KMGTP'[power - 1]}i"


def in_order(resources: Iterable[str]) -> list[str]:
    """Devices first, being the scarcest, then cpu, memory and the rest."""
    common = {CPU: 1, "memory": 2, PODS: 4}
    return sorted(set(resources), key=lambda name: (common.get(name, 0 if "/" in name else 3), name))


def requests(by_resource: Mapping[str, Number]) -> str:
    return ", ".join(f"{amount(name, by_resource[name])} {name}" for name in in_order(by_resource))


def duration(seconds: float) -> str:
    """The two largest units, as kubectl gives an age."""
    left, parts = max(0, round(seconds)), list[str]()
    for unit, size in _SPANS:
        count, left = divmod(left, size)
        if count or parts:
            parts.append(f"{count}{unit[0]}" if count else "")
    return "".join(parts[:2]) or "0s"


def decimal_duration(seconds: float) -> str:
    """In one unit, for statistics, where a mean of 0.4 s must not read as none."""
    unit, size = time_unit(seconds)
    return f"{seconds / size:,.{0 if seconds >= 100 * size else 1}f}".removesuffix(".0") + f" {unit}"


def time_unit(seconds: float) -> tuple[str, int]:
    """The largest unit of which there are at least two, with its seconds."""
    return next(((unit, size) for unit, size in _SPANS if seconds >= 2 * size), _SPANS[-1])


def timestamp(at: datetime) -> str:
    return f"{at.astimezone(UTC):%Y-%m-%d %H:%M:%S} UTC"


def relative(at: datetime, now: datetime) -> str:
    seconds = (at - now).total_seconds()
    return f"in {duration(seconds)}" if seconds >= 1 else f"{duration(-seconds)} ago"


def moment(at: datetime | None, now: datetime) -> str:
    return f"{timestamp(at)} ({relative(at, now)})" if at else ""
