"""Gathers the views' rows into what is shown: a job's name and starts, the queue tree, whole nodes."""

from collections import defaultdict
from collections.abc import Callable, Iterator, Sequence
from datetime import datetime

from phalanx.formats.people.display import amount, in_order, number
from phalanx.model.clusters import ClusterState, node_key
from phalanx.model.jobs.commands import JobKey
from phalanx.model.pods.resources import CPU, PODS, untyped
from phalanx.views.reads import Row


def key_of(job: Row) -> str:
    return str(JobKey(job["namespace"], name_of(job), job["run_id"]))


def name_of(job: Row) -> str:
    return str(job["name"]) + ("" if job.get("array_index") is None else f"[{job['array_index']}]")


def task_counts(array: Row) -> str:
    states = "running", "pending", "succeeded", "failed", "cancelled"
    return ", ".join(f"{array[state]:,} {state}" for state in states if array[state])


def progress_of(job: Row) -> str:
    """The pods that run or have succeeded, or an array's tasks."""
    if array := job["array"]:
        return f"{array['running'] + array['succeeded']}/{array['tasks']}"
    return f"{job['running'] + job['succeeded']}/{job['replicas']}"


def window_cells(window: Row) -> list[object]:
    selector = ",".join(f"{key}={value}" for key, value in window["node_selector"].items())
    return [window["nodes"], selector or "all nodes", ", ".join(window["queues"]) or "maintenance"]


def budget_text(row: Row) -> str | None:
    """For a row of `queues`."""
    if row["budget_hours"] is None:
        return None
    left, whole = (amount(row["resource"], row[name]) for name in ("budget_hours_left", "budget_hours"))
    return f"{left} of {whole} h, until {row['budget_renews_at']:%Y-%m-%d}"


def per_user_text(row: Row) -> str | None:
    most, jobs = row["user_max"], row["user_max_running_jobs"]
    parts = [] if most is None else [amount(row["resource"], most)]
    return ", ".join(parts + ([] if jobs is None else [f"{jobs} jobs"])) or None


def limit_columns(rows: Sequence[Row]) -> dict[str, Callable[[Row], str | None]]:
    """By title: those that any of these rows of `queues` has something for."""
    columns = {"Per user": per_user_text, "Budget left": budget_text}
    return {title: text_of for title, text_of in columns.items() if any(map(text_of, rows))}


def queue_resources(rows: Sequence[Row]) -> list[str]:
    """Those that are worth showing: all that are in use or asked for, or that any limit names."""
    limits = "max", "user_max", "budget_hours"
    limited = {row["resource"] for row in rows if any(row[name] is not None for name in limits)}
    return in_order([*telling_resources(rows, ["used", "pending", "min"]), *limited]) or [CPU]


def starts_of(job: Row) -> tuple[datetime | None, datetime | None]:
    """The promised start and the estimated one. The view repeats a promise as the estimate."""
    promised = job["promised_start"]
    return promised, None if promised else job["estimated_start"]


def conditions_of(job: Row) -> dict[str, str]:
    """Where and when it may run, by caption. A database that is not upgraded yet does not tell."""
    topology = job.get("topology") or {}
    array = job["array"]
    most = f", at most {array['max_running']} at a time" if array and array["max_running"] else ""
    return {
        "Array": array["indexes"] + most if array else "",
        "Requeues": str(job["requeues"] or ""),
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


def queue_families(rows: Sequence[Row]) -> dict[str, list[str]]:
    """By queue: itself and all that are below it."""
    parents = {row["name"]: row["parent"] for row in rows}
    families: defaultdict[str, list[str]] = defaultdict(list)
    for name in parents:
        above = name
        while above and name not in families[above]:
            families[above].append(name)
            above = parents.get(above)
    return dict(families)


def whole_nodes(rows: Sequence[Row], gpus: Sequence[Row]) -> list[Row]:
    """Each node with its `status`, its rows as `resources`, and its `gpus`. Its `name` is its key."""
    rows = [row | {"name": node_key(row["cluster"], row["name"])} for row in rows]
    by_node = defaultdict(list)
    for gpu in gpus:
        by_node[node_of(gpu)].append(gpu)
    return [node | {"status": _status(node), "gpus": by_node[node["name"]]} for node in _gathered(rows)]


def node_of(row: Row) -> str | None:
    """The key of the node of a pod, an eviction or a GPU."""
    return node_key(row["cluster"], row["node"]) if row["node"] else None


def node_resources(rows: Sequence[Row]) -> list[str]:
    """A node has one device type, so its resources of one type would only repeat the others."""
    return [name for name in telling_resources(rows, ["allocatable"]) if name == untyped(name)]


def gpu_summary(gpus: Sequence[Row]) -> str:
    free, stranded = (number(sum(gpu[name] for gpu in gpus)) for name in ("free", "stranded"))
    return f"{free} of {len(gpus)} GPUs are free, and {stranded} of those are stranded"


def users_of(gpu: Row) -> str:
    return ", ".join([*gpu["jobs"], *["other pods"] * bool(gpu["foreign_used"])])


def _status(node: Row) -> str:
    if node["cluster_state"] != ClusterState.OPEN:
        return str(node["cluster_state"]).title()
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
