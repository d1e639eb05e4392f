"""A picture of each queue's use and backlog over time. It needs the `plot` extra."""

from collections.abc import Mapping
from pathlib import Path

import matplotlib
import numpy as np
from matplotlib.figure import Figure
from matplotlib.patches import Patch
from numpy.typing import NDArray

from phalanx.formats.people.display import time_unit
from phalanx.model.pods.quantities import is_bytes
from phalanx.model.pods.resources import in_units
from phalanx.simulator.history import History, Steps
from phalanx.simulator.outcome import Outcome

_SLICES = 800
_COLORS = [matplotlib.colormaps["tab20"](i) for i in (*range(0, 20, 2), *range(1, 20, 2))]


def draw(path: Path, title: str, resource: str, history: History, outcome: Outcome) -> None:
    # The margin shows the state that the run ends in, such as a job that never starts.
    span = max(outcome.ended_at - history.began_at, 1) * 1.02
    edges = history.began_at + np.linspace(0, span, _SLICES + 1)
    used = {queue: slice_means(steps, edges) for queue, steps in history.use(resource).items()}
    waiting = {queue: slice_means(steps, edges) for queue, steps in history.backlog(outcome).items()}
    bands = _bands(sorted(waiting, key=lambda queue: (-used[queue].sum() if queue in used else 0, queue)))
    unit, unit_seconds = time_unit(edges[-1] / 2)
    scale, label = (
        (2.0**-30, f"GiB of {resource}") if is_bytes(resource) else (in_units(resource, 1), resource)
    )

    figure = Figure(figsize=(12, 6.5), layout="constrained")
    top, bottom = figure.subplots(2, sharex=True)
    for axes, levels, factor in ((top, used, scale), (bottom, waiting, 1)):
        floor = np.zeros(_SLICES)
        for queues, color in zip(bands.values(), _COLORS, strict=False):
            ceiling = floor + factor * sum(levels[queue] for queue in queues if queue in levels)
            axes.stairs(ceiling, edges / unit_seconds, baseline=floor, fill=True, color=color, linewidth=0)
            floor = ceiling
        axes.spines[["top", "right"]].set_visible(False)
    capacity = history.capacity[resource] * scale
    whole = top.axhline(capacity, color="black", linestyle="--", linewidth=1, label="whole cluster")
    top.set(ylabel=f"{label} in use", ylim=(0, 1.05 * capacity or 1))
    top.set_title(title, loc="left", parse_math=False)
    bottom.set(ylabel="jobs waiting", xlabel=f"time ({unit})", xlim=edges[[0, -1]] / unit_seconds)
    bottom.set_ylim(0, max(1.05, bottom.get_ylim()[1]))
    bottom.locator_params(axis="y", integer=True)
    keys = [Patch(color=color) for color in _COLORS[: len(bands)]]
    legend = figure.legend(
        [whole, *keys], ["whole cluster", *bands], loc="outside right upper", frameon=False
    )
    for text in legend.get_texts():
        text.set_parse_math(False)
    figure.savefig(path, dpi=120)


def slice_means(steps: Steps, edges: NDArray[np.float64]) -> NDArray[np.float64]:
    """The level's exact mean between each two edges, so a burst shorter than a slice still counts."""
    times, changes = np.array(sorted([(edges[0], 0), *steps, (edges[-1], 0)]), dtype=np.float64).T
    area = np.concatenate(([0], np.cumsum(np.cumsum(changes)[:-1] * np.diff(times))))
    means: NDArray[np.float64] = np.diff(np.interp(edges, times, area)) / np.diff(edges)
    return means


def _bands(queues: list[str]) -> Mapping[str, list[str]]:
    """The smallest queues share a band when colors run out."""
    if len(queues) <= len(_COLORS):
        return {queue: [queue] for queue in queues}
    own, rest = queues[: len(_COLORS) - 1], queues[len(_COLORS) - 1 :]
    return {queue: [queue] for queue in own} | {f"{len(rest)} others": rest}
