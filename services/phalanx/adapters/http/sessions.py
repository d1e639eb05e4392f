"""Connections to an HTTP server."""

import ssl

import aiohttp

from phalanx.model.errors import InvalidInput

TROUBLE = (aiohttp.ClientError, OSError, TimeoutError)
_CONNECT_SECONDS = 10


def session(ca_file: str | None, silence_seconds: float) -> aiohttp.ClientSession:
    """It follows the proxy variables, and its callers follow no redirect: one would carry their secrets."""
    try:
        trust = ssl.create_default_context(cafile=ca_file) if ca_file else True
    except OSError as error:
        raise InvalidInput(ca_file or "", f"cannot be read as certificates: {error.strerror}") from None
    return aiohttp.ClientSession(
        connector=aiohttp.TCPConnector(ssl=trust, limit=0),
        timeout=aiohttp.ClientTimeout(sock_connect=_CONNECT_SECONDS, sock_read=silence_seconds),
        cookie_jar=aiohttp.DummyCookieJar(),
        trust_env=True,
    )
