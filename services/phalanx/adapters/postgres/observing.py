"""What the observer asks and stores, besides the jobs that it locks."""

from collections import Counter
from collections.abc import Collection, Mapping
from typing import NamedTuple

from phalanx.adapters.postgres import tables
from phalanx.adapters.postgres.database import Database, Transaction
from phalanx.adapters.postgres.mapping import Columns
from phalanx.model.cluster import Node
from phalanx.model.resources import Amounts, amounts

_NODES = Columns(tables.nodes, tables.nodes.c.keys())


class NodeRow(NamedTuple):
    name: str
    pool: str | None
    node_type: str
    ready: bool
    unschedulable: bool
    allocatable: Amounts
    foreign_used: Amounts


class OpenPod(NamedTuple):
    id: int
    job_id: int
    namespace: str
    name: str
    uid: str | None
    node: str | None
    native: bool


def node_row(node: Node, pool: str | None, node_type: str) -> NodeRow:
    used: Counter[str] = Counter()
    for pod in node.foreign_pods:
        used.update(dict(pod.requests))
    return NodeRow(
        node.name, pool, node_type, node.ready, node.unschedulable, node.allocatable, amounts(used)
    )


async def write_nodes(
    transaction: Transaction, changed: Collection[NodeRow], removed: Collection[str], *, whole: bool
) -> None:
    """With `whole`, every node that is not among the changed is removed."""
    names = [row.name for row in changed]
    # In name order, as the schedulers lock them.
    touched = await transaction.column(
        "SELECT name FROM nodes WHERE $1 OR name = ANY($2) ORDER BY name FOR UPDATE",
        whole,
        [*names, *removed],
    )
    await _NODES.delete(transaction, [(name,) for name in set(touched).difference(names)])
    await _NODES.upsert(transaction, list(changed))


async def open_pods(database: Database) -> list[OpenPod]:
    rows = await database.rows(
        """SELECT p.id, p.job_id, j.namespace, p.name, p.uid, p.node, j.origin <> ''
           FROM pods p JOIN jobs j ON j.id = p.job_id WHERE p.finished_at IS NULL"""
    )
    return [OpenPod(*row) for row in rows]


async def quietly_starting(database: Database, pod_ids: Mapping[str, int]) -> set[str]:
    """Of these pods by UID, those that are known to exist, with nothing else to tell of them."""
    rows = await database.rows(
        "SELECT id, uid FROM pods WHERE id = ANY($1) AND state = 'starting' AND reason = '' AND message = ''",
        list(pod_ids.values()),
    )
    return {uid for pod_id, uid in rows if pod_ids.get(uid) == pod_id}


async def recorded_uids(transaction: Transaction, pod_ids: Collection[int]) -> set[str]:
    if not pod_ids:
        return set()
    return set(await transaction.column("SELECT uid FROM pods WHERE id = ANY($1)", list(pod_ids)))
