"""The stored windows, and what they meet on their nodes."""

from collections.abc import Iterable
from typing import NamedTuple

import msgspec

from phalanx.adapters.postgres import tables
from phalanx.adapters.postgres.database import Transaction
from phalanx.adapters.postgres.mapping import Columns, to_json
from phalanx.model.nodes.cluster import Budget
from phalanx.model.pods.selectors import Selector, labels
from phalanx.model.scheduling.windows import Window

_WINDOWS = Columns(tables.windows, ["name", "node_selector", "starts_at", "ends_at", "queues"])
_BUDGETS = Columns(tables.disruption_budgets, ["namespace", "name", "selector", "cluster"])


class InTheWay(NamedTuple):
    id: int
    namespace: str
    name: str
    array_index: int
    queue: str
    gang_id: int
    cluster: str


async def read_windows(transaction: Transaction) -> list[Window]:
    """Those that have not ended."""
    rows = await transaction.rows(
        f"SELECT {_WINDOWS.selected} FROM windows WHERE ends_at > now() ORDER BY name"
    )
    return [
        Window(name, labels(msgspec.json.decode(selector)), start, end, tuple(msgspec.json.decode(queues)))
        for name, selector, start, end, queues in rows
    ]


async def write_window(transaction: Transaction, window: Window) -> None:
    row = window.name, dict(window.node_selector), window.start, window.end, window.queues
    await _WINDOWS.upsert(transaction, [row])


async def remove_window(transaction: Transaction, name: str) -> bool:
    return bool(await transaction.rows("DELETE FROM windows WHERE name = $1 RETURNING 1", name))


async def count_nodes(transaction: Transaction, window: Window) -> int:
    statement = "SELECT count(*) FROM nodes WHERE labels @> $1::text::jsonb"
    return int(await transaction.value(statement, to_json(dict(window.node_selector))))


async def jobs_in_the_way(transaction: Transaction, window: Window) -> list[InTheWay]:
    """The jobs that may still run on its nodes at its start."""
    rows = await transaction.rows(
        """SELECT DISTINCT j.id, j.namespace, j.name, j.array_index, j.queue, j.gang_id, j.cluster
           FROM nodes n JOIN pods p ON p.node = n.name AND p.cluster = n.cluster AND p.finished_at IS NULL
                JOIN jobs j ON j.id = p.job_id
           WHERE n.labels @> $1::text::jsonb AND j.finished_at IS NULL
             AND (date_part('epoch', j.started_at) + j.time_limit_seconds <= $2) IS NOT TRUE
           ORDER BY 2, 3, 4""",
        *(to_json(dict(window.node_selector)), window.start),
    )
    return [InTheWay(*row) for row in rows]


async def write_disruption_budgets(transaction: Transaction, cluster: str, budgets: Iterable[Budget]) -> None:
    """Only what they select: how much they allow today says nothing of a window's start."""
    await transaction.run("DELETE FROM disruption_budgets WHERE cluster = $1", cluster)
    await _BUDGETS.insert(
        transaction, [(each.namespace, each.name, each.selector, cluster) for each in budgets]
    )


async def read_disruption_budgets(transaction: Transaction) -> dict[tuple[str, str], list[Selector]]:
    """By cluster and namespace."""
    found: dict[tuple[str, str], list[Selector]] = {}
    for namespace, _, selector, cluster in await transaction.rows(
        f"SELECT {_BUDGETS.selected} FROM disruption_budgets"
    ):
        found.setdefault((cluster, namespace), []).append(msgspec.json.decode(selector, type=Selector))
    return found
