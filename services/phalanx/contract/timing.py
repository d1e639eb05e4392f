"""Validates what a submit says of when and how often its pods run."""

from collections.abc import Sequence
from datetime import datetime
from typing import NamedTuple

from phalanx.config.settings import Limits
from phalanx.contract.fields import AfterFields, ArrayFields, SubmitFields, whole_number
from phalanx.contract.rejections import Refusal
from phalanx.formats.checking import names
from phalanx.formats.checking.typed import one_of
from phalanx.formats.files.text import quoted
from phalanx.model.errors import InvalidInput
from phalanx.model.jobs.arrays import Tasks
from phalanx.model.jobs.commands import JobKey
from phalanx.model.jobs.conditions import Condition, When
from phalanx.model.jobs.indexes import parse_indexes, size_of

ON_TIME_LIMIT = ("fail", "requeue")
_MAX_DEPENDENCIES = 1000
_DEFAULT_REQUEUES = 100
_YEAR_10000 = 253_402_300_800


class Timing(NamedTuple):
    """In the order of `Submit`."""

    tasks: Tasks | None = None
    warn_seconds: int | None = None
    max_requeues: int | None = None
    not_before: float | None = None


def timing_of(fields: SubmitFields, limits: Limits) -> Timing:
    warn_seconds = whole_number(fields.warn_seconds, "warnSeconds") or None
    requeues = one_of(fields.on_time_limit, ("", *ON_TIME_LIMIT), "onTimeLimit") == "requeue"
    if fields.max_requeues is not None and not requeues:
        raise InvalidInput("maxRequeues", "goes with onTimeLimit: requeue")
    if fields.time_limit_seconds:
        check_warning(warn_seconds, fields.time_limit_seconds)
    most = (
        _DEFAULT_REQUEUES if fields.max_requeues is None else whole_number(fields.max_requeues, "maxRequeues")
    )
    return Timing(
        None if fields.array is None else _tasks(fields.array, limits),
        warn_seconds,
        most if requeues else None,
        moment_of(fields.not_before, "notBefore") if fields.not_before else None,
    )


def check_warning(warn_seconds: int | None, limit_seconds: int) -> None:
    if warn_seconds and warn_seconds >= limit_seconds:
        cause = f"is {warn_seconds}, which leaves nothing of a time limit of {limit_seconds} s"
        raise InvalidInput("warnSeconds", cause)


def moment_of(written: str | float, field: str) -> float:
    """In Unix seconds."""
    try:
        seconds = float(written)
    except ValueError:
        try:
            moment = datetime.fromisoformat(str(written).upper())
        except ValueError:
            advice = "write Unix seconds, or such as 2030-01-31T08:00:00Z"
            raise InvalidInput(field, f"{quoted(written)} is not a time; {advice}") from None
        if moment.tzinfo is None:
            raise InvalidInput(
                field, f"{quoted(written)} has no time zone; add Z for UTC, or +01:00"
            ) from None
        seconds = moment.timestamp()
    if not 0 <= seconds < _YEAR_10000:
        raise InvalidInput(
            field, f"{quoted(written)} is not between the years 1970 and 9999; are these seconds?"
        )
    return seconds


def conditions_of(fields: SubmitFields, own: JobKey) -> tuple[str, ...]:
    """Those of `dependsOn` and `after` together."""
    found = _conditions([AfterFields(name) for name in fields.depends_on], own, "dependsOn", "")
    found += _conditions(fields.after, own, "after", ".name")
    if fields.array is None and any(each.when is When.SAME_INDEX for each in found):
        raise InvalidInput("after", "has the condition sameIndex, which only an array can wait for")
    return tuple(sorted(set(map(str, found))))


def _conditions(entries: Sequence[AfterFields], own: JobKey, field: str, suffix: str) -> list[Condition]:
    if len(entries) > _MAX_DEPENDENCIES:
        raise InvalidInput(
            field, f"has {len(entries)} jobs; the most is {_MAX_DEPENDENCIES}", Refusal.LIMIT_EXCEEDED
        )
    found = []
    for index, entry in enumerate(entries):
        here = f"{field}[{index}]"
        when = When(one_of(entry.when or When.SUCCEEDED, tuple(When), f"{here}.when"))
        run_id = (
            None if entry.run_id in (None, own.run_id) else names.run_id(entry.run_id or "", f"{here}.runId")
        )
        found.append(Condition(names.dns_label(entry.name, here + suffix), when, run_id))
        if found[-1].key(own) == own:
            raise InvalidInput(
                here, f'"{own.name}" is this job, which makes a cycle', Refusal.DEPENDENCY_CYCLE
            )
    return found


def _tasks(array: ArrayFields, limits: Limits) -> Tasks:
    every = parse_indexes(array.indexes, "array.indexes")
    if (count := size_of(every)) > limits.array_tasks:
        cause = f"has {count} tasks; limits.arrayTasks is {limits.array_tasks}"
        raise InvalidInput("array.indexes", cause, Refusal.LIMIT_EXCEEDED)
    return Tasks(
        array.indexes.strip(), every, every, whole_number(array.max_running, "array.maxRunning") or None
    )
