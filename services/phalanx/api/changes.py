"""The routes that change something."""

from typing import Annotated, Any

import msgspec
from aiohttp import web

from phalanx.access.door import Visit
from phalanx.adapters.kubernetes.quarantine import lift_quarantine
from phalanx.api.answers import json_answer
from phalanx.api.routing import Gives, Routes
from phalanx.contract.encoding import BATCH_COMMANDS
from phalanx.contract.rejections import Refusal
from phalanx.contract.senders import Deed
from phalanx.formats.checking.names import dns_label, dns_name
from phalanx.model.clusters import DEFAULT_CLUSTER, node_key
from phalanx.model.errors import InvalidInput
from phalanx.views.wire import event_json

_STATUSES: dict[str, int] = {
    Refusal.FORBIDDEN: 403,
    Refusal.NOT_FOUND: 404,
    Refusal.CONFLICT: 409,
    Refusal.DEPENDENCY_CYCLE: 409,
    Refusal.LIMIT_EXCEEDED: 413,
    Refusal.QUEUE_FULL: 429,
}

routes = Routes()


class _Batch(msgspec.Struct, forbid_unknown_fields=True):
    commands: Annotated[list[msgspec.Raw], msgspec.Meta(max_length=BATCH_COMMANDS)]


@routes.add("POST", "/v1/commands", Gives.EVENT)
async def command(visit: Visit, request: web.Request) -> web.Response:
    """Sends a command, and answers with its `accepted` or `duplicate` event, or with a 4xx its `rejected`."""
    async with visit.share.sending(request.content_length):
        (answer,) = await visit.ask([await request.read()])
    status = _STATUSES.get(answer["reason"], 400) if answer["type"] == "rejected" else 200
    return json_answer(event_json(answer), status)


@routes.add("POST", "/v1/batches", Gives.OBJECT)
async def batch(visit: Visit, request: web.Request) -> dict[str, Any]:
    """Sends the body's `commands` in order. `items` has the event that answers each."""
    async with visit.share.sending(request.content_length):
        return {"items": list(map(event_json, await visit.ask(_commands_in(await request.read()))))}


def _commands_in(body: bytes) -> list[bytes]:
    try:
        return list(map(bytes, msgspec.json.decode(body, type=_Batch).commands))
    except (msgspec.DecodeError, RecursionError) as error:
        raise InvalidInput("commands", str(error)) from None


@routes.add("DELETE", "/v1/nodes/{node}/quarantine", Gives.OBJECT)
async def unquarantine(visit: Visit, *, node: str, cluster: str = DEFAULT_CLUSTER) -> dict[str, Any]:
    """Lifts a node's quarantine, if it is in one. For administrators."""
    door = visit.door
    await door.rights.require_administrator(visit.who)
    key = node_key(dns_label(cluster, "cluster"), dns_name(node, "node"))
    kubernetes = await door.clusters.of(cluster)
    await door.commands.record(visit.who, Deed("unquarantine", key), door.service.settings)
    await lift_quarantine(kubernetes, node)
    return {}
