"""CSV files as spreadsheets save them: any common separator, titles above the header, local numbers."""

import csv
import io
import math
import re
import unicodedata
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from itertools import chain

from phalanx.formats.files.text import at_line, quoted
from phalanx.model.errors import InvalidInput

_SEPARATORS = ",;\t|"
_LINES_ABOVE_HEADER = 100
_EXPONENT = r"(?:[eE][-+]?[0-9]{1,3})?"
_NUMBER = {
    point: re.compile(
        rf"[-+]?(?:[0-9]+|[1-9][0-9]{{0,2}}(?:[{group} '\u2019][0-9]{{3}})+)(?:[{point}][0-9]*)?{_EXPONENT}"
    )
    for point, group in (".,", ",.")
}
_PLAIN = {point: str.maketrans(point, ".", f"{group} '\u2019") for point, group in (".,", ",.")}


@dataclass(frozen=True, slots=True)
class Column:
    source: str
    name: str
    separator: str
    lines: Sequence[int]
    cells: Sequence[str]

    def error(self, row: int, cause: str) -> InvalidInput:
        field = f"{at_line(self.source, self.lines[row])}, {self.name}"
        return InvalidInput(field, f"{quoted(self.cells[row])} {cause}")

    def numbers(self) -> list[float]:
        """The whole column shares one decimal mark, so one clear cell settles what 1,234 means."""
        cells = [cell if cell.isascii() else _ascii_digits(cell) for cell in self.cells]
        readings: list[list[float]] = []
        failures = []
        for point, pattern in _NUMBER.items():
            wrong = next((row for row, cell in enumerate(cells) if not pattern.fullmatch(cell)), None)
            if wrong is None:
                readings.append([float(cell.translate(_PLAIN[point])) for cell in cells])
            else:
                failures.append(wrong)
        if not readings:
            raise self.error(max(failures), "is not a number, or not written like those above it")
        for row, (first, last) in enumerate(zip(readings[0], readings[-1], strict=True)):
            if not math.isfinite(first):
                raise self.error(row, "is too large")
            if first != last and (self.separator != "," or "," in cells[row]):
                raise self.error(row, f"may be {first:g} or {last:g}; write it with no thousands separator")
        return readings[0]


def read_columns(text: str, source: str, names: Sequence[str], optional: Sequence[str] = ()) -> list[Column]:
    """The named columns that it has, in whatever order and letter case. Others are passed over."""
    stream = io.StringIO(text, newline=None)
    header_line, separator, header = _find_header(stream, source, names)
    names = [*names, *(name for name in optional if _folded(name) in header)]
    places = [header.index(_folded(name)) for name in names]
    lines: list[int] = []
    rows: list[list[str]] = []
    for line, cells in _records(stream, source, separator, header_line):
        if len(cells) < len(header) or any(map(str.strip, cells[len(header) :])):
            cause = f"has {len(cells)} fields where the header has {len(header)}"
            raise InvalidInput(at_line(source, line), cause)
        lines.append(line)
        rows.append([cells[place].strip() for place in places])
    return [Column(source, name, separator, lines, [row[i] for row in rows]) for i, name in enumerate(names)]


def _records(stream: io.StringIO, source: str, separator: str, line: int) -> Iterator[tuple[int, list[str]]]:
    """Each record that is no comment and not empty, with its first line. `line` is the last one read."""
    for text in stream:
        line += 1
        if text.lstrip().startswith("#"):
            continue
        reader = csv.reader(chain([text], stream), delimiter=separator, skipinitialspace=True, strict=True)
        try:
            cells = next(reader)
        except csv.Error as error:
            raise InvalidInput(at_line(source, line), f"is not CSV: {error}; check its quotes") from None
        if "".join(cells).strip():
            yield line, cells
        line += reader.line_num - 1


def _find_header(stream: io.StringIO, source: str, names: Sequence[str]) -> tuple[int, str, list[str]]:
    missing = list(names)
    for line in range(1, _LINES_ABOVE_HEADER + 1):
        text = stream.readline()[: csv.field_size_limit()]
        for separator in _SEPARATORS:
            cells = next(csv.reader([text], delimiter=separator, skipinitialspace=True), [])
            header = [_folded(cell) for cell in cells]
            while header and not header[-1]:
                header.pop()
            absent = [name for name in names if _folded(name) not in header]
            if not absent:
                if twice := [name for name in names if header.count(_folded(name)) > 1]:
                    raise InvalidInput(at_line(source, line), f"has the column {twice[0]} twice; remove one")
                return line, separator, header
            missing = min(missing, absent, key=len)
    cause = f"has no column {', '.join(missing)}; it needs a header such as {','.join(names)}"
    raise InvalidInput(source, cause)


def _folded(name: str) -> str:
    return re.sub(r"[\W_]", "", name).casefold()


def _ascii_digits(cell: str) -> str:
    return "".join(str(unicodedata.decimal(char, char)) for char in unicodedata.normalize("NFKC", cell))
