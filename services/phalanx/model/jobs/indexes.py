"""Sets of an array's indexes. They are kept as ranges, so a million costs as little as ten."""

import heapq
import re
from collections.abc import Iterable, Iterator
from itertools import islice
from math import gcd

from phalanx.model.errors import InvalidInput

Indexes = tuple[tuple[int, int, int], ...]
"""The first, the last and the step of each range. No index is in two."""

HIGHEST = 2**31 - 2
MOST_RANGES = 2000
_PART = re.compile(r"\s*([0-9]{1,10})(?:\s*-\s*([0-9]{1,10})(?:\s*:\s*([0-9]{1,10}))?)?\s*")
_SCATTERED = f"cuts the tasks into over {MOST_RANGES} ranges; name fewer, or whole ranges"


def parse_indexes(text: str, field: str) -> Indexes:
    """Slurm's form, such as `0,6,16-32` or `0-15:4`."""
    if text.count(",") >= MOST_RANGES:
        raise InvalidInput(field, _SCATTERED, "LimitExceeded")
    wanted = []
    for part in text.split(","):
        if not (match := _PART.fullmatch(part)):
            advice = (
                "give what follows the % as maxRunning"
                if "%" in part
                else "write such as 0-99, 1,3,5 or 0-15:4"
            )
            raise InvalidInput(field, f'"{part[:40]}" is not an index or a range; {advice}')
        first, last, step = int(match[1]), int(match[2] or match[1]), int(match[3] or 1)
        if last < first or last > HIGHEST or not step:
            raise InvalidInput(field, f'"{part}" must go upward, by 1 or more, and to {HIGHEST} at most')
        wanted.append(range(first, last + 1, step))
    found: list[range] = []
    reach = -1
    for each in sorted(wanted, key=lambda each: each.start):
        found += [each] if each.start > reach else _ranges(split(_packed([each]), _packed(found), field)[1])
        reach = max(reach, each[-1])
    return _packed(found, field)


def size_of(indexes: Indexes) -> int:
    return sum(map(len, _ranges(indexes)))


def in_order(indexes: Indexes) -> Iterator[int]:
    return heapq.merge(*_ranges(indexes))


def take(indexes: Indexes, count: int) -> tuple[list[int], Indexes]:
    """The lowest so many, and the rest."""
    taken = list(islice(in_order(indexes), count))
    return taken, split(indexes, ((0, taken[-1], 1),))[1] if taken else indexes


def split(indexes: Indexes, by: Indexes, field: str = "indexes") -> tuple[Indexes, Indexes]:
    """Those that are in `by`, and the others."""
    inside: list[range] = []
    outside = _ranges(indexes)
    for cut in _ranges(by):
        first, last = cut[0], cut[-1]
        if met := [each for each in outside if each.start <= last and each.stop > first]:
            outside = [each for each in outside if each.start > last or each.stop <= first]
            for each in met:
                common, rest = _cut(each, cut, field)
                inside += filter(None, [common])
                outside += filter(None, rest)
            _packed(outside if len(outside) > MOST_RANGES else (), field)
    return _packed(inside, field), _packed(outside, field)


def joined(one: Indexes, other: Indexes) -> Indexes:
    """Of two sets with no index in common."""
    return _packed(_ranges(one + other), "indexes")


def _cut(whole: range, cut: range, field: str) -> tuple[range, list[range]]:
    low, high = (len(range(whole.start, end, whole.step)) for end in (cut[0], cut[-1] + 1))
    part, divisor = whole[low:high], gcd(whole.step, cut.step)
    period, (distance, misses) = cut.step // divisor, divmod(cut.start - part.start, divisor)
    at = distance * pow(whole.step // divisor, -1, period) % period
    if misses or at >= len(part):
        return range(0), [whole]
    common = part[at::period]
    if min(period, len(common)) > MOST_RANGES:
        raise InvalidInput(field, _SCATTERED, "LimitExceeded")
    if period <= len(common):
        between = [part[other::period] for other in range(period) if other != at]
    else:
        between = [part[:at], *(part[hit + 1 : hit + period] for hit in range(at, len(part), period))]
    return common, [whole[:low], *between, whole[high:]]


def _ranges(indexes: Indexes) -> list[range]:
    return [range(first, last + 1, step) for first, last, step in indexes]


def _packed(ranges: Iterable[range], field: str = "indexes") -> Indexes:
    packed: list[tuple[int, int, int]] = []
    for first, last, step in sorted(
        (each[0], each[-1], each.step if len(each) > 1 else 1) for each in ranges
    ):
        if packed and packed[-1][1:] == (first - step, step):
            first = packed.pop()[0]
        packed.append((first, last, step))
    if len(packed) > MOST_RANGES:
        raise InvalidInput(field, _SCATTERED, "LimitExceeded")
    return tuple(packed)


def text_of(indexes: Indexes) -> str:
    return ",".join(
        f"{each[0]}" + f"-{each[-1]}" * (len(each) > 1) + f":{each.step}" * (len(each) > 1 and each.step > 1)
        for each in _ranges(indexes)
    )
