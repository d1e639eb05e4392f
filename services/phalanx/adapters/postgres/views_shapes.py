"""Gathers the views' rows into what is shown: a job's name and starts, the queue tree, whole nodes."""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from datetime import datetime

from phalanx.adapters.postgres.views import Row
from phalanx.formats.people.display import in_order, number
from phalanx.model.jobs.commands import JobKey
from phalanx.model.pods.resources import PODS, untyped


def key_of(job: Row) -> JobKey:
    return JobKey(job["namespace"], job["name"], job["run_id"])


def starts_of(job: Row) -> tuple[datetime | None, datetime | None]:
    """The promised start and the estimated one. The view repeats a promise as the estimate."""
    promised = job["promised_start"]
    return promised, None if promised else job["estimated_start"]


def conditions_of(job: Row) -> dict[str, str]:
    """Where and when it may run, by caption. A database that is not upgraded yet does not tell."""
    topology = job.get("topology") or {}
    return {
        "Within one": topology.get("required", ""),
        "Prefers one": ", ".join(topology.get("preferred", ())),
        "Waits for": ", ".join(job.get("waiting_for", ())),
    }


def run_seconds(job: Row, now: datetime) -> float | None:
    """Of a job's attempt or of a pod, so far."""
    return ((job["finished_at"] or now) - job["started_at"]).total_seconds() if job["started_at"] else None


def queue_tree(rows: Sequence[Row]) -> list[Row]:
    """Each queue after its parent, with `depth`, `is_leaf`, and its rows as `resources`."""
    below: defaultdict[str | None, list[Row]] = defaultdict(list)
    for queue in _gathered(rows):
        below[queue["parent"]].append(queue)

    def descend(parent: str | None, depth: int) -> Iterator[Row]:
        for queue in below[parent]:
            yield queue | {"depth": depth, "is_leaf": not below[queue["name"]]}
            yield from descend(queue["name"], depth + 1)

    return list(descend(None, 0))


def whole_nodes(rows: Sequence[Row], gpus: Sequence[Row]) -> list[Row]:
    """Each node with its `status`, its rows as `resources`, and its `gpus`."""
    by_node = defaultdict(list)
    for gpu in gpus:
        by_node[gpu["node"]].append(gpu)
    return [node | {"status": _status(node), "gpus": by_node[node["name"]]} for node in _gathered(rows)]


def node_resources(rows: Sequence[Row]) -> list[str]:
    """A node has one device type, so its resources of one type would only repeat the others."""
    return [name for name in telling_resources(rows, ["allocatable"]) if name == untyped(name)]


def gpu_summary(gpus: Sequence[Row]) -> str:
    free, stranded = (number(sum(gpu[name] for gpu in gpus)) for name in ("free", "stranded"))
    return f"{free} of {len(gpus)} GPUs are free, and {stranded} of those are stranded"


def users_of(gpu: Row) -> str:
    return ", ".join([*gpu["jobs"], *["other pods"] * bool(gpu["foreign_used"])])


def _status(node: Row) -> str:
    if not node["ready"]:
        return "NotReady"
    if node.get("quarantined_until"):
        return "Quarantined"
    return "Cordoned" if node["unschedulable"] else "Ready"


def telling_resources(rows: Sequence[Row], columns: Sequence[str]) -> list[str]:
    """The resources for which any row has an amount in one of these columns."""
    return in_order(
        row["resource"] for row in rows if row["resource"] != PODS and any(row[name] for name in columns)
    )


def _gathered(rows: Sequence[Row]) -> list[Row]:
    found: dict[str, Row] = {}
    for row in rows:
        if row["name"] not in found:
            found[row["name"]] = row | {"resources": {}}
        found[row["name"]]["resources"][row["resource"]] = row
    return list(found.values())
