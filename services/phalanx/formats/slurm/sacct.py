"""An accounting export of Slurm, as `sacct` prints it: with `|` between the columns, or at fixed widths."""

import re
from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import TypeVar

from phalanx.formats.files.dates import unix_times
from phalanx.formats.files.tables import Column, read_columns
from phalanx.formats.slurm.values import bytes_of, hosts_of, seconds_of
from phalanx.model.errors import InvalidInput
from phalanx.model.pods.resources import CPU, GPU

T = TypeVar("T")

COMMAND = "sacct -aXP -S 2030-01-01 -o JobID,User,Account,Submit,Start,End,Timelimit,AllocTRES,NodeList"
_OPTIONAL = (
    "Start",
    "End",
    "Elapsed",
    "Timelimit",
    "AllocTRES",
    "AllocCPUS",
    "NNodes",
    "NodeList",
    "User",
    "Account",
    "Partition",
)
_RULER = re.compile(r"^[ \t]*-+(?: +-+)+[ \t]*$")
_NEVER = ("", "Unknown", "None")


@dataclass(frozen=True, slots=True)
class SacctRow:
    name: str
    user: str
    team: str
    submit_seconds: float
    start_seconds: float
    """Both count from the first submit."""
    run_seconds: float
    limit_seconds: int | None
    nodes: int
    requests: dict[str, int]
    """Of each of its nodes."""
    hosts: list[str]


def is_sacct(text: str) -> bool:
    return bool(re.search(r'^(?:[^#:\n]*[\s|,;"])?JobID\b', text[:100_000], re.MULTILINE | re.IGNORECASE))


def parse_sacct(text: str, source: str, limit: int | None = None) -> tuple[list[SacctRow], int]:
    """The first `limit` jobs by time, and how many had not started or not ended. Steps are no jobs."""
    try:
        columns = {
            each.name: each for each in read_columns(_with_bars(text), source, ("JobID", "Submit"), _OPTIONAL)
        }
    except InvalidInput as error:
        raise InvalidInput(error.field, f"{error.cause}. This makes one: {COMMAND}") from None
    if (
        not ({"Start", "End"} <= columns.keys() or "Elapsed" in columns)
        or not {"AllocTRES", "AllocCPUS"} & columns.keys()
    ):
        raise InvalidInput(source, f"needs the columns Start, End and AllocTRES. This makes one: {COMMAND}")
    jobs = [row for row, name in enumerate(columns["JobID"].cells) if "." not in name]
    ran = [
        row
        for row in jobs
        if all(
            columns[key].cells[row] not in _NEVER for key in columns.keys() & {"Start", "End", "AllocTRES"}
        )
    ]
    if not ran:
        raise InvalidInput(source, "has no job that has started and ended")
    kept = {
        name: replace(each, lines=[each.lines[row] for row in ran], cells=[each.cells[row] for row in ran])
        for name, each in columns.items()
    }
    return sorted(_rows(kept), key=lambda row: row.submit_seconds)[:limit], len(jobs) - len(ran)


def _rows(columns: dict[str, Column]) -> list[SacctRow]:
    def read(name: str, row: int, parse: Callable[[str], T]) -> T | None:
        if name not in columns or (cell := columns[name].cells[row]) in (*_NEVER, "None assigned"):
            return None
        if cell.endswith("+") and parse is not str:
            raise columns[name].error(row, f"is cut short; add -P to sacct, or ask for {name}%200")
        try:
            return parse(cell)
        except InvalidInput as error:
            raise columns[name].error(row, error.cause.rpartition('" ')[2]) from None

    submits = unix_times(columns["Submit"])
    starts, ends = (unix_times(columns[name]) if name in columns else submits for name in ("Start", "End"))
    first, rows = min(submits), []
    for row, name in enumerate(columns["JobID"].cells):
        taken = read("AllocTRES", row, _resources) or {CPU: 1000 * (read("AllocCPUS", row, _count) or 1)}
        hosts = read("NodeList", row, hosts_of) or []
        nodes = taken.pop("node", 0) or read("NNodes", row, _count) or len(hosts) or 1
        seconds = read("Elapsed", row, seconds_of)
        team = read("Account", row, str) or read("Partition", row, str) or ""
        times = (
            submits[row] - first,
            starts[row] - first,
            max(0, ends[row] - starts[row]) if seconds is None else seconds,
        )
        each = {resource: -(-amount // nodes) for resource, amount in taken.items()}
        rows.append(
            SacctRow(
                name,
                read("User", row, str) or "",
                team,
                *times,
                read("Timelimit", row, seconds_of) or None,
                nodes,
                each,
                hosts,
            )
        )
    return rows


def _resources(text: str) -> dict[str, int]:
    given = {name.strip(): value for name, _, value in (pair.partition("=") for pair in text.split(","))}
    if not given.keys() & {"cpu", "node"}:
        raise InvalidInput("", "is not a list such as cpu=4,mem=64G,node=1")
    typed = sum(_count(value) for name, value in given.items() if name.startswith("gres/gpu:"))
    found = {CPU: 1000 * _count(given.get("cpu", "0")), "memory": bytes_of(given.get("mem", "0"))}
    return found | {GPU: _count(given.get("gres/gpu", "0")) or typed, "node": _count(given.get("node", "0"))}


def _count(text: str) -> int:
    if not (match := re.fullmatch(r"([0-9]{1,7}(?:\.[0-9]{1,3})?)(K?)", text)):
        raise InvalidInput("", "has a count that is not a number")
    return round(float(match[1]) * (1024 if match[2] else 1))


def _with_bars(text: str) -> str:
    """Fixed widths are those of the dashes below the header. The lines keep their numbers."""
    lines = re.split(r"\r\n?|\n", text)
    if (at := next((at for at, line in enumerate(lines[:100]) if _RULER.match(line)), None)) is None:
        return text
    spans = [match.span() for match in re.finditer("-+", lines[at])]
    lines[at] = ""
    return "\n".join(
        "|".join(line[start:end].replace("|", " ").strip() for start, end in spans) for line in lines
    )
