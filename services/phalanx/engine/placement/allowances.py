"""What keeps a unit from starting for now, however much room there is. Such a unit blocks nobody."""

from collections import defaultdict
from collections.abc import Iterable
from math import inf
from typing import NamedTuple

from phalanx.engine.placement.units import Unit
from phalanx.engine.state.accounts import ROUNDING, Account
from phalanx.engine.state.demand import Ask
from phalanx.engine.state.state import State
from phalanx.model.pods.quantities import is_bytes
from phalanx.model.pods.resources import CPU, has_fractions
from phalanx.model.scheduling.budgets import Period
from phalanx.model.scheduling.plans import NEVER, Wait, WaitReason

_HOUR = 3600


class Cost(NamedTuple):
    leaf: Account
    requests: Iterable[tuple[str, int]]
    seconds: float


def not_allowed_yet(state: State, unit: Unit, ask: Ask) -> Wait | None:
    if unit.users and (wait := too_many_jobs(unit)):
        return wait
    if unit.account.budgeted and not unit.is_repair:
        return over_budget(state, [Cost(unit.account, ask.requests, unit.seconds)], unit.now)
    return None


def too_many_jobs(unit: Unit) -> Wait | None:
    for user in unit.users:
        if unit.job.id not in user.jobs and len(user.jobs) >= user.max_jobs:
            most = f"perUser.maxRunningJobs is {user.max_jobs}"
            return Wait(WaitReason.USER_AT_MAX, f"{user.title} runs {len(user.jobs)} jobs, and {most}")
    return None


def over_budget(state: State, costs: Iterable[Cost], now: float) -> Wait | None:
    """What is spent, what running jobs may still spend, and these costs must all fit."""
    wanted = defaultdict[tuple[Account, str], float](float)
    for leaf, requests, seconds in costs:
        for resource, amount in requests:
            for queue in (each for each in leaf.budgeted if resource in each.budget):
                wanted[queue, resource] += amount * seconds
    for (queue, resource), cost in wanted.items():
        left, whole = state.spending.left(queue, resource, now), queue.budget[resource]
        if cost > left + ROUNDING * whole:
            when = "today" if queue.period is Period.DAY else f"this {queue.period}"
            has = f"{_hours(resource, max(0, left))} of its {_hours(resource, whole)} left {when}"
            return Wait(WaitReason.OVER_BUDGET, f"{_may_spend(resource, cost)}; {queue.title} has {has}")
    return None


def beyond_any_budget(unit: Unit, ask: Ask) -> Wait | None:
    """A budget never stops a running job, so it forbids no repair."""
    for queue in () if unit.is_repair else unit.account.budgeted:
        for resource, amount in ask.requests:
            if amount * unit.seconds > queue.budget.get(resource, inf):
                whole = f"{_hours(resource, queue.budget[resource])} a {queue.period}"
                cause = (
                    f"{_may_spend(resource, amount * unit.seconds)}; the budget of {queue.title} is {whole}"
                )
                return Wait(WaitReason.OVER_BUDGET, f"{NEVER}: it {cause}")
    return None


def _may_spend(resource: str, cost: float) -> str:
    if cost == inf:
        return f"asks for {resource} and has no time limit"
    return f"may spend {_hours(resource, cost)} of {resource}"


def _hours(resource: str, cost: float) -> str:
    """Of a core, a device or a GiB."""
    unit = 1000 if resource == CPU or has_fractions(resource) else 2**30 if is_bytes(resource) else 1
    return f"{round(cost / _HOUR / unit, 3):,.12g} {'GiB-' * is_bytes(resource)}hours"
