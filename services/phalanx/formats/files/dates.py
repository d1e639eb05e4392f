"""A column of dates with times, in any spelling that is not ambiguous."""

import re
import unicodedata
from datetime import UTC, datetime, timedelta, timezone

from dateutil import parser

from phalanx.formats.files.tables import Column

_ADVICE = "write it as 2017-10-09 07:01:55"
_YEAR_LAST = re.compile(r"(?<![\d:./-])(\d\d?)([./-]) ?(\d\d?)\2 ?\d{4}(?!\d)")
_UNIX_TIME = re.compile(r"([0-9]{9,10}(?:\.[0-9]+)?)|([0-9]{13})")
_DATE_WORDS = str.maketrans({"年": "-", "月": "-", "日": " "})
_FILLERS = datetime.fromisoformat("2000-01-01"), datetime.fromisoformat("2004-03-02")


def unix_times(column: Column) -> list[float]:
    """Times with no zone count as UTC. The whole column shares one order of day and month."""
    day_first = _is_day_first(column)
    moments = []
    for row, cell in enumerate(column.cells):
        try:
            moments.append(_moment(cell, day_first))
        except (ValueError, ArithmeticError):
            cause = "is not a date with a four-digit year and a known zone"
            raise column.error(row, f"{cause}; {_ADVICE}") from None
        if (moments[row].tzinfo is None) != (moments[0].tzinfo is None):
            raise column.error(row, "and the first row do not both have a time zone; give all one, or none")
    return [(moment if moment.tzinfo else moment.replace(tzinfo=UTC)).timestamp() for moment in moments]


def _is_day_first(column: Column) -> bool:
    matches = ((row, _YEAR_LAST.search(cell)) for row, cell in enumerate(column.cells))
    dates = [(row, int(match[1]), match[2], int(match[3])) for row, match in matches if match]
    day_first = next((row for row, first, _, _ in dates if first > 12), None)
    month_first = next((row for row, _, _, second in dates if second > 12), None)
    if day_first is not None and month_first is not None:
        raise column.error(max(day_first, month_first), f"has day and month in another order; {_ADVICE}")
    if day_first is None and month_first is None:
        for row, first, mark, second in dates:
            if first != second and mark != ".":
                raise column.error(row, f"is ambiguous: the day or the month may come first; {_ADVICE}")
    return month_first is None


def _moment(cell: str, day_first: bool) -> datetime:
    if unix := _UNIX_TIME.fullmatch(cell):
        return datetime.fromtimestamp(float(unix[1]) if unix[1] else int(unix[2]) / 1000, UTC)
    if cell[4:5] == "-":
        try:
            return datetime.fromisoformat(cell)
        except ValueError:
            pass
    text = unicodedata.normalize("NFKC", cell[:100]).translate(_DATE_WORDS)
    # dateutil follows POSIX, where GMT+2 is two hours behind. People mean two hours ahead.
    text = re.sub(r"(?:GMT|UTC)(?=[-+])", "", text)
    day_first = day_first and bool(_YEAR_LAST.search(text))
    # dateutil fills in what is missing and guesses centuries. Two fillers expose the first, and the text
    # must have the year in full.
    one, other = (
        parser.parse(text, default=filler, dayfirst=day_first, tzinfos=_zone) for filler in _FILLERS
    )
    if one != other or f"{one.year:04}" not in "".join(str(unicodedata.decimal(c, c)) for c in text):
        raise ValueError(cell)
    return one


def _zone(name: str | None, offset: int | None) -> timezone | None:
    """A name such as CST stands for several zones."""
    if offset is not None:
        return timezone(timedelta(seconds=offset))
    if name:
        raise ValueError(name)
    return None
