"""Passes messages between a person's WebSocket and a tunnel. Each way waits for its reader."""

import asyncio
from collections.abc import Awaitable, Callable
from contextlib import AbstractAsyncContextManager, suppress
from typing import NoReturn

from aiohttp import WSMsgType, web

from phalanx.adapters.kubernetes.tunnels import Tunnel
from phalanx.adapters.sockets import MESSAGE_BYTES, PING_SECONDS, SILENCE_SECONDS, first_of
from phalanx.api.answers import explaining

Renew = Callable[[str | None], Awaitable[None]]
"""Raises unless the right still holds. It is given any fresh token."""

_RENEW_SECONDS = 2
_LAST_SECONDS = 3600


async def relayed(
    request: web.Request, opening: AbstractAsyncContextManager[Tunnel], renew: Renew
) -> web.StreamResponse:
    """An error before the tunnel is open is answered as any is. After that, it is the last message."""
    socket = web.WebSocketResponse(
        receive_timeout=SILENCE_SECONDS, compress=False, max_msg_size=MESSAGE_BYTES
    )

    async def talk(_: web.Request) -> web.StreamResponse:
        async with opening as tunnel:
            await socket.prepare(request)
            code = await first_of(
                tunnel.read(socket.send_bytes), _pass_on(socket, tunnel, renew), _ping(socket), _check(renew)
            )
        return web.json_response({"exitCode": code})

    with suppress(ConnectionError, TimeoutError):
        answer = await explaining(request, talk)
        if not socket.prepared:
            return answer
        assert isinstance(answer, web.Response)
        ending = f'{{"status":{answer.status},"body":{answer.text}}}'
        await asyncio.wait_for(first_of(_await_close(socket), _tell(socket, ending)), _LAST_SECONDS)
    if request.transport:
        request.transport.abort()
    return socket if socket.prepared else web.Response()


async def _pass_on(socket: web.WebSocketResponse, tunnel: Tunnel, renew: Renew) -> NoReturn:
    async for message in socket:
        if message.type is WSMsgType.BINARY:
            await tunnel.send(message.data)
        elif message.type is WSMsgType.TEXT:
            await renew(message.data)
    raise ConnectionResetError


async def _ping(socket: web.WebSocketResponse) -> NoReturn:
    while True:
        await asyncio.sleep(PING_SECONDS)
        await socket.ping()


async def _check(renew: Renew) -> NoReturn:
    while True:
        await asyncio.sleep(_RENEW_SECONDS)
        await renew(None)


async def _tell(socket: web.WebSocketResponse, ending: str) -> None:
    await socket.send_str(ending)
    await _ping(socket)


async def _await_close(socket: web.WebSocketResponse) -> None:
    """If this end closed first, the other's next ping would cause a reset, and lose it the unread output."""
    async for _ in socket:
        pass
