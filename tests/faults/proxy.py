"""Stands between the services and the sandbox's API server, and spoils calls on demand."""

import asyncio
import contextlib
import json
from pathlib import Path

import aiohttp
import yaml
from aiohttp import web

from tests.rig.api import session_for

WRITE_FAULTS = (
    "500",
    "429",
    "500 after it took effect",
    "time-out",
    "time-out after it took effect",
    "reset",
)
WATCH_FAULTS = ("EOF", "EOF within a line", "410", "429")

_EXPIRED = {"type": "ERROR", "object": {"kind": "Status", "code": 410, "reason": "Expired"}}
_PASSED_ON = ("Retry-After", "Audit-Id", "Content-Type")
_SILENCE_SECONDS = 2
"""A watch that is about to expire first loses its events for this long."""


class Proxy:
    def __init__(self, session):
        self.write_faults = []
        """What happens to each of the next writes to pods. None lets one pass."""
        self.throttled_watches = 0
        self._session = session
        self.watches = set()

    def cut_watches(self, how):
        """Returns how many there were."""
        watches, self.watches = self.watches, set()
        for cut in watches:
            cut.set_result(how)
        self.throttled_watches = 2 * len(watches) if how == "429" else 0
        return len(watches)

    async def handle(self, request):
        try:
            if "watch" in request.query:
                return await self._watch(request)
            is_write = request.method != "GET" and "/pods" in request.path and "dryRun" not in request.query
            return await self._call(
                request, self.write_faults.pop(0) if is_write and self.write_faults else None
            )
        except (aiohttp.ClientError, OSError):
            return _reset(request)

    async def _call(self, request, fault):
        if fault is None or fault.endswith("took effect") or fault == "reset":
            async with self._forward(request, await request.read()) as answer:
                body = await answer.read()
        if fault is None:
            hint = {name: answer.headers[name] for name in _PASSED_ON if name in answer.headers}
            return web.Response(status=answer.status, body=body, headers=hint)
        if fault.startswith("time-out"):
            await asyncio.Future()
        if fault == "reset":
            return _reset(request)
        return _throttled() if fault == "429" else web.json_response({"message": "etcd is away"}, status=500)

    async def _watch(self, request):
        if self.throttled_watches:
            self.throttled_watches -= 1
            return _throttled()
        async with self._forward(request, None) as answer:
            response = web.StreamResponse(status=answer.status)
            await response.prepare(request)
            cut, copying = asyncio.Future(), asyncio.create_task(_copy(answer, response))
            self.watches.add(cut)
            try:
                await asyncio.wait([cut, copying], return_when=asyncio.FIRST_COMPLETED)
            finally:
                self.watches.discard(cut)
                copying.cancel()
            how = cut.result() if cut.done() else None
            if how == "410":
                await asyncio.sleep(_SILENCE_SECONDS)
                await response.write(json.dumps(_EXPIRED).encode() + b"\n")
            elif how == "EOF within a line":
                await response.write(b'{"type": "MODIFIED", "object": {"meta')
            return response

    def _forward(self, request, body):
        headers = {name: request.headers.get(name, "") for name in ("Authorization", "Content-Type")}
        headers |= {"Accept": request.headers.get("Accept", "*/*")}
        return self._session.request(request.method, request.rel_url, data=body or None, headers=headers)


async def _copy(answer, response):
    with contextlib.suppress(aiohttp.ClientError, OSError):
        async for line in answer.content:
            await response.write(line)


def _throttled():
    return web.Response(
        status=429, text="Too many requests, please try again later.", headers={"Retry-After": "1"}
    )


def _reset(request):
    if request.transport is not None:
        request.transport.abort()
    return web.Response(status=502)


@contextlib.asynccontextmanager
async def proxying(phalanx, address="127.0.0.1"):
    """Services that start from now on reach Kubernetes through the proxy, under their own token."""
    real = phalanx.settings.kubernetes.kubeconfig
    async with session_for(real) as session:
        proxy = Proxy(session)
        server = web.Server(proxy.handle, access_log=None, handler_cancellation=True)
        runner = web.ServerRunner(server, shutdown_timeout=0.1)
        await runner.setup()
        await web.TCPSite(runner, address, 0).start()
        document = yaml.safe_load(Path(real).read_text())
        document["clusters"][0]["cluster"] = {"server": f"http://{address}:{runner.addresses[0][1]}"}
        (phalanx.folder / "kubeconfig").write_text(yaml.safe_dump(document))
        phalanx.configure(kubernetes={"kubeconfig": str(phalanx.folder / "kubeconfig")})
        try:
            yield proxy
        finally:
            await runner.cleanup()
