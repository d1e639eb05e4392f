"""A webhook's other end, which checks each request with the Standard Webhooks library."""

import asyncio
import base64
import contextlib
import secrets

from aiohttp import web
from standardwebhooks import Webhook


def new_secret():
    return f"whsec_{base64.b64encode(secrets.token_bytes(32)).decode()}"


class Receiver:
    def __init__(self):
        self.secret = new_secret()
        self.url = ""
        self.answers = asyncio.Event()
        self.answers.set()
        self.statuses = []
        """For the next requests. After them, 204."""
        self.headers = {}
        self.requests = []
        """The id and the message of each."""

    def webhook(self, name, **more):
        return {"name": name, "url": self.url, "secret": self.secret} | more

    def types(self, job):
        return [message["type"] for _, message in self.requests if message["data"]["name"] == job]

    async def handle(self, request):
        message = Webhook(self.secret).verify(await request.read(), dict(request.headers))
        self.requests.append((request.headers["webhook-id"], message))
        await self.answers.wait()
        return web.Response(status=self.statuses.pop(0) if self.statuses else 204, headers=self.headers)


@contextlib.asynccontextmanager
async def receiving():
    receiver, application = Receiver(), web.Application()
    application.router.add_route("*", "/{path:.*}", receiver.handle)
    runner = web.AppRunner(application, handler_cancellation=True, shutdown_timeout=0.1, access_log=None)
    await runner.setup()
    try:
        await web.TCPSite(runner, "127.0.0.1", 0).start()
        receiver.url = f"http://127.0.0.1:{runner.addresses[0][1]}/private-path?token=private-token"
        yield receiver
    finally:
        await runner.cleanup()
