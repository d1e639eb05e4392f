"""Slurm's spellings of times, sizes and lists of hosts."""

import re
from itertools import product

from phalanx.formats.files.text import quoted
from phalanx.model.errors import InvalidInput

_TIME = re.compile(r"(?:([0-9]{1,6})-)?([0-9]{1,9})(?::([0-9]{1,9}))?(?::([0-9]{1,9}))?")
_SIZE = re.compile(r"([0-9]{1,15}(?:\.[0-9]{1,6})?)(?:([KMGTP])i?B?)?", re.IGNORECASE)
_SPAN = re.compile(r"([0-9]{1,9})(?:-([0-9]{1,9}))?")
_MOST_HOSTS = 200_000


def seconds_of(text: str, field: str = "") -> int | None:
    """A bare number is minutes. None for no limit."""
    if text.upper() in ("UNLIMITED", "INFINITE", "PARTITION_LIMIT", "INVALID", "-1"):
        return None
    if not (match := _TIME.fullmatch(text)):
        raise InvalidInput(field, f"{quoted(text)} is not a time; write such as 30, 04:00:00 or 2-00:00:00")
    days, *given = match.groups()
    parts = [int(each) for each in given if each is not None]
    units = (3600, 60, 1) if days is not None or len(parts) == 3 else (60, 1)
    return 86400 * int(days or 0) + sum(count * unit for count, unit in zip(parts, units, strict=False))


def bytes_of(text: str, field: str = "") -> int:
    """A bare number is mebibytes, and every suffix is binary."""
    if not (match := _SIZE.fullmatch(text)):
        raise InvalidInput(field, f"{quoted(text)} is not a size; write such as 4000M or 64G")
    return int(float(match[1]) * 1024 ** (1 + "KMGTP".index((match[2] or "M").upper())))


def hosts_of(text: str, field: str = "") -> list[str]:
    """Such as `gpu[01-03,07],login`."""
    hosts: list[str] = []
    for pattern in re.findall(r"(?:[^,\[\s]|\[[^\[\]]*\])+", text):
        parts = re.split(r"\[([^\]]*)\]", pattern)
        for pieces in product(
            *(_numbers(part, field) if at % 2 else [part] for at, part in enumerate(parts))
        ):
            hosts.append("".join(pieces))
            if len(hosts) > _MOST_HOSTS:
                raise InvalidInput(field, f"names over {_MOST_HOSTS} hosts")
    return hosts


def _numbers(spans: str, field: str) -> list[str]:
    numbers: list[str] = []
    for span in spans.split(","):
        match = _SPAN.fullmatch(span)
        if not match or not 0 <= int(match[2] or match[1]) - int(match[1]) < _MOST_HOSTS - len(numbers):
            raise InvalidInput(field, f"{quoted(span)} is not a range of hosts; write such as gpu[01-04]")
        numbers += [
            str(each).zfill(len(match[1])) for each in range(int(match[1]), int(match[2] or match[1]) + 1)
        ]
    return numbers
