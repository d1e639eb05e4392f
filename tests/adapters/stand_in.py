"""A client for a server that answers what a real API server cannot be made to."""

import contextlib
import json

from aiohttp import web
from aiohttp.test_utils import TestServer

from phalanx.adapters.kubernetes.client import connect
from phalanx.config.settings import KubernetesSettings


@contextlib.asynccontextmanager
async def answered_by(handler, folder, user=None):
    application = web.Application()
    application.router.add_get("/{path:.*}", handler)
    async with (
        TestServer(application, host="127.0.0.1") as server,
        client_of(server.port, folder, user) as client,
    ):
        yield client


def client_of(port, folder, user=None, **settings):
    kubeconfig = {
        "clusters": [{"name": "c", "cluster": {"server": f"http://127.0.0.1:{port}"}}],
        "contexts": [{"name": "c", "context": {"cluster": "c", "user": "u"}}],
        "users": [{"name": "u", "user": user or {}}],
        "current-context": "c",
    }
    (folder / "kubeconfig").write_text(json.dumps(kubeconfig))
    return connect(KubernetesSettings(kubeconfig=str(folder / "kubeconfig"), **settings))
