"""WebSockets whose binary messages start with the number of a channel, as Kubernetes' do."""

import asyncio
from collections.abc import AsyncIterator, Callable, Coroutine
from contextlib import asynccontextmanager, suppress
from typing import Any, TypeVar

import aiohttp

T = TypeVar("T")

STDIN, STDOUT, STDERR, STATUS, RESIZE = (bytes([number]) for number in range(5))
END_OF_INPUT = b"\xff" + STDIN
MESSAGE_BYTES = 256 * 1024
PING_SECONDS = 10
SILENCE_SECONDS = 60
"""Each end pings whether or not it reads, so a slow reader is not taken for a dead one."""
_OPENING_SECONDS, _CLOSING_SECONDS = 30, 1


async def open_socket(
    http: aiohttp.ClientSession,
    url: str,
    refusal: Callable[[aiohttp.ClientResponse, bytes], Exception],
    **options: Any,
) -> aiohttp.ClientWebSocketResponse:
    """Left to itself, aiohttp would follow a redirect, and drop the body that explains a refusal."""

    async def upgraded(
        request: aiohttp.ClientRequest, send: aiohttp.ClientHandlerType
    ) -> aiohttp.ClientResponse:
        if (response := await send(request)).status != 101:
            raise refusal(response, await response.read())
        return response

    async with (
        asyncio.timeout(_OPENING_SECONDS),
        aiohttp.ClientSession(
            connector=http.connector, connector_owner=False, trust_env=http.trust_env, middlewares=[upgraded]
        ) as strict,
    ):
        socket: aiohttp.ClientWebSocketResponse = await strict.ws_connect(
            url, max_msg_size=MESSAGE_BYTES, **options
        )
        return socket


@asynccontextmanager
async def closing(socket: aiohttp.ClientWebSocketResponse) -> AsyncIterator[None]:
    try:
        yield
    finally:
        with suppress(TimeoutError):
            await asyncio.wait_for(socket.close(), _CLOSING_SECONDS)


async def first_of(*works: Coroutine[Any, Any, T]) -> T:
    """The result or the error of the one that ends first. The others are cancelled."""
    tasks = list(map(asyncio.create_task, works))
    try:
        done, _ = await asyncio.wait(tasks, return_when=asyncio.FIRST_COMPLETED)
        return min(done, key=tasks.index).result()
    finally:
        for task in tasks:
            task.cancel()
        await asyncio.gather(*tasks, return_exceptions=True)
