"""What a watch makes of a 404."""

import contextlib
import json

import pytest
from aiohttp import web
from aiohttp.test_utils import TestServer

from phalanx.adapters.kubernetes.client import connect
from phalanx.adapters.kubernetes.watching import Interrupted, Listed, watch
from phalanx.config.settings import KubernetesSettings
from phalanx.model.errors import Unavailable


@contextlib.asynccontextmanager
async def behind_a_broken_proxy(folder):
    """A client whose every request gets a proxy's own 404."""
    async with TestServer(web.Application(), host="127.0.0.1") as proxy:
        kubeconfig = {
            "clusters": [{"name": "c", "cluster": {"server": f"http://127.0.0.1:{proxy.port}"}}],
            "contexts": [{"name": "c", "context": {"cluster": "c"}}],
            "current-context": "c",
        }
        (folder / "kubeconfig").write_text(json.dumps(kubeconfig))
        async with connect(KubernetesSettings(kubeconfig=str(folder / "kubeconfig"))) as client:
            yield client


async def first_update(client, path):
    async with contextlib.aclosing(watch(client, path, dict)) as updates:
        return await anext(updates)


@pytest.mark.parametrize("path", ["/api/v1/pods", "/apis/policy/v1/poddisruptionbudgets"])
async def test_a_proxys_404_never_means_that_objects_are_gone(tmp_path, path):
    async with behind_a_broken_proxy(tmp_path) as client:
        assert isinstance(await first_update(client, path), Interrupted)
        with pytest.raises(Unavailable):
            await client.find(f"{path}/name")


async def test_a_kind_that_is_not_installed_has_no_objects(sandbox):
    async with connect(KubernetesSettings(kubeconfig=str(sandbox.kubeconfig))) as client:
        assert await first_update(client, "/apis/example.com/v1/widgets") == Listed([])
