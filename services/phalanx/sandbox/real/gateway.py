"""Carries connections between the hub's network and the host's loopback, where the sandbox's servers are.

A socket stays in the network in which it was made, so one thread makes all those of the hub.
"""

import asyncio
import ctypes
import os
import socket
import sys
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from functools import partial
from pathlib import Path

from aiohttp import web

from phalanx.sandbox.folder import Folder
from phalanx.sandbox.ports import HOST, block
from phalanx.sandbox.real import images
from phalanx.sandbox.real.layout import EGRESS_SOCKET, GATEWAY, GATEWAY_PORTS, REGISTRY_PORT

Stream = tuple[asyncio.StreamReader, asyncio.StreamWriter]

_CLONE_NEWNET = 0x40000000
_CONNECT_SECONDS = 10


def _enter_network(pid: str) -> None:
    with Path(f"/proc/{pid}/ns/net").open() as network:
        if ctypes.CDLL(None, use_errno=True).setns(network.fileno(), _CLONE_NEWNET):
            raise OSError(ctypes.get_errno(), os.strerror(ctypes.get_errno()))


async def _join(one: Stream, other: Stream) -> None:
    async def copy(reader: asyncio.StreamReader, writer: asyncio.StreamWriter) -> None:
        with suppress(OSError):
            while chunk := await reader.read(1 << 16):
                writer.write(chunk)
                await writer.drain()
        writer.close()

    await asyncio.gather(copy(one[0], other[1]), copy(other[0], one[1]))


async def _to_host(port: int, reader: asyncio.StreamReader, writer: asyncio.StreamWriter) -> None:
    with suppress(OSError):
        await _join((reader, writer), await asyncio.open_connection(HOST, port))
    writer.close()


async def _to_hub(
    hub: ThreadPoolExecutor, reader: asyncio.StreamReader, writer: asyncio.StreamWriter
) -> None:
    """The API server asks with HTTP's CONNECT."""
    loop = asyncio.get_running_loop()
    with suppress(OSError, EOFError), await loop.run_in_executor(hub, socket.socket) as onward:
        host, _, port = (await reader.readuntil(b"\r\n\r\n")).split()[1].decode().rpartition(":")
        onward.setblocking(False)
        await asyncio.wait_for(loop.sock_connect(onward, (host, int(port))), _CONNECT_SECONDS)
        writer.write(b"HTTP/1.1 200 OK\r\n\r\n")
        await _join((reader, writer), await asyncio.open_connection(sock=onward))
    writer.close()


async def _serve(folder: Folder, hub_pid: str, sign: Path) -> None:
    hub = ThreadPoolExecutor(1, initializer=_enter_network, initargs=(hub_pid,))
    ports = block(folder.recall().first_port)

    def listening(port: int) -> socket.socket:
        return hub.submit(socket.create_server, (GATEWAY, port)).result()

    for server, port in GATEWAY_PORTS.items():
        await asyncio.start_server(partial(_to_host, ports[server]), sock=listening(port))
    await asyncio.start_unix_server(partial(_to_hub, hub), EGRESS_SOCKET)
    runner = web.AppRunner(images.registry(folder))
    await runner.setup()
    await web.SockSite(runner, listening(REGISTRY_PORT)).start()
    sign.touch()
    await asyncio.Event().wait()


if __name__ == "__main__":
    asyncio.run(_serve(Folder(sys.argv[1]), sys.argv[2], Path(sys.argv[3])))
