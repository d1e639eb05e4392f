"""Microsoft's Philly trace of GPU jobs, as CSV with the columns timestamp, duration, num_gpus and cluster."""

import re
from dataclasses import dataclass
from pathlib import Path

from phalanx.formats.files.dates import unix_times
from phalanx.formats.files.tables import Column, read_columns
from phalanx.formats.files.text import read_text
from phalanx.model.errors import InvalidInput

GPU = "nvidia.com/gpu"
GPUS_PER_NODE = 8

_CONTROL = re.compile(r"[\x00-\x1f\x7f-\x9f]")
_MOST_GPUS = 800_000
_MOST_SECONDS = 2**31 - 1


@dataclass(frozen=True, slots=True)
class PhillyRow:
    """The trace has no pod layout, so a job is the fewest equal pods that fit 8-GPU nodes."""

    name: str
    """job-1, job-2 and so on, in time order."""
    submit_seconds: float
    """After the first job."""
    run_seconds: float
    gpus: int
    team: str

    @property
    def pods(self) -> int:
        return -(-self.gpus // GPUS_PER_NODE)

    @property
    def gpus_per_pod(self) -> int:
        return -(-self.gpus // self.pods)


def read_philly(path: Path, limit: int | None = None) -> list[PhillyRow]:
    return parse_philly(read_text(path), str(path), limit)


def parse_philly(text: str, source: str, limit: int | None = None) -> list[PhillyRow]:
    """The first `limit` jobs by time. Ties keep the order of the file."""
    submitted, ran, asked, teams = read_columns(
        text, source, ("timestamp", "duration", "num_gpus", "cluster")
    )
    if not teams.cells:
        raise InvalidInput(source, "has a header and no jobs")
    times, durations, gpus = unix_times(submitted), ran.numbers(), _counts(asked, least=1)
    for row, duration in enumerate(durations):
        if not 0 <= duration <= _MOST_SECONDS:
            raise ran.error(row, f"is out of range; write seconds, from 0 to {_MOST_SECONDS}")
    _check_teams(teams)
    order = sorted(range(len(times)), key=times.__getitem__)[:limit]
    return [
        PhillyRow(f"job-{number}", times[row] - times[order[0]], durations[row], gpus[row], teams.cells[row])
        for number, row in enumerate(order, start=1)
    ]


def read_team_nodes(path: Path) -> dict[str, int]:
    """How many nodes each team owns, from a CSV file with the columns `vc` and `node num`."""
    teams, nodes = read_columns(read_text(path), str(path), ("vc", "node num"))
    _check_teams(teams)
    owned: dict[str, int] = {}
    for row, (team, count) in enumerate(zip(teams.cells, _counts(nodes, least=0), strict=True)):
        if team in owned:
            raise teams.error(row, "is given twice")
        owned[team] = count
    if not any(owned.values()):
        raise InvalidInput(str(path), "gives no team a node")
    return owned


def _counts(column: Column, least: int) -> list[int]:
    numbers = column.numbers()
    for row, number in enumerate(numbers):
        if not (number.is_integer() and least <= number <= _MOST_GPUS):
            raise column.error(row, f"is not a whole number from {least} to {_MOST_GPUS}")
    return [int(number) for number in numbers]


def _check_teams(column: Column) -> None:
    for row, team in enumerate(column.cells):
        if not team or _CONTROL.search(team):
            raise column.error(row, "is not a team's name; write one line of text")
