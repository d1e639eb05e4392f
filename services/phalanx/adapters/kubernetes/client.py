"""Requests to the API server.

kubernetes-asyncio supplies the credentials and the connection pool. Its model classes are left out:
they cost some forty times as much per pod as decoding the JSON does.
"""

import asyncio
import sys
from collections.abc import AsyncIterator, Callable, Mapping, Sequence
from contextlib import asynccontextmanager
from typing import Any

import aiohttp
import msgspec
from kubernetes_asyncio.client.rest import RESTClientObject

from phalanx.adapters.kubernetes.access import Access, load_access
from phalanx.adapters.sockets import closing, open_socket
from phalanx.config.settings import KubernetesSettings
from phalanx.model.errors import Unavailable

Object = dict[str, Any]

MERGE_PATCH = "application/merge-patch+json"
STRATEGIC_PATCH = "application/strategic-merge-patch+json"
_DEEPEST = 10_000
_decode: Callable[[bytes], Object] = msgspec.json.Decoder().decode


class Refused(Exception):
    """The server understood the request and did not carry it out: any 4xx but 401 and 408."""

    def __init__(self, status: int, body: bytes, retry_after_seconds: float = 1) -> None:
        details = _status_object(body)
        self.status = status
        self.reason = str(details.get("reason", ""))
        self.message = str(details.get("message") or body[:500].decode(errors="replace"))
        self.causes: list[Object] = (details.get("details") or {}).get("causes") or []
        self.retry_after_seconds = retry_after_seconds
        super().__init__(f"{status} {self.message}")


class Kubernetes:
    """Every call raises `Refused`, or `Unavailable` when its result is unknown."""

    def __init__(self, access: Access, timeout_seconds: float) -> None:
        self._access = access
        self._configuration: Any = access.api.configuration
        self._rest: Any = access.api.rest_client
        self._timeout = aiohttp.ClientTimeout(total=timeout_seconds, ceil_threshold=float("inf"))

    def with_timeout(self, seconds: float) -> "Kubernetes":
        return Kubernetes(self._access, seconds)

    async def request(
        self,
        method: str,
        path: str,
        body: object = None,
        params: Mapping[str, str] | None = None,
        content_type: str = "application/json",
    ) -> Object:
        async with self.open(method, path, body, params, content_type) as response:
            return decode(await response.read())

    async def find(self, path: str) -> Object | None:
        """The object at `path`, or None when it does not exist."""
        try:
            return await self.request("GET", path)
        except Refused as refusal:
            if refusal.status == 404:
                return None
            raise Unavailable("kubernetes", refusal) from None

    async def ping(self) -> None:
        await self.find("/version")

    @asynccontextmanager
    async def open(
        self,
        method: str,
        path: str,
        body: object = None,
        params: Mapping[str, str] | None = None,
        content_type: str = "application/json",
        timeout: aiohttp.ClientTimeout | None = None,
    ) -> AsyncIterator[aiohttp.ClientResponse]:
        """A successful response whose body is yet to be read."""
        headers = {"Content-Type": content_type, "Accept-Encoding": "identity"} | await self._identity()
        try:
            async with self._rest.pool_manager.request(
                method,
                self._configuration.host + path,
                params=params,
                data=None if body is None else msgspec.json.encode(body),
                headers=headers,
                timeout=timeout or self._timeout,
                proxy=self._rest.proxy,
                server_hostname=self._rest.server_hostname,
            ) as response:
                if response.status == 401:
                    self._access.was_denied.set()
                if response.status >= 400:
                    raise _failure(response, await response.read())
                yield response
        except (aiohttp.ClientError, OSError, TimeoutError, msgspec.DecodeError) as error:
            raise Unavailable("kubernetes", error) from None

    @asynccontextmanager
    async def socket(
        self, path: str, params: Sequence[tuple[str, str]], protocol: str
    ) -> AsyncIterator[aiohttp.ClientWebSocketResponse]:
        """It may last for days, so it takes none of the pool's connections. The caller answers pings."""
        rest: Any = RESTClientObject(self._configuration)
        async with rest.pool_manager as http:
            try:
                socket = await open_socket(
                    http,
                    self._configuration.host + path,
                    _failure,
                    params=params,
                    protocols=[protocol],
                    autoping=False,
                    headers=await self._identity(),
                    proxy=rest.proxy,
                    server_hostname=rest.server_hostname,
                )
            except (aiohttp.ClientError, OSError, TimeoutError) as error:
                # Its text may quote the query, and with that a user's command.
                raise Unavailable("kubernetes", str(error).partition("?")[0] or error) from None
            async with closing(socket):
                yield socket

    async def _identity(self) -> dict[str, str]:
        credentials = (await self._configuration.auth_settings()).values()
        return {"User-Agent": "phalanx"} | {each["key"]: each["value"] for each in credentials}


@asynccontextmanager
async def connect(settings: KubernetesSettings) -> AsyncIterator[Kubernetes]:
    access = await load_access(settings)
    async with access.api:
        refreshing = asyncio.create_task(access.keep_fresh())
        try:
            yield Kubernetes(access, settings.request_timeout_seconds)
        finally:
            refreshing.cancel()


def decode(text: bytes) -> Object:
    """The API server takes objects that are nested far deeper than Python recurses by default."""
    try:
        return _decode(text)
    except RecursionError:
        sys.setrecursionlimit(_DEEPEST + (usual := sys.getrecursionlimit()))
        try:
            return _decode(text)
        finally:
            sys.setrecursionlimit(usual)


def _failure(response: aiohttp.ClientResponse, body: bytes) -> Exception:
    hint = response.headers.get("Retry-After", "")
    refusal = Refused(response.status, body, float(hint) if hint.isdecimal() else 1)
    # A proxy's 404 must not pass for the API server's word that something does not exist.
    is_stray = response.status == 404 and not refusal.reason and "Audit-Id" not in response.headers
    if is_stray or response.status in (401, 408) or response.status >= 500:
        return Unavailable("kubernetes", refusal)
    return refusal


def _status_object(body: bytes) -> Object:
    try:
        decoded = msgspec.json.decode(body)
    except (msgspec.DecodeError, UnicodeDecodeError):
        return {}
    return decoded if isinstance(decoded, dict) else {}
