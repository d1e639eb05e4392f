"""Requests to Phalanx's API. Its refusals are raised as the errors that they were on the server."""

import asyncio
import time
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager
from typing import Any

import aiohttp
import msgspec

from phalanx.adapters.http.credentials import Credentials
from phalanx.adapters.http.sessions import TROUBLE, session
from phalanx.config.logins import Login
from phalanx.model.errors import Declined, Denied, InvalidInput, NoSuchJob, NotLoggedIn, Unavailable

Object = dict[str, Any]

_PATIENCE_SECONDS = 60
"""For so long it waits out a rate limit."""
_ENDLESS = aiohttp.ClientTimeout(sock_connect=10)


class Requests:
    def __init__(self, login: Login, http: aiohttp.ClientSession) -> None:
        self.url = login.url
        self._credentials = Credentials(login)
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
        pairs = [
            (name, str(each).lower() if isinstance(each, bool) else str(each))
            for name, value in query.items()
            for each in (value if isinstance(value, list | tuple) else [value])
            if each is not None
        ]
        token, is_renewed, deadline = (
            await self._credentials.token(),
            False,
            time.monotonic() + _PATIENCE_SECONDS,
        )
        if not token.isprintable():
            raise NotLoggedIn("the token has a line break or a control character in it")
        try:
            while True:
                async with self._http.request(
                    method,
                    self.url + path,
                    params=pairs,
                    data=body,
                    headers={"Authorization": f"Bearer {token}", "Content-Type": "application/json"},
                    allow_redirects=False,
                    timeout=_ENDLESS if may_be_silent else self._http.timeout,
                ) as response:
                    if response.status == 200:
                        yield response
                        return
                    problem = self._object(await response.read(), response.status)
                if response.status == 401 and not is_renewed:
                    token, is_renewed = await self._credentials.token(refused=token), True
                elif response.status == 429 and time.monotonic() < deadline:
                    await asyncio.sleep(1)
                else:
                    raise self._error(response.status, problem)
        except TROUBLE as error:
            raise Unavailable(f"the API at {self.url}", error) from None

    def _object(self, body: bytes, status: int) -> Object:
        try:
            return msgspec.json.decode(body, type=Object)
        except msgspec.DecodeError:
            raise Unavailable(
                f"the API at {self.url}", f"it answers {status}, and not as Phalanx's API does"
            ) from None

    def _error(self, status: int, problem: Object) -> Exception:
        message, reason = str(problem.get("message") or status), problem.get("reason")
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


@asynccontextmanager
async def requesting(login: Login, silence_seconds: float) -> AsyncIterator[Requests]:
    async with session(login.ca_file, silence_seconds) as http:
        yield Requests(login, http)
