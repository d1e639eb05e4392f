"""Credentials that are broken, or lack a right, give an error that says so."""

import contextlib
from dataclasses import replace

import pytest
from aiohttp import web

from phalanx.adapters.kubernetes.client import Refused, connect
from phalanx.adapters.kubernetes.logs import read_logs
from phalanx.adapters.postgres.database import Database
from phalanx.config.settings import KubernetesSettings
from phalanx.model.errors import InvalidInput, Unavailable
from tests.adapters.stand_in import answered_by
from tests.rig.waiting import until

WITH_CA = b"""
clusters: [{name: c, cluster: {server: "https://127.0.0.1:1", certificate-authority-data: "%s"}}]
contexts: [{name: c, context: {cluster: c}}]
current-context: c"""


@pytest.mark.parametrize(
    "text",
    [b"token: [secret", b"", b"secret", b"- 1", b"\xff\xfe\0", WITH_CA % b"!!a", WITH_CA % b"aGVsbG8="],
)
async def test_a_broken_kubeconfig_is_named_and_not_quoted(tmp_path, text):
    (tmp_path / "kubeconfig").write_bytes(text)

    with pytest.raises(InvalidInput) as caught:
        async with connect(KubernetesSettings(kubeconfig=str(tmp_path / "kubeconfig"))):
            pass

    assert caught.value.field == "kubernetes.kubeconfig"
    assert "secret" not in caught.value.cause


async def test_a_pod_that_may_not_be_read_is_a_refusal_and_no_outage(tmp_path):
    async def forbid(request):
        return web.json_response({"reason": "Forbidden", "message": "cannot get pods"}, status=403)

    async with answered_by(forbid, tmp_path) as client:
        with pytest.raises(Refused, match="403 cannot get pods"):
            await anext(read_logs(client, "ml", "pod", None, None, follow=False))


async def test_a_login_without_a_right_to_a_table_is_told_which(phalanx):
    name = f"{phalanx.prefix}_guest"
    await phalanx.sql(f"CREATE ROLE {name} LOGIN")
    await phalanx.sql(f"GRANT USAGE ON SCHEMA {{store}} TO {name}")
    url = f"postgresql://{name}@{phalanx.sandbox.postgres.rpartition('@')[2]}"
    database = Database(replace(phalanx.settings.postgres, url=url))
    try:
        with pytest.raises(Unavailable, match="permission denied for table jobs"):
            await database.rows("SELECT FROM jobs")
    finally:
        await database.close()


async def test_a_token_is_refreshed_although_its_plugin_failed_once(tmp_path):
    plugin = f"""cd {tmp_path}; echo >>runs; runs=$(wc -l <runs); [ $runs != 2 ] || exit 1
    echo '{{"apiVersion": "v1", "kind": "ExecCredential", "status": {{"token": "t'$runs'"}}}}'"""

    async def take_only_the_third(request):
        return web.json_response({}, status=200 if request.headers["Authorization"] == "Bearer t3" else 401)

    async def is_let_in():
        with contextlib.suppress(Unavailable):
            return await client.request("GET", "/version") == {}

    user = {"exec": {"apiVersion": "v1", "command": "sh", "args": ["-c", plugin]}}
    async with answered_by(take_only_the_third, tmp_path, user) as client:
        await until(is_let_in)


@pytest.mark.parametrize(("no_proxy", "direct"), [("a.example, 127.0.0.0/8", True), ("10.0.0.0/8", False)])
async def test_a_range_in_no_proxy_is_reached_directly(tmp_path, monkeypatch, no_proxy, direct):
    (tmp_path / "kubeconfig").write_bytes(WITH_CA.replace(b', certificate-authority-data: "%s"', b""))
    monkeypatch.setenv("https_proxy", "http://127.0.0.1:2")
    monkeypatch.setenv("no_proxy", no_proxy)

    async with connect(KubernetesSettings(kubeconfig=str(tmp_path / "kubeconfig"))) as client:
        with pytest.raises(Unavailable, match=f"127.0.0.1:{1 if direct else 2}"):
            await client.ping()


async def test_inside_a_pod_a_context_still_leads_to_its_own_cluster(tmp_path, monkeypatch):
    (tmp_path / "kubeconfig").write_bytes(WITH_CA.replace(b', certificate-authority-data: "%s"', b""))
    default = "kubernetes_asyncio.config.kube_config.KUBE_CONFIG_DEFAULT_LOCATION"
    monkeypatch.setattr(default, str(tmp_path / "kubeconfig"))
    monkeypatch.setenv("KUBERNETES_SERVICE_HOST", "127.0.0.2")

    async with connect(KubernetesSettings(context="c")) as client:
        assert client._configuration.host == "https://127.0.0.1:1"
