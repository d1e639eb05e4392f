"""The stored windows, and what they meet on their nodes."""

import msgspec

from phalanx.adapters.postgres import tables
from phalanx.adapters.postgres.database import Transaction
from phalanx.adapters.postgres.mapping import Columns, to_json
from phalanx.model.pods.selectors import labels
from phalanx.model.scheduling.windows import Window

_WINDOWS = Columns(tables.windows, ["name", "node_selector", "starts_at", "ends_at", "queues"])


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


async def jobs_in_the_way(transaction: Transaction, window: Window) -> list[tuple[str, str, int]]:
    """The name, the queue and the gang's id of each job that may still run on its nodes at its start."""
    rows = await transaction.rows(
        """SELECT DISTINCT j.namespace || '/' || j.name, j.queue, j.gang_id
           FROM nodes n JOIN pods p ON p.node = n.name AND p.finished_at IS NULL
                JOIN jobs j ON j.id = p.job_id
           WHERE n.labels @> $1::text::jsonb AND j.finished_at IS NULL
             AND (date_part('epoch', j.started_at) + j.time_limit_seconds <= $2) IS NOT TRUE ORDER BY 1""",
        *(to_json(dict(window.node_selector)), window.start),
    )
    return [(name, queue, gang_id) for name, queue, gang_id in rows]
