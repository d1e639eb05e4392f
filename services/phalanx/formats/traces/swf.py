"""Logs in the Standard Workload Format of the Parallel Workloads Archive."""

import io
import math
import re
from dataclasses import dataclass

from phalanx.formats.files.text import at_line, quoted
from phalanx.model.errors import InvalidInput

_FIELDS = 18
_MOST_PROCESSORS = 1_000_000
_MOST = 2**40
_MAX_PROCS = re.compile(r'[;#"\s]+MaxProcs\s*:\s*([^\s;"]*)', re.IGNORECASE)
_DECIMAL = re.compile(r"[-+]?\d+(?:\.\d*|,(?:\d{1,2}|\d{4,}))?(?:[eE][-+]?\d{1,2})?")
_USED = {1: "job number", 2: "submit time", 4: "run time", 5: "processors", 8: "processors", 9: "time limit"}


@dataclass(frozen=True, slots=True)
class SwfRow:
    name: str
    submit_seconds: float
    run_seconds: float
    """At most the time limit."""
    time_limit_seconds: float
    pods: int
    user: str
    """Empty when the log does not know."""


@dataclass(frozen=True, slots=True)
class SwfLog:
    processors: int
    rows: list[SwfRow]
    """By time. Ties keep the order of the file."""
    skipped: int
    """Rows with no processors, no run time, or more processors than the machine."""


def parse_swf(text: str, source: str, limit: int | None = None) -> SwfLog:
    processors: int | None = None
    rows: dict[str, SwfRow] = {}
    for number, written in enumerate(io.StringIO(text, newline=None), start=1):
        line = written.strip()
        try:
            if header := _MAX_PROCS.match(line):
                processors = _processors(header[1], processors)
            elif (fields := _fields(line)) and (rows or not _is_heading(fields)):
                row = _row(fields)
                if rows.setdefault(row.name, row) is not row:
                    raise InvalidInput("", f"job {fields[0]} is given twice")
        except InvalidInput as error:
            raise InvalidInput(at_line(source, number), str(error)) from None
    if processors is None:
        raise InvalidInput(source, 'does not give the size of the machine; add a line "; MaxProcs: 128"')
    kept = [row for row in rows.values() if 0 < row.pods <= processors and row.run_seconds > 0]
    if not kept:
        raise InvalidInput(source, "has no job with a run time that fits the machine")
    kept.sort(key=lambda row: row.submit_seconds)
    return SwfLog(processors, kept[:limit], len(rows) - len(kept))


def _processors(text: str, earlier: int | None) -> int:
    match = re.fullmatch(r"(\d{1,7}),*", text)
    if not (match and 0 < int(match[1]) <= _MOST_PROCESSORS):
        raise InvalidInput("MaxProcs", f"{quoted(text)} is not a whole number from 1 to {_MOST_PROCESSORS}")
    if earlier not in (None, int(match[1])):
        raise InvalidInput("MaxProcs", "is given twice; remove one")
    return int(match[1])


def _fields(line: str) -> list[str]:
    """Fields are parted by blanks, or as a spreadsheet would. A semicolon also starts a comment."""
    if line.lstrip('"').startswith((";", "#")):
        return []
    line = line.partition("#")[0]
    fields = line.partition(";")[0].split()
    if len(fields) < _FIELDS or fields[0].endswith((",", "|")) or fields[1] in ",|":
        for separator in ";|,":
            if line.count(separator) >= _FIELDS - 1:
                fields = [field.strip(' \t"') for field in line.split(separator)]
                break
    while fields and not fields[-1]:
        fields.pop()
    return fields


def _is_heading(fields: list[str]) -> bool:
    return 2 * sum(bool(_DECIMAL.fullmatch(field)) for field in fields) < len(fields)


def _row(fields: list[str]) -> SwfRow:
    if len(fields) != _FIELDS:
        raise InvalidInput("", f"has {len(fields)} fields; a job has {_FIELDS}")
    job, submitted, ran, given, asked, limit = (_number(fields[place - 1], place) for place in _USED)
    pods = asked if asked > 0 else given
    if submitted < 0:
        raise InvalidInput("field 2 (submit time)", "is negative; write the seconds since the log began")
    if job != int(job) or pods != int(pods):
        raise InvalidInput("", "has a fraction for its job number or its processors; write whole numbers")
    limit = limit if limit > 0 else ran
    user = "" if fields[11].startswith("-") else fields[11]
    return SwfRow(f"job-{int(job)}", submitted, min(ran, limit), limit, int(pods), user)


def _number(text: str, place: int) -> float:
    number = float(text.replace(",", ".")) if _DECIMAL.fullmatch(text) else math.inf
    if abs(number) > _MOST:
        cause = f"{quoted(text)} is not a number in range; write digits with no thousands separator"
        raise InvalidInput(f"field {place} ({_USED[place]})", cause)
    return number
