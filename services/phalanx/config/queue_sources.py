"""One queue tree from two sources: the config file, and objects in the cluster. The file wins."""

from collections.abc import Iterable, Mapping

from phalanx.config.settings import Settings
from phalanx.model.errors import InvalidInput
from phalanx.model.scheduling.queues import DEFAULT_QUEUE, Queue, QueueTree


def all_queues(
    settings: Settings, from_cluster: Iterable[Queue], unreadable: Mapping[str, str] | None = None
) -> tuple[QueueTree, dict[str, str]]:
    """Also returns, by name, why a queue from the cluster was left out. It costs no other its place."""
    kept = [
        queue
        for name, queue in settings.queues.queues.items()
        if name != DEFAULT_QUEUE or name in settings.queue_rules or settings.queues.children(name)
    ]
    named = {queue.name for queue in kept}
    offered = list(from_cluster)
    left_out = {
        queue.name: "the config file defines this queue, and wins" for queue in offered if queue.name in named
    }
    waiting = [queue for queue in offered if queue.name not in named]
    try:
        return QueueTree(kept + waiting, unreadable), left_out
    except InvalidInput:
        pass
    # A child fits only once its parent is in, so go round until nothing more does.
    tree = QueueTree(kept)
    faults: dict[str, str] = {}
    while True:
        faults.clear()
        for queue in waiting:
            try:
                if queue.name in tree:  # It replaces the `default` that every tree has.
                    tree = QueueTree([*kept, queue])
                else:
                    tree.add(queue)
                kept.append(queue)
            except InvalidInput as error:
                faults[queue.name] = error.cause
        if len(faults) == len(waiting):
            tree.faults = {**(unreadable or {}), **faults}
            return tree, left_out | faults
        waiting = [queue for queue in waiting if queue.name in faults]


def pool_of(queue: str, tree: QueueTree, settings: Settings) -> str:
    """A queue that does not exist counts as one of the first pool, whose scheduler then says so."""
    first = settings.pools[0].name
    return tree.pool(queue, first) if queue in tree else first
