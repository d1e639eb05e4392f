"""The checks of `phalanx doctor`."""

import asyncio
from collections import Counter
from typing import TYPE_CHECKING

from phalanx.adapters.reaching import api_of
from phalanx.cli.findings import FAILED, OK, WARNING, Finding
from phalanx.cli.serving import SERVICES
from phalanx.config.settings import KubernetesSettings, Settings
from phalanx.formats.checking.names import dns_label
from phalanx.formats.checking.records import closest
from phalanx.formats.people.display import amount
from phalanx.model.clusters import ClusterState
from phalanx.model.errors import Denied, Unavailable
from phalanx.model.scheduling.plans import is_hopeless
from phalanx.views.reads import Row, Views
from phalanx.views.shapes import key_of, whole_nodes

if TYPE_CHECKING:
    from phalanx.adapters.http.remote import Remote

_FRONT = 100


async def check_up(
    settings: Settings, views: Views, topic: str | None, access: KubernetesSettings, namespace: str
) -> list[Finding]:
    dns_label(namespace, "--namespace")
    if api := api_of(views):
        door, rights = await _api(api, namespace)
        return [door, *await _installation(settings, views), rights]
    from phalanx.cli.checkup_direct import check_kafka, check_kubernetes

    kafka, installation, kubernetes = await asyncio.gather(
        check_kafka(settings, topic), _installation(settings, views), check_kubernetes(access, namespace)
    )
    return [kafka, *installation, kubernetes]


async def _api(api: "Remote", namespace: str) -> tuple[Finding, Finding]:
    try:
        me = await api.me(namespace)
    except (Denied, Unavailable) as error:
        return Finding("api", FAILED, str(error)), Finding("rights", WARNING, "cannot be checked")
    may = (
        f"in {namespace} you may {', '.join(me['may'])} jobs"
        if me["may"]
        else f"you have none in {namespace}"
    )
    is_enough = {"create", "get", "list"} <= set(me["may"])
    return Finding("api", OK, f"{api.url} knows you as {me['user']}"), Finding(
        "rights", OK if is_enough else FAILED, may
    )


async def _installation(settings: Settings, views: Views) -> list[Finding]:
    try:
        workers, nodes = await views.workers(), whole_nodes(await views.nodes(), ())
        queues, clusters = await views.queues(), await views.clusters()
        pools = {row["pool"] for row in queues} or {pool.name for pool in settings.pools}
        front, rejections = await views.next_in_line(_FRONT), await views.recent_rejections()
    except Unavailable as error:
        return [Finding("postgres", FAILED, f"cannot reach {error}")]
    except Denied as error:
        return [Finding("postgres", FAILED, str(error))]
    where = "through the API" if views.url else f"in the schema {settings.postgres.view_schema}"
    return [
        Finding("postgres", OK, f"the views {where} can be read"),
        *(_service(name, workers, pools) for name in SERVICES),
        *([_clusters(clusters)] if len(clusters) > 1 else []),
        _nodes(nodes),
        _queues(queues, nodes),
        _stuck([job for job in front if is_hopeless(job["reason"], job["message"])]),
        _rejections(rejections),
    ]


def _service(name: str, workers: list[Row], pools: set[str]) -> Finding:
    running = [worker for worker in workers if worker["service"] == name]
    if not running:
        return Finding(name, FAILED, f"none was seen in the last 15 s; start one with `phalanx run {name}`")
    idle = pools - {pool for worker in running for pool in worker["pools"]}
    if idle and name in ("scheduler", "observer"):
        return Finding(name, FAILED, f"{len(running)} running, but none works for {', '.join(sorted(idle))}")
    return Finding(name, OK, f"{len(running)} running")


def _clusters(clusters: list[Row]) -> Finding:
    is_well = all(each["state"] in (ClusterState.OPEN, ClusterState.DRAINING) for each in clusters)
    detail = ", ".join(f"{each['name']} is {each['state']}" for each in clusters)
    return Finding("clusters", OK if is_well else WARNING, detail)


def _nodes(nodes: list[Row]) -> Finding:
    counts = Counter(node["status"] if node["pool"] else "in no pool" for node in nodes)
    detail = ", ".join(f"{count} {status}" for status, count in counts.most_common()) or "there are none"
    return Finding("nodes", FAILED if not counts["Ready"] else WARNING if counts["NotReady"] else OK, detail)


def _queues(queues: list[Row], nodes: list[Row]) -> Finding:
    """With an autoscaler either may be meant, so it only warns."""
    offered, promised, named = Counter[tuple[str, str]](), Counter[tuple[str, str]](), {}
    for node in nodes:
        offered.update({(node["pool"], name): row["allocatable"] for name, row in node["resources"].items()})
    for row in queues:
        promised[row["pool"], row["resource"]] += row["min"] * (row["parent"] is None)
        if row["min"] or any(row[name] is not None for name in ("max", "user_max", "budget_hours")):
            named[row["pool"], row["resource"]] = row["name"]
    doubts = []
    for (pool, resource), queue in named.items():
        least, has = promised[pool, resource], offered[pool, resource]
        if not has:
            meant = closest(resource, [name for of, name in +offered if of == pool], 0.8)
            advice = f' (did you mean "{meant}"?)' if meant else ""
            doubts.append(f"the queue {queue} names {resource}, which no node of the pool {pool} has{advice}")
        elif least > has:
            guarantees = f"the guarantees of {resource} add up to {amount(resource, least)}"
            doubts.append(f"{guarantees}, and the pool {pool} has {amount(resource, has)}")
    return Finding(
        "queues", WARNING if doubts else OK, "; ".join(doubts) or "the nodes can meet every guarantee"
    )


def _stuck(jobs: list[Row]) -> Finding:
    if not jobs:
        return Finding("pending jobs", OK, "those at the front of the queues can start in time")
    detail = f"{len(jobs)} cannot start as things are, such as {key_of(jobs[0])}: {jobs[0]['message']}"
    return Finding("pending jobs", WARNING, detail)


def _rejections(rows: list[Row]) -> Finding:
    if not rows:
        return Finding("rejections", OK, "none in the last hour")
    return Finding("rejections", WARNING, f"some in the last hour; the latest: {rows[0]['message']}")
