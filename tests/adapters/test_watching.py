"""What a list or a watch makes of pages and of a 404."""

import contextlib

import pytest
from aiohttp import web

from phalanx.adapters.kubernetes.client import connect
from phalanx.adapters.kubernetes.watching import Interrupted, Listed, list_all, watch
from phalanx.config.settings import KubernetesSettings
from phalanx.model.errors import Unavailable
from tests.adapters.stand_in import answered_by


async def broken_proxy(request):
    return web.Response(status=404)


def pages(last, failing=None):
    async def answer(request):
        page = int(request.query.get("continue", 0))
        metadata = {"resourceVersion": "7", "continue": "" if page == last else str(page + 1)}
        items = [{"n": 100 * page + n} for n in range(100)]
        return web.json_response(
            {"items": items, "metadata": metadata}, status=500 if page == failing else 200
        )

    return answer


async def first_update(client, path):
    async with contextlib.aclosing(watch(client, path, dict)) as updates:
        return await anext(updates)


@pytest.mark.parametrize("path", ["/api/v1/pods", "/apis/policy/v1/poddisruptionbudgets"])
async def test_a_proxys_404_never_means_that_objects_are_gone(tmp_path, path):
    async with answered_by(broken_proxy, tmp_path) as client:
        assert isinstance(await first_update(client, path), Interrupted)
        with pytest.raises(Unavailable):
            await client.find(f"{path}/name")


async def test_a_kind_that_is_not_installed_has_no_objects(sandbox):
    async with connect(KubernetesSettings(kubeconfig=str(sandbox.kubeconfig))) as client:
        assert await first_update(client, "/apis/example.com/v1/widgets") == Listed([])


async def test_a_list_has_every_page_in_order(tmp_path):
    async with answered_by(pages(last=3), tmp_path) as client:
        assert await list_all(client, "/things", lambda item: item["n"]) == (list(range(400)), "7")


async def test_a_list_with_a_failed_page_is_no_list(tmp_path):
    async with answered_by(pages(last=3, failing=2), tmp_path) as client:
        with pytest.raises(Unavailable):
            await list_all(client, "/things", dict)
