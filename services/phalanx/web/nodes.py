"""The list of nodes with its summary, and the page of one."""

import math
from collections import Counter, defaultdict
from collections.abc import Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, fields, replace
from functools import partial

from aiohttp import web

from phalanx.adapters.postgres.views_connection import TooSlow
from phalanx.model.errors import InvalidInput
from phalanx.model.pods.quantities import is_bytes
from phalanx.model.pods.resources import GPU, untyped
from phalanx.web.fleet import STATUSES, Fleet, Node, Room, natural, total_room
from phalanx.web.paging import Page, page_of
from phalanx.web.rendering import render
from phalanx.web.visits import recent_for_all, show, views_of

_MOST_PODS = 500
_MOST_KINDS = 12
_COLUMNS = 3
_SORTS = {"": "By name", "free": "Most free first", "full": "Least free first"}

Key = tuple[float, str, str]


@dataclass(frozen=True, slots=True)
class NodeQuery:
    """The form. `free` and `sort` go by `resource`."""

    q: str
    status: str
    resource: str
    free: str
    sort: str

    def select(self, nodes: Sequence[Node]) -> list[Node]:
        words = self.q.lower().split()
        least = _amount("free", self.free) * (2**30 if is_bytes(self.resource) else 1)
        found = [
            node
            for node in nodes
            if self.status in ("", node.status)
            and node.room(self.resource).free >= least
            and (not self.sort or node.room(self.resource).allocatable)
            and all(word in _text_of(node) for word in words)
        ]
        return sorted(found, key=self.key_of)

    def key_of(self, node: Node) -> Key:
        """By name, the nodes that have the resource come before those that do not."""
        room = node.room(self.resource)
        rank = {"free": -room.free, "full": room.free}.get(self.sort, 0 if room.allocatable else 1)
        return rank, node.natural_name, node.name


@dataclass(frozen=True, slots=True)
class Kind:
    """The nodes of one pool and type."""

    pool: str
    type: str
    nodes: int
    wholly_free: int
    room: Room
    stranded: float


async def fleet_of(request: web.Request) -> Fleet:
    async def load() -> Fleet:
        return Fleet.of(await views_of(request).nodes())

    return await recent_for_all(request, "fleet", load)


async def listing(request: web.Request) -> web.Response:
    views, fleet = views_of(request), await fleet_of(request)
    query = NodeQuery(**{each.name: request.query.get(each.name, "").strip() for each in fields(NodeQuery)})
    query = replace(query, resource=fleet.chosen(query.resource))
    nodes, stranded = query.select(fleet.nodes), None
    if untyped(query.resource) == GPU:
        with suppress(TooSlow):
            stranded = await recent_for_all(request, "stranded", views.stranded_gpus)
    others = [name for name in fleet.resources if name == untyped(name) != untyped(query.resource)]
    kinds = _kinds(nodes, query.resource, stranded or {})
    return await show(
        request,
        "nodes.html",
        query=query,
        fleet=fleet,
        page=await _page(request, query, nodes),
        matches=len(nodes),
        statuses=Counter(node.status for node in nodes),
        total=total_room(nodes, query.resource),
        kinds=kinds[:_MOST_KINDS],
        kinds_left_out=len(kinds[_MOST_KINDS:]),
        shows_stranded=stranded is not None,
        columns=[query.resource, *others][:_COLUMNS],
        choices={"status": STATUSES, "sort": _SORTS},
        unit="Gi" if is_bytes(query.resource) else "",
        windows=await views.windows(),
    )


async def by_name(request: web.Request) -> web.Response:
    views, name = views_of(request), request.match_info["name"]
    fleet = Fleet.of(await views.node(name))
    if not fleet.nodes:
        return render(request, "problem.html", status=404, message=f"The cluster has no node {name} now.")
    node, gpus = fleet.nodes[0], []
    if GPU in node.rooms:
        with suppress(TooSlow):
            gpus = await recent_for_all(request, ("gpus", name), partial(views.gpus_on, name))
    return await show(
        request,
        "node.html",
        node=node,
        resources=[each for each in fleet.resources if each == untyped(each)],
        gpus=gpus,
        pods=await views.pods_on(name, _MOST_PODS),
        most=_MOST_PODS,
    )


async def _page(request: web.Request, query: NodeQuery, nodes: Sequence[Node]) -> Page[Node]:
    async def onward(most: int, key: Key | None) -> list[Node]:
        return [node for node in nodes if key is None or query.key_of(node) > key][:most]

    async def backward(most: int, key: Key) -> list[Node]:
        return [node for node in reversed(nodes) if query.key_of(node) < key][:most]

    def key_in(side: str) -> Key | None:
        name = request.query.get(side)
        return (_amount("rank", request.query.get("rank", "")), natural(name), name) if name else None

    return await page_of(onward, backward, key_in("after"), key_in("before"))


def _kinds(nodes: Sequence[Node], resource: str, stranded: Mapping[str, float]) -> list[Kind]:
    """The largest first. What is not free is not stranded either."""
    groups = defaultdict(list)
    for node in nodes:
        if node.room(resource).allocatable:
            groups[node.pool, node.type].append(node)
    kinds = [
        Kind(
            *key,
            len(group),
            sum(node.room(resource).free == node.room(resource).allocatable for node in group),
            total_room(group, resource),
            sum(min(stranded.get(node.name, 0), node.room(resource).free) for node in group),
        )
        for key, group in groups.items()
    ]
    return sorted(kinds, key=lambda kind: (-kind.room.allocatable, kind.pool, kind.type))


def _text_of(node: Node) -> str:
    return f"{node.name} {node.pool} {node.type} {node.row['node_type']}".lower()


def _amount(field: str, text: str) -> float:
    with suppress(ValueError):
        if math.isfinite(value := float(text or 0)):
            return value
    raise InvalidInput(field, "is not a number")
