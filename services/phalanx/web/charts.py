"""The geometry of stacked charts, which the templates draw as SVG."""

import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass

from phalanx.formats.people.display import amount
from phalanx.model.pods.quantities import is_bytes

WIDTH, HEIGHT = 560, 150
"""The bands are stretched to the page's width. The labels are not, so that they keep their size."""
COLOURS = 7
"""The style sheet has this many. Smaller queues share one more."""


@dataclass(frozen=True, slots=True)
class Band:
    name: str
    colour: int
    path: str


@dataclass(frozen=True, slots=True)
class Chart:
    bands: list[Band]
    levels: list[tuple[float, str]]
    """The y of each grid line, with its label."""
    ticks: list[tuple[float, str]]
    """The place of each label below the chart, in percent of its width."""
    ceiling: float | None
    """The y of the cluster's capacity."""


def stacked(
    series: Mapping[str, Sequence[float]],
    colours: Mapping[str, int],
    resource: str,
    ticks: Sequence[tuple[float, str]],
    *,
    capacity: float = 0,
    gap: float = 0,
) -> Chart:
    """Each series has a value for every step. Ticks and `gap` are in fractions, of the span and of a step."""
    layers: dict[int, tuple[str, list[float]]] = {}
    for name, values in series.items():
        colour = colours.get(name, COLOURS)
        _, sums = layers.setdefault(
            colour, (name if name in colours else "other queues", [0.0] * len(values))
        )
        sums[:] = [total + value for total, value in zip(sums, values, strict=True)]
    peak = max(map(sum, zip(*series.values(), strict=True)), default=0)
    unit = _round_unit(max(peak, capacity) / 4, resource)
    count = max(1, math.ceil(max(peak, capacity) / unit - 1e-9))

    def y(value: float) -> float:
        return round(HEIGHT * (1 - value / (unit * count)), 1)

    bands, floor = [], list[float]()
    for colour, (name, values) in sorted(layers.items()):
        floor = floor or [0.0] * len(values)
        top = [low + value for low, value in zip(floor, values, strict=True)]
        bands.append(Band(name, colour, _columns(list(map(y, floor)), list(map(y, top)), gap)))
        floor = top
    return Chart(
        bands,
        [(y(unit * level), amount(resource, unit * level)) for level in range(count + 1)],
        [(round(100 * place, 1), label) for place, label in ticks],
        y(capacity) if capacity else None,
    )


def _columns(bottoms: Sequence[float], tops: Sequence[float], gap: float) -> str:
    step = WIDTH / len(tops)
    return "".join(
        f"M{(index + gap / 2) * step:.1f} {bottom}V{top}H{(index + 1 - gap / 2) * step:.1f}V{bottom}z"
        for index, (bottom, top) in enumerate(zip(bottoms, tops, strict=True))
        if top < bottom
    )


def _round_unit(least: float, resource: str) -> float:
    if least <= 0:
        return 1
    if is_bytes(resource) or (least > 1 and math.log2(least).is_integer()):
        return float(2 ** math.ceil(math.log2(least)))
    power = 10.0 ** max(-3, math.floor(math.log10(least)))
    return next(factor * power for factor in (1, 2, 5, 10) if factor * power >= least)
