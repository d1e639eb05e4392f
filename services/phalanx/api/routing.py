"""The table of routes. A handler's signature gives its parameters, to requests and to OpenAPI alike."""

import inspect
from collections.abc import Awaitable, Callable
from dataclasses import dataclass
from enum import Enum
from functools import cached_property
from typing import Annotated, Any, TypeVar, get_origin, get_type_hints

import msgspec
from aiohttp import web

from phalanx.formats.checking.records import suggestion
from phalanx.model.errors import InvalidInput

Handler = TypeVar("Handler", bound=Callable[..., Awaitable[Any]])

MOST_ROWS = 5000
Id = Annotated[int, msgspec.Meta(ge=0, le=2**63 - 1)]
Number = Annotated[int, msgspec.Meta(ge=0, le=2**31 - 1)]
Limit = Annotated[int, msgspec.Meta(ge=1, le=MOST_ROWS, description="The most rows of a page.")]
Cursor = Annotated[int, msgspec.Meta(ge=0, le=2**63 - 1, description="The `next` of the page before.")]


class Gives(Enum):
    ROWS = "A page of rows"
    OBJECT = "An object"
    EVENT = "The event that answers the command"
    EVENTS = "Server-sent events, each with an event as its data"
    BYTES = "The bytes as they come"
    SOCKET = "To a request that is no WebSocket's: an empty object, if a WebSocket would be let in"


@dataclass(frozen=True)
class Route:
    method: str
    path: str
    gives: Gives
    handler: Callable[..., Awaitable[Any]]
    parameters: type[msgspec.Struct]

    @cached_property
    def _are_lists(self) -> dict[str, bool]:
        """By parameter. One that is may be given several times."""
        hints = get_type_hints(self.parameters)
        return {name: get_origin(kind) is tuple for name, kind in hints.items()}

    def arguments(self, request: web.Request) -> dict[str, Any]:
        given: dict[str, object] = {}
        for name in request.query:
            if name not in self._are_lists:
                raise InvalidInput(name, f"is not a parameter here; {suggestion(name, self._are_lists)}")
            given[name] = request.query.getall(name) if self._are_lists[name] else request.query[name]
        try:
            found = msgspec.convert(given | dict(request.match_info), self.parameters, strict=False)
        except msgspec.ValidationError as error:
            cause, _, field = str(error).partition(" - at `$.")
            raise InvalidInput(field.rstrip("`"), cause) from None
        return msgspec.structs.asdict(found)


class Routes(list[Route]):
    def add(self, method: str, path: str, gives: Gives = Gives.ROWS) -> Callable[[Handler], Handler]:
        """A handler takes a `Visit`, then the request if it names one, and then its parameters by keyword."""

        def added(handler: Handler) -> Handler:
            hints = get_type_hints(handler, include_extras=True)
            fields: list[Any] = [
                (name, hints[name]) if each.default is each.empty else (name, hints[name], each.default)
                for name, each in inspect.signature(handler).parameters.items()
                if each.kind is each.KEYWORD_ONLY
            ]
            self.append(
                Route(method, path, gives, handler, msgspec.defstruct("Parameters", fields, kw_only=True))
            )
            return handler

        return added
