"""What the observer asks and stores, besides the jobs that it locks."""

from collections.abc import Collection, Mapping
from typing import NamedTuple

import msgspec

from phalanx.adapters.postgres import tables
from phalanx.adapters.postgres.database import Database, Transaction
from phalanx.adapters.postgres.mapping import Columns
from phalanx.model.life.quarantine import Quarantine
from phalanx.model.nodes.cluster import Node
from phalanx.model.nodes.foreign import foreign_gpus, foreign_use
from phalanx.model.pods.resources import Amounts, amounts, is_device, of_type

_NODES = Columns(tables.nodes, tables.nodes.c.keys())


class NodeRow(NamedTuple):
    name: str
    pool: str | None
    node_type: str
    ready: bool
    unschedulable: bool
    allocatable: Amounts
    foreign_used: Amounts
    quarantine: Quarantine
    device_type: str
    gpus: tuple[tuple[str | None, int], ...]
    labels: Mapping[str, str]
    cluster: str


class OpenPod(NamedTuple):
    id: int
    job_id: int
    namespace: str
    name: str
    uid: str | None
    node: str | None
    native: bool
    kept: bool
    forced: bool


def node_row(
    node: Node, pool: str | None, node_type: str, quarantine: Quarantine, device_type: str
) -> NodeRow:
    """As in a queue, a device counts a second time under its type."""

    def with_types(found: Amounts) -> Amounts:
        typed = {of_type(name, device_type): each for name, each in found if device_type and is_device(name)}
        return amounts(dict(found) | typed)

    state = node.name, pool, node_type, node.ready, node.unschedulable
    amounts_used = with_types(node.allocatable), with_types(foreign_use(node))
    return NodeRow(
        *state, *amounts_used, quarantine, device_type, foreign_gpus(node), dict(node.labels), node.cluster
    )


async def write_nodes(
    transaction: Transaction,
    cluster: str,
    changed: Collection[NodeRow],
    removed: Collection[str],
    *,
    whole: bool,
) -> None:
    """With `whole`, every node of the cluster that is not among the changed is removed."""
    names = [row.name for row in changed]
    # In name order, as the schedulers lock them.
    touched = await transaction.column(
        "SELECT name FROM nodes WHERE cluster = $3 AND ($1 OR name = ANY($2)) ORDER BY name FOR UPDATE",
        whole,
        [*names, *removed],
        cluster,
    )
    await _NODES.delete(transaction, [(name, cluster) for name in set(touched).difference(names)])
    await _NODES.upsert(transaction, list(changed))


async def read_quarantines(database: Database, cluster: str) -> dict[str, Quarantine]:
    rows = await database.rows(
        "SELECT name, quarantine::text FROM nodes WHERE quarantine->'count' > '0' AND cluster = $1", cluster
    )
    return {name: msgspec.json.decode(stored, type=Quarantine) for name, stored in rows}


async def open_pods(database: Database, cluster: str, nodes: list[str] | None = None) -> list[OpenPod]:
    """On these nodes, or else anywhere in the cluster."""
    statement = """SELECT p.id, p.job_id, j.namespace, p.name, p.uid, p.node, j.origin <> '', p.kept,
                          p.stop IS NOT DISTINCT FROM 'force'
                   FROM pods p JOIN jobs j ON j.id = p.job_id
                   WHERE p.finished_at IS NULL AND p.cluster = $1"""
    found = (
        database.rows(statement, cluster)
        if nodes is None
        else database.rows(f"{statement} AND p.node = ANY($2)", cluster, nodes)
    )
    return [OpenPod(*row) for row in await found]


async def quietly_starting(database: Database, pod_ids: Mapping[str, int]) -> set[str]:
    """Of these pods by UID, those that are known to exist, with nothing else to tell of them."""
    rows = await database.rows(
        "SELECT id, uid FROM pods WHERE id = ANY($1) AND state = 'starting' AND reason = '' AND message = ''",
        list(pod_ids.values()),
    )
    return {uid for pod_id, uid in rows if pod_ids.get(uid) == pod_id}


async def still_placed(database: Database, ids: Mapping[str, int], native: Collection[str]) -> set[str]:
    """Of pods that we created, by UID, and of native ones: those that have a node in the plan."""
    rows = await database.rows(
        """SELECT id, uid FROM pods WHERE finished_at IS NULL AND node IS NOT NULL AND state <> 'held'
                                      AND (id = ANY($1) OR uid = ANY($2))""",
        list(ids.values()),
        list(native),
    )
    placed = {pod_id for pod_id, _ in rows}
    return {uid for uid, pod_id in ids.items() if pod_id in placed} | {uid for _, uid in rows if uid}


async def recorded_uids(transaction: Transaction, pod_ids: Collection[int]) -> set[str]:
    if not pod_ids:
        return set()
    return set(await transaction.column("SELECT uid FROM pods WHERE id = ANY($1)", list(pod_ids)))
