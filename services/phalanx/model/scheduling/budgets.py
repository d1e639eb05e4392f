"""What a queue may spend in each calendar period."""

from collections.abc import Mapping
from dataclasses import dataclass
from datetime import UTC, datetime, timedelta
from enum import StrEnum

from phalanx.model.pods.resources import Amount

_DAY = 86_400
_FIRST_MONDAY = 4 * _DAY
_CALENDAR_REPEATS = 146_097 * _DAY
"""After 400 years. A simulation's clock may run past the last year that `datetime` has."""


class Period(StrEnum):
    DAY = "day"
    WEEK = "week"
    MONTH = "month"

    def around(self, unix_seconds: float) -> tuple[float, float]:
        """When the period of this moment starts and ends, in UTC. A week starts on Monday."""
        if self is not Period.MONTH:
            length = _DAY if self is Period.DAY else 7 * _DAY
            start = (unix_seconds - _FIRST_MONDAY) // length * length + _FIRST_MONDAY
            return start, start + length
        cycles, rest = divmod(unix_seconds // _DAY * _DAY, _CALENDAR_REPEATS)
        first = datetime.fromtimestamp(rest, UTC).replace(day=1)
        following, past = (first + timedelta(31)).replace(day=1), cycles * _CALENDAR_REPEATS
        return past + first.timestamp(), past + following.timestamp()


@dataclass(frozen=True, slots=True)
class QueueBudget:
    resource_hours: Mapping[str, Amount]
    period: Period = Period.MONTH
