"""Asks a server on loopback whether it is ready, in its own protocol."""

import asyncio
import ssl
import struct

from phalanx.sandbox.ports import HOST


async def _answers(port: int, request: bytes, skip: int, reply: bytes, tls: ssl.SSLContext | None) -> bool:
    try:
        async with asyncio.timeout(10):
            reader, writer = await asyncio.open_connection(HOST, port, ssl=tls)
            try:
                writer.write(request)
                return (await reader.readexactly(skip + len(reply)))[skip:] == reply
            finally:
                writer.transport.abort()
    except (OSError, EOFError):
        return False


async def http_ok(port: int, path: str, tls: ssl.SSLContext | None = None) -> bool:
    return await _answers(port, f"GET {path} HTTP/1.0\r\nHost: {HOST}\r\n\r\n".encode(), 9, b"200", tls)


async def redis_ready(port: int) -> bool:
    return await _answers(port, b"PING\r\n", 0, b"+PONG", None)


async def kafka_ready(port: int) -> bool:
    """A broker answers ApiVersions only once its controller has let it in."""
    api_versions, correlation = 18, 1
    request = struct.pack(">ihhih", 10, api_versions, 0, correlation, 0)
    return await _answers(port, request, 4, struct.pack(">ih", correlation, 0), None)
