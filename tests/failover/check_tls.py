"""Sentinels and a cluster, over TLS."""

import pytest

from tests.failover.inventories import both_ends
from tests.rig.object_store import free_port


@pytest.fixture
def keys(sandbox):
    return sandbox.folder.keys


def over_tls(keys, port):
    files = {"cert": "server.crt", "key": "server.key", "ca-cert": "ca.crt"}
    lines = [f"tls-{kind}-file {keys / name}" for kind, name in files.items()]
    return *lines, f"tls-port {port}", "tls-auth-clients no", "tls-replication yes"


async def test_sentinels(servers, keys):
    master, sentinel = free_port(), free_port()
    server = await servers.redis(*over_tls(keys, master))
    watch = f"sentinel monitor main 127.0.0.1 {master} 1"
    await servers.redis(watch, *over_tls(keys, sentinel), flags=["--sentinel"])

    async with both_ends(f"rediss+sentinel://127.0.0.1:{sentinel}/main/3?ssl_ca_certs={keys / 'ca.crt'}"):
        assert (await server.info("db3"))["keys"] > 0


async def test_a_cluster(servers, keys):
    port = free_port()
    cluster = ["cluster-enabled yes", "tls-cluster yes", f"cluster-port {free_port()}"]
    node = await servers.redis(*cluster, *over_tls(keys, port))
    await node.call("CLUSTER", "ADDSLOTSRANGE", 0, 16383)

    async with both_ends(f"rediss+cluster://127.0.0.1:{port}?ssl_ca_certs={keys / 'ca.crt'}"):
        assert await node.call("DBSIZE") > 0
