"""The OpenAPI document, made from the table of routes. It also tells `phalanx login` of the provider."""

from collections.abc import Sequence
from importlib.metadata import version
from typing import Any

import msgspec

from phalanx.api.routing import Gives, Route
from phalanx.config.settings import Oidc

Object = dict[str, Any]

_TEXT, _WHOLE = {"type": "string"}, {"type": ["integer", "null"]}
_EVENT = dict.fromkeys(("id", "jobId", "seq", "attempt", "arrayIndex"), _WHOLE) | dict.fromkeys(
    ("namespace", "name", "runId", "type", "state", "reason", "message", "at", "requestId"), _TEXT
)
_PAGE = {
    "items": {"type": "array", "items": {"type": "object"}, "description": "Rows, under the views' columns."},
    "next": {"type": ["string", "null"], "description": "Pass it as `cursor` for the next page."},
    "formats": {"type": "object", "description": "Which columns are a `date-time` or a `date`."},
}
_SCHEMAS = {
    "Page": {"type": "object", "properties": _PAGE, "required": list(_PAGE)},
    "Event": {"type": "object", "properties": _EVENT, "required": list(_EVENT)},
    "Problem": {
        "type": "object",
        "properties": {"reason": _TEXT, "message": _TEXT},
        "required": ["reason", "message"],
    },
    "Command": {"type": "object", "description": "A `phalanx.v1.Command` in its JSON form."},
}


def _named(schema: str) -> Object:
    return {"$ref": f"#/components/schemas/{schema}"}


def _json(schema: Object) -> Object:
    return {"application/json": {"schema": schema}}


_CONTENTS = {
    Gives.ROWS: _json(_named("Page")),
    Gives.OBJECT: _json({"type": "object"}),
    Gives.EVENT: _json(_named("Event")),
    Gives.EVENTS: {"text/event-stream": {"schema": _TEXT}},
    Gives.BYTES: {"application/octet-stream": {}},
    Gives.SOCKET: _json({"type": "object"}),
}
_SOCKET = (
    "A WebSocket. A binary message's first byte is its channel: 0 is input, 1 output, 2 errors, and 4 a "
    'terminal\'s size, as {"Width": 80, "Height": 24}. The bytes 255, 0 end the input. Text that you send '
    'is a fresh token. The last message is text, as {"status": 200, "body": {"exitCode": 0}}, or with '
    "another status and a Problem; close the socket then. Ping, or be cut off after a minute of silence."
)
_BODIES = {
    "/v1/commands": _named("Command"),
    "/v1/batches": {
        "type": "object",
        "properties": {"commands": {"type": "array", "items": _named("Command")}},
    },
}


def document(routes: Sequence[Route], oidc: Oidc) -> Object:
    itself = {"description": "This document.", "security": [], "responses": {"200": {"description": "It."}}}
    paths: dict[str, Object] = {"/openapi.json": {"get": itself}}
    schemas: Object = dict(_SCHEMAS)
    for route in routes:
        _, found = msgspec.json.schema_components(
            [route.parameters], ref_template="#/components/schemas/{name}"
        )
        paths.setdefault(route.path, {})[route.method.lower()] = _operation(route, found.pop("Parameters"))
        schemas |= found
    schemes: Object = {"token": {"type": "http", "scheme": "bearer"}}
    if oidc.issuer:
        schemes["oidc"] = {
            "type": "openIdConnect",
            "openIdConnectUrl": oidc.issuer.rstrip("/") + "/.well-known/openid-configuration",
            "x-login": {"issuer": oidc.issuer, "clientId": oidc.client_id, "scopes": oidc.scopes},
        }
    return {
        "openapi": "3.1.0",
        "info": {"title": "Phalanx", "version": version("phalanx")},
        "security": [{name: []} for name in schemes],
        "paths": paths,
        "components": {"schemas": schemas, "securitySchemes": schemes},
    }


def _operation(route: Route, parameters: Object) -> Object:
    listed = [
        {
            "name": name,
            "in": "path" if f"{{{name}}}" in route.path else "query",
            "required": name in parameters["required"],
            "schema": schema,
        }
        for name, schema in parameters["properties"].items()
    ]
    responses = {
        "200": {"description": route.gives.value, "content": _CONTENTS[route.gives]},
        "default": {"description": "What is wrong, and why", "content": _json(_named("Problem"))},
    }
    responses |= {"101": {"description": _SOCKET}} if route.gives is Gives.SOCKET else {}
    operation = {"operationId": route.handler.__name__, "description": route.handler.__doc__}
    body = (
        {"requestBody": {"required": True, "content": _json(_BODIES[route.path])}}
        if route.path in _BODIES
        else {}
    )
    return operation | {"parameters": listed, "responses": responses} | body
