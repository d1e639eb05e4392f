"""`addWindow` and `removeWindow`."""

from phalanx.adapters.postgres import windows
from phalanx.contract.guards import check_administrator
from phalanx.contract.rejections import Refusal
from phalanx.engine import stays_through_windows
from phalanx.formats.checking.records import suggestion
from phalanx.formats.people.display import count_of
from phalanx.intake.steps import Step
from phalanx.model.errors import InvalidInput
from phalanx.model.jobs.arrays import NO_INDEX
from phalanx.model.jobs.commands import AddWindow, RemoveWindow
from phalanx.model.scheduling.windows import Window

_MOST_WINDOWS = 200
_MOST_NAMED = 20


async def change_window(action: AddWindow | RemoveWindow, step: Step) -> str:
    transaction, name = step.edit.transaction, action.key.name
    check_administrator(
        step.sender, step.settings, "addWindow" if isinstance(action, AddWindow) else "removeWindow"
    )
    if isinstance(action, AddWindow):
        message = await _add(
            Window(name, action.node_selector, action.start, action.end, action.queues), step
        )
    elif await windows.remove_window(transaction, name):
        message = "removed"
    else:
        raise InvalidInput("name", f'there is no window "{name}"', Refusal.NOT_FOUND)
    step.edit.pools_with_new_windows = [pool.name for pool in step.settings.pools]
    return step.answer(action.key, "accepted", message)


async def _add(window: Window, step: Step) -> str:
    transaction, tree = step.edit.transaction, step.queues
    if window.end <= step.edit.at.now:
        raise InvalidInput("end", "is in the past")
    for queue in (name for name in window.queues if name not in tree):
        raise InvalidInput(
            "queues", f'"{queue}" is not a queue; {suggestion(queue, tree.queues)}', Refusal.UNKNOWN_QUEUE
        )
    if sum(each.name != window.name for each in await windows.read_windows(transaction)) >= _MOST_WINDOWS:
        raise InvalidInput(
            "", f"{_MOST_WINDOWS} windows have not ended yet, which is the most", Refusal.LIMIT_EXCEEDED
        )
    await windows.write_window(transaction, window)
    nodes = await windows.count_nodes(transaction, window)
    taken = f"takes {count_of(nodes, 'node')}" if nodes else "warning: no node has these labels now"
    return "; ".join([taken, *await _fates(window, step)])


async def _fates(window: Window, step: Step) -> list[str]:
    """Of the jobs that may still run on its nodes at its start."""
    transaction, tree = step.edit.transaction, step.queues
    jobs = [
        job
        for job in await windows.jobs_in_the_way(transaction, window)
        if not (job.queue in tree and window.is_for(tree.path(job.queue)))
    ]
    gangs = await step.edit.gangs.read(transaction, {job.gang_id for job in jobs})
    budgets = await windows.read_disruption_budgets(transaction)
    staying, covered = list[str](), list[str]()
    for job in jobs:
        gang = gangs[job.gang_id]
        name = f"{job.namespace}/{job.name}" + f"[{job.array_index}]" * (job.array_index != NO_INDEX)
        labels = [gang.pod_labels(role, job.name, job.id) for role in gang.roles]
        if stays_through_windows(gang, step.settings.scheduling):
            staying.append(name)
        elif any(
            selector.matches(each)
            for selector in budgets.get((job.cluster, job.namespace), ())
            for each in labels
        ):
            covered.append(name)
    evicted = len(jobs) - len(staying) - len(covered)
    parts = [f"{count_of(evicted, 'job')} will be evicted if still running at its start"] * bool(evicted)
    for cause, names in (("are never evicted", staying), ("have a PodDisruptionBudget", covered)):
        if names:
            more = f" and {len(names) - _MOST_NAMED} more" * (len(names) > _MOST_NAMED)
            parts.append(f"warning: these jobs {cause}, and may stay: {', '.join(names[:_MOST_NAMED])}{more}")
    return parts
