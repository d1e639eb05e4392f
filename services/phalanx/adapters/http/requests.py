"""Requests to Phalanx's API. Its refusals are raised as the errors that they were on the server."""

import asyncio
import time
from collections.abc import AsyncIterator, Awaitable, Callable, Mapping
from contextlib import asynccontextmanager
from functools import partial
from typing import Any, TypeVar

import aiohttp
import msgspec

from phalanx.adapters.http.credentials import Credentials
from phalanx.adapters.http.sessions import TROUBLE, session
from phalanx.adapters.sockets import open_socket
from phalanx.config.logins import Login
from phalanx.model.errors import Declined, Denied, InvalidInput, NoSuchJob, NotLoggedIn, Unavailable

Object = dict[str, Any]
T = TypeVar("T")

_PATIENCE_SECONDS = 60
"""For so long it waits out a rate limit."""
_ENDLESS = aiohttp.ClientTimeout(sock_connect=10)


class _Refusal(Exception):
    def __init__(self, response: aiohttp.ClientResponse, body: bytes) -> None:
        self.status, self.body = response.status, body


class Requests:
    def __init__(self, login: Login, http: aiohttp.ClientSession) -> None:
        self.url = login.url
        self.credentials = Credentials(login)
        self._http = http

    async def call(self, method: str, path: str, body: bytes | None = None, **query: Any) -> Object:
        async with self.open(method, path, body, **query) as response:
            return self._object(await response.read(), response.status)

    @asynccontextmanager
    async def open(
        self,
        method: str,
        path: str,
        body: bytes | None = None,
        *,
        may_be_silent: bool = False,
        **query: object,
    ) -> AsyncIterator[aiohttp.ClientResponse]:
        """A successful response whose body is yet to be read. What is None is left out of the query."""

        async def send(headers: dict[str, str]) -> aiohttp.ClientResponse:
            response = await self._http.request(
                method,
                self.url + path,
                params=_pairs(query),
                data=body,
                headers=headers | {"Content-Type": "application/json"},
                allow_redirects=False,
                timeout=_ENDLESS if may_be_silent else self._http.timeout,
            )
            if response.status != 200:
                raise _Refusal(response, await response.read())
            return response

        try:
            async with await self._accepted(send) as response:
                yield response
        except TROUBLE as error:
            raise Unavailable(f"the API at {self.url}", error) from None

    async def socket(self, path: str, **query: object) -> aiohttp.ClientWebSocketResponse:
        """The caller closes it."""
        opening = partial(open_socket, self._http, self.url + path, _Refusal, params=_pairs(query))
        try:
            return await self._accepted(lambda headers: opening(headers=headers))
        except TROUBLE as error:
            raise Unavailable(f"the API at {self.url}", error) from None

    async def _accepted(self, send: Callable[[dict[str, str]], Awaitable[T]]) -> T:
        token, is_renewed = await self.credentials.token(), False
        deadline = time.monotonic() + _PATIENCE_SECONDS
        if not token.isprintable():
            raise NotLoggedIn("the token has a line break or a control character in it")
        while True:
            try:
                return await send({"Authorization": f"Bearer {token}"})
            except _Refusal as refusal:
                status, problem = refusal.status, self._object(refusal.body, refusal.status)
            if status == 401 and not is_renewed:
                token, is_renewed = await self.credentials.token(refused=token), True
            elif status == 429 and time.monotonic() < deadline:
                await asyncio.sleep(1)
            else:
                raise self.error(status, problem)

    def _object(self, body: bytes, status: int) -> Object:
        try:
            return msgspec.json.decode(body, type=Object)
        except msgspec.DecodeError:
            raise Unavailable(
                f"the API at {self.url}", f"it answers {status}, and not as Phalanx's API does"
            ) from None

    def error(self, status: int, problem: Object) -> Exception:
        message, reason = str(problem.get("message") or status), problem.get("reason")
        if status == 200:
            message = "something on the way does not pass WebSockets on"
        if status == 401:
            return NotLoggedIn(f"{message}; run `phalanx login {self.url}`")
        if status == 403:
            return Denied(message)
        if reason in ("NoLogs", "Refused"):
            return Declined(message)
        if status == 404:
            return NoSuchJob(message)
        if status in (400, 413):
            return InvalidInput("", message)
        if reason == "Unavailable":
            return Unavailable(*message.partition(": ")[::2])
        return Unavailable(f"the API at {self.url}", message)


def _pairs(query: Mapping[str, object]) -> list[tuple[str, str]]:
    return [
        (name, str(each).lower() if isinstance(each, bool) else str(each))
        for name, value in query.items()
        for each in (value if isinstance(value, list | tuple) else [value])
        if each is not None
    ]


@asynccontextmanager
async def requesting(login: Login, silence_seconds: float) -> AsyncIterator[Requests]:
    async with session(login.ca_file, silence_seconds) as http:
        yield Requests(login, http)
