"""The rules of a job's life that hold alike in the services and wherever it is only played."""

from math import inf

from phalanx.model.jobs.gangs import Gang
from phalanx.model.jobs.slots import Slots


def is_complete(gang: Gang, done: Slots) -> bool:
    """Once all its pods are done, those of auxiliary roles aside."""
    by_role, is_alone = done.counts(), len(gang.roles) == 1
    return all(
        (role.auxiliary and not is_alone) or by_role.get(role.name, 0) >= role.replicas for role in gang.roles
    )


def deadline(started_at: float | None, limit_seconds: float | None) -> float:
    return inf if started_at is None or limit_seconds is None else started_at + limit_seconds


def waits_for_its_old_pods(gang: Gang, running: int, leaving: int) -> bool:
    """A gang does not start anew beside the pods of its last attempt, unless a controller makes them."""
    return bool(leaving) and not running and not gang.native
