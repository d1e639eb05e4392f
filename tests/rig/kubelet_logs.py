"""A stand-in for the log endpoint of a simulated node's kubelet, which the real API server calls."""

import asyncio
import contextlib
import ssl

from aiohttp import web


class KubeletLogs:
    def __init__(self):
        self.answers = asyncio.Event()
        self.answers.set()
        self.exits = asyncio.Event()
        """Set it, and the streams that are followed end."""
        self.has_forgotten = False
        self.breaks = 0
        """So many of the next streams are cut."""
        self.requests = self.followers = 0

    async def handle(self, request):
        self.requests += 1
        await self.answers.wait()
        if self.has_forgotten:
            return web.Response(text="unable to retrieve container logs for containerd://0af3")
        response = web.StreamResponse()
        await response.prepare(request)
        await response.write(b"first words\n")
        if request.query.get("follow") and self.breaks:
            self.breaks -= 1
            request.transport.abort()
            return response
        if request.query.get("follow"):
            self.followers += 1
            try:
                await self.exits.wait()
            finally:
                self.followers -= 1
        if self.exits.is_set():
            await response.write(b"last words\n")
        return response


@contextlib.asynccontextmanager
async def kubelet_logs(installation, node):
    kubelet, application = KubeletLogs(), web.Application()
    application.router.add_get("/containerLogs/{rest:.*}", kubelet.handle)
    runner = web.AppRunner(application, handler_cancellation=True, shutdown_timeout=0.1)
    keys, tls = installation.sandbox.folder.keys, ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
    tls.load_cert_chain(keys / "server.crt", keys / "server.key")
    await runner.setup()
    try:
        await web.TCPSite(runner, "127.0.0.1", 0, ssl_context=tls).start()
        status = {
            "addresses": [{"type": "InternalIP", "address": "127.0.0.1"}],
            "daemonEndpoints": {"kubeletEndpoint": {"Port": runner.addresses[0][1]}},
        }
        await installation.cluster.patch(f"/api/v1/nodes/{node}/status", {"status": status})
        yield kubelet
    finally:
        await runner.cleanup()
