"""The rows behind the view `queues`."""

from collections import Counter, defaultdict
from dataclasses import replace

from phalanx.adapters.postgres.answers import Keyed, exact_units
from phalanx.model.pods.resources import CPU, Amount
from phalanx.model.scheduling.plans import QueueUse, Report
from phalanx.model.scheduling.queues import PerUser, Queue
from phalanx.scheduler.mirroring import Mirror


def with_unlined_tasks(report: Report, mirror: Mirror) -> Report:
    """A queue's demand includes the tasks that the engine does not know of yet."""
    parents = {queue.name: queue.parent for queue in mirror.queues}
    more: defaultdict[str, defaultdict[str, Amount]] = defaultdict(lambda: defaultdict(int))
    for leaf, gang, tasks in mirror.arrays.unlined.values():
        queue: str | None = leaf
        while queue is not None:
            for role in gang.roles:
                for resource, amount in role.shape.requests:
                    more[queue][resource] += tasks * role.replicas * amount
            queue = parents.get(queue)
    uses = (replace(use, pending=Counter(use.pending) + Counter(more[use.name])) for use in report.queues)
    return replace(report, queues=tuple(uses)) if more else report


def queue_rows(report: Report, mirror: Mirror, now: float) -> Keyed:
    offered = {
        name
        for amounts in {node.allocatable for node in mirror.inventories.nodes.values()}
        for name, _ in amounts
    }
    queues = {queue.name: queue for queue in mirror.queues}
    return {
        (use.name, resource): _row(queue, use, resource, now)
        for use in report.queues
        if (queue := queues.get(use.name))
        for resource in {
            *(CPU, *offered, *use.min, *queue.max, *use.used, *use.pending, *use.hours_left),
            *(queue.per_user.max if queue.per_user else ()),
        }
    }


def _row(queue: Queue, use: QueueUse, resource: str, now: float) -> tuple[object, ...]:
    per_user, left = queue.per_user or PerUser(), use.hours_left.get(resource)
    budget = queue.budget if left is not None else None
    amounts = (
        use.min.get(resource, 0),
        queue.max.get(resource),
        use.used.get(resource, 0),
        use.pending.get(resource, 0),
    )
    return (
        *(queue.parent, queue.weight, use.share),
        *(exact_units(resource, amount) for amount in (*amounts, per_user.max.get(resource))),
        per_user.max_running_jobs,
        exact_units(resource, budget.resource_hours.get(resource) if budget else None),
        exact_units(resource, left and round(left, 3)),
        budget.period.around(now)[1] if budget else None,
    )
