"""`addWindow` and `removeWindow`."""

from phalanx.adapters.postgres import windows
from phalanx.contract.guards import check_administrator
from phalanx.contract.rejections import Refusal
from phalanx.engine import stays_through_windows
from phalanx.formats.checking.records import suggestion
from phalanx.intake.steps import Step
from phalanx.model.errors import InvalidInput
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
    nodes, in_the_way = (
        await windows.count_nodes(transaction, window),
        await windows.jobs_in_the_way(transaction, window),
    )
    gangs = await step.edit.gangs.read(transaction, {gang_id for _, _, gang_id in in_the_way})
    others = [
        (name, gangs[of])
        for name, queue, of in in_the_way
        if not (queue in tree and window.is_for(tree.path(queue)))
    ]
    staying = [name for name, gang in others if stays_through_windows(gang, step.settings.scheduling)]
    parts = [f"takes {nodes} nodes" if nodes else "warning: no node has these labels now"]
    if len(others) > len(staying):
        parts.append(f"{len(others) - len(staying)} jobs will be evicted if they still run at its start")
    if staying:
        more = f" and {len(staying) - _MOST_NAMED} more" * (len(staying) > _MOST_NAMED)
        parts.append(
            f"warning: these jobs are never evicted, and may stay: {', '.join(staying[:_MOST_NAMED])}{more}"
        )
    return "; ".join(parts)
