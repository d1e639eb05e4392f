"""Ports on loopback, each of whose connections gets a tunnel of its own to a pod."""

import asyncio
import os
import re
import socket
from collections.abc import AsyncIterator, Sequence
from contextlib import ExitStack, suppress
from functools import partial
from typing import NamedTuple, NoReturn

from phalanx.adapters.http.tunnels import CHUNK_BYTES, Entrance
from phalanx.adapters.sockets import first_of
from phalanx.cli.printing import note
from phalanx.formats.files.text import quoted
from phalanx.model.errors import Declined, Denied, InvalidInput, NoSuchJob, Unavailable

_CONNECTIONS = 100
"""More wait to be accepted, which leaves the user some of their open requests."""
_CHECK_SECONDS = 5


class Ports(NamedTuple):
    local: int
    """0 is any that is free."""
    remote: int


def parse_ports(text: str) -> Ports:
    if found := re.fullmatch(r"(?:([0-9]{0,5}):)?([0-9]{1,5})", text):
        ports = Ports(int(found[2] if found[1] is None else found[1] or 0), int(found[2]))
        if ports.remote and max(ports) <= 65535:
            return ports
    raise InvalidInput("PORT", f"{quoted(text)} is not such as 8888, 9000:6006 or :6006")


async def forward(entrance: Entrance, wanted: Sequence[Ports]) -> NoReturn:
    """Until the pod or the right to it ends."""
    await entrance.check("port-forward", port=wanted[0].remote)
    room = asyncio.Semaphore(_CONNECTIONS)
    with ExitStack() as stack:
        listeners = [(each, ports.remote) for ports in wanted for each in _listen(ports.local, stack)]
        for listener, port in listeners:
            host, local = listener.getsockname()[:2]
            print(f"Forwarding from {f'[{host}]' if ':' in host else host}:{local} -> {port}", flush=True)
        accepting = (_accept(listener, entrance, port, room) for listener, port in listeners)
        await first_of(_watch(entrance, wanted[0].remote), *accepting)


def _listen(port: int, stack: ExitStack) -> list[socket.socket]:
    try:
        listeners = [stack.enter_context(socket.create_server(("127.0.0.1", port)))]
    except OSError as error:
        raise Declined(f"cannot listen on port {port}: {os.strerror(error.errno or 0)}") from None
    with suppress(OSError):
        address = "::1", listeners[0].getsockname()[1]
        listeners.append(stack.enter_context(socket.create_server(address, family=socket.AF_INET6)))
    return listeners


async def _watch(entrance: Entrance, port: int) -> NoReturn:
    while True:
        await asyncio.sleep(_CHECK_SECONDS)
        with suppress(Unavailable):
            await entrance.check("port-forward", port=port)


async def _accept(
    listener: socket.socket, entrance: Entrance, port: int, room: asyncio.Semaphore
) -> NoReturn:
    listener.setblocking(False)
    async with asyncio.TaskGroup() as group:
        while True:
            connection, _ = await asyncio.get_running_loop().sock_accept(listener)
            await room.acquire()
            group.create_task(_carry(connection, entrance, port)).add_done_callback(lambda _: room.release())


async def _carry(connection: socket.socket, entrance: Entrance, port: int) -> None:
    """Its failure is its own. Whether all should end is for `_watch` to find."""
    loop = asyncio.get_running_loop()
    write = partial(loop.sock_sendall, connection)

    async def chunks() -> AsyncIterator[bytes]:
        while chunk := await loop.sock_recv(connection, CHUNK_BYTES):
            yield chunk

    with connection, suppress(OSError):
        connection.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, True)
        with suppress(BrokenPipeError):
            print(f"Handling connection for {connection.getsockname()[1]}", flush=True)
        try:
            async with entrance.open("port-forward", port=port) as tunnel:
                await tunnel.talk(chunks(), write, write)
        except (Declined, Denied, NoSuchJob, Unavailable) as error:
            note(f"error: {'cannot reach ' * isinstance(error, Unavailable)}{error}")
