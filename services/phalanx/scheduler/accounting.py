"""What happened before the engine started: what queues have spent, and how long jobs ran."""

from collections import Counter
from collections.abc import Sequence

from phalanx.adapters.postgres import placing
from phalanx.adapters.postgres.database import Database
from phalanx.model.jobs.predictions import RunTimes
from phalanx.model.scheduling.queues import Queue, QueueTree

_REMEMBERED_JOBS = 100_000


async def read_spent(
    database: Database, queues: Sequence[Queue], tree: QueueTree, now: float
) -> dict[str, Counter[str]]:
    """By queue with a budget: what it and those below it have used in this period, as `usage` has it."""
    budgets = {queue.name: queue.budget for queue in queues if queue.budget}
    starts = {name: budget.period.around(now)[0] for name, budget in budgets.items()}
    below = [queue.name for queue in queues if budgets.keys() & tree.path(queue.name)]
    resources = {resource for budget in budgets.values() for resource in budget.resource_hours}
    spent = {name: Counter[str]() for name in budgets}
    for day, queue, resource, amount in await placing.read_usage(
        database, below, resources, min(starts.values())
    ):
        for name in budgets.keys() & tree.path(queue):
            spent[name][resource] += amount * (day >= starts[name])
    return spent


async def read_run_times(database: Database, pool: str) -> RunTimes:
    run_times = RunTimes()
    for namespace, owner, seconds in reversed(await placing.read_run_times(database, pool, _REMEMBERED_JOBS)):
        run_times.record(namespace, owner, seconds)
    return run_times
