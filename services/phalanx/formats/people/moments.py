"""Durations and moments as people type them."""

import re
from datetime import datetime, time, timedelta

from phalanx.formats.files.text import quoted
from phalanx.model.errors import InvalidInput

_WITH_UNITS = re.compile(r"(?:([0-9]{1,6})d)?(?:([0-9]{1,7})h)?(?:([0-9]{1,9})m)?(?:([0-9]{1,10})s)?")
_WITH_COLONS = re.compile(r"(?:([0-9]{1,6})-)?([0-9]{1,7}):([0-5]?[0-9]):([0-5]?[0-9])")
_WITH_DAYS = re.compile(r"([0-9]{1,6})-([0-9]{1,2})(?::([0-5]?[0-9]))?()")
_WORDS = re.compile(r"([0-9]+) ?([dhms])(?:ays?|ours?|inutes?|econds?)\b")


def parse_duration(text: str, field: str) -> int:
    """In seconds. `30` and `4:00` are refused, because Slurm reads them as minutes and others do not."""
    match = next(
        filter(None, (form.fullmatch(text) for form in (_WITH_UNITS, _WITH_COLONS, _WITH_DAYS))), None
    )
    if not text or not match:
        raise InvalidInput(
            field, f"{quoted(text)} is not a duration; write one such as 90s, 45m, 1h30m, 2d or 04:00:00"
        )
    return sum(
        int(count or 0) * size for count, size in zip(match.groups(), (86400, 3600, 60, 1), strict=True)
    )


def parse_moment(text: str, field: str, now: datetime, after: datetime | None = None) -> datetime:
    """A time with no zone is in the user's. A time of day is the next such, from `after` or else `now`."""
    word = text.strip().lower()
    try:
        if word.startswith(("+", "now")):
            later = _WORDS.sub(r"\1\2", word.removeprefix("now").removeprefix("+")) or "0s"
            return now.replace(microsecond=0) + timedelta(
                seconds=parse_duration(later + "s" * later.isdecimal(), field)
            )
        if re.fullmatch(r"[0-9]{1,2}:[0-9:]{2,5}|midnight|tomorrow", word):
            of_day = time.fromisoformat("0" * (word[1] == ":") + word if ":" in word else "00:00")
            since = now if word == "tomorrow" else after or now
            today = datetime.combine(since.date(), of_day)
            return (today if today.astimezone() > since else today + timedelta(1)).astimezone()
        return datetime.fromisoformat(word.upper()).astimezone()
    except (ValueError, OverflowError):
        advice = "write such as 2030-01-31T08:00, 2030-01-31T08:00Z, 18:00 or now+2h"
        raise InvalidInput(field, f"{quoted(text)} is not a time; {advice}") from None
