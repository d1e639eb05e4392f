"""Ways into a job's running pod, through the API."""

import asyncio
from collections.abc import AsyncIterator, Awaitable, Callable
from contextlib import asynccontextmanager, suppress
from typing import Any, NoReturn

import aiohttp
import msgspec

from phalanx.adapters.http.requests import Requests
from phalanx.adapters.sockets import (
    END_OF_INPUT,
    PING_SECONDS,
    RESIZE,
    SILENCE_SECONDS,
    STDERR,
    STDIN,
    closing,
    first_of,
)
from phalanx.model.errors import Unavailable
from phalanx.views.reads import Row

Write = Callable[[bytes], Awaitable[None]]

CHUNK_BYTES = 32 * 1024


class Tunnel:
    def __init__(self, requests: Requests, socket: aiohttp.ClientWebSocketResponse) -> None:
        self._requests = requests
        self._socket = socket

    async def talk(self, chunks: AsyncIterator[bytes], out: Write, err: Write) -> int:
        """Sends the chunks and then their end, writes what comes back, and returns the exit code."""
        return await first_of(self._read(out, err), self._send_all(chunks), self._ping(), self._refresh())

    async def resize(self, columns: int, rows: int) -> None:
        await self._send(RESIZE + msgspec.json.encode({"Width": columns, "Height": rows}))

    async def _read(self, out: Write, err: Write) -> int:
        while (message := await self._receive()).type is aiohttp.WSMsgType.BINARY:
            await (err if message.data[:1] == STDERR else out)(message.data[1:])
        ending = msgspec.json.decode(message.data)
        if ending["status"] != 200:
            raise self._requests.error(ending["status"], ending["body"])
        return int(ending["body"]["exitCode"])

    async def _receive(self) -> aiohttp.WSMessage:
        with suppress(TimeoutError, ConnectionError):
            message = await self._socket.receive(SILENCE_SECONDS)
            if message.type in (aiohttp.WSMsgType.BINARY, aiohttp.WSMsgType.TEXT):
                return message
        raise Unavailable(f"the API at {self._requests.url}", "the connection was lost")

    async def _send(self, message: bytes) -> None:
        """A closed connection is for `_read` to report, after the output that it still holds."""
        with suppress(ConnectionError):
            await self._socket.send_bytes(message)

    async def _send_all(self, chunks: AsyncIterator[bytes]) -> int:
        """It never returns, since output may follow the input's end."""
        async for chunk in chunks:
            await self._send(STDIN + chunk)
            await asyncio.sleep(0)
        await self._send(END_OF_INPUT)
        return await asyncio.Future[int]()

    async def _ping(self) -> NoReturn:
        while True:
            await asyncio.sleep(PING_SECONDS)
            with suppress(ConnectionError):
                await self._socket.ping()

    async def _refresh(self) -> NoReturn:
        """A provider's token may last only minutes, and the API ends the tunnel with the last that it got."""
        sent = None
        while True:
            with suppress(ConnectionError, Unavailable):
                if (token := await self._requests.credentials.token()) != sent:
                    await self._socket.send_str(sent := token)
            await asyncio.sleep(PING_SECONDS)


class Entrance:
    """To one pod. A way is `exec`, `attach` or `port-forward`."""

    def __init__(self, requests: Requests, pod: Row) -> None:
        self._requests = requests
        self._path, self._pod = f"/v1/jobs/{pod['job_id']}", pod["name"]

    async def check(self, way: str, **query: Any) -> None:
        """Raises what `open` would."""
        await self._requests.call("GET", f"{self._path}/{way}", pod=self._pod, **query)

    @asynccontextmanager
    async def open(self, way: str, **query: Any) -> AsyncIterator[Tunnel]:
        socket = await self._requests.socket(f"{self._path}/{way}", pod=self._pod, **query)
        async with closing(socket):
            yield Tunnel(self._requests, socket)
