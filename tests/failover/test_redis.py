"""The inventory follows the master, with no right beyond those that the guide lists."""

import asyncio
import contextlib

import pytest

from phalanx.adapters.redis.inventory import open_inventory
from phalanx.config.settings import RedisSettings
from phalanx.model.errors import Unavailable
from tests.failover.inventories import both_ends
from tests.rig.object_store import free_port
from tests.rig.servers import ACL, CLUSTER_ACL, SENTINEL_ACL

LOGIN = "phalanx:PASSWORD@"


@pytest.fixture
def name():
    return "redis-server"


async def refusals(*servers):
    """What the ACLs have denied, but for the client's greetings, which it does without."""
    entries = [entry for server in servers for entry in await server.call("ACL", "LOG")]
    return {entry[entry.index("object") + 1] for entry in entries} - {
        "client|setinfo",
        "client|maint_notifications",
    }


@contextlib.asynccontextmanager
async def moving_address(server):
    """As a name in DNS: `.target` says where new connections go, and old ones stay where they are."""

    async def copy(reader, writer):
        with contextlib.closing(writer), contextlib.suppress(OSError):
            while data := await reader.read(65536):
                writer.write(data)

    async def relay(reader, writer):
        answers, questions = await asyncio.open_connection("127.0.0.1", front.target.port)
        await asyncio.gather(copy(reader, questions), copy(answers, writer))

    async with await asyncio.start_server(relay, "127.0.0.1", 0) as front:
        front.target = server
        yield front


async def test_a_demoted_server_is_left(servers, name):
    master, replica = await servers.redis_pair(f"user phalanx {ACL}", name=name)
    async with (
        moving_address(master) as front,
        both_ends(f"redis://{LOGIN}127.0.0.1:{front.sockets[0].getsockname()[1]}") as ends,
    ):
        await replica.call("REPLICAOF", "NO", "ONE")
        await master.call("REPLICAOF", "127.0.0.1", replica.port)
        with pytest.raises(Unavailable, match="no longer the master"):
            await ends.reader.ping()

        front.target = replica

        await ends.agree()
    assert await refusals(master, replica) == set()


async def test_the_sentinel_that_knows_of_the_latest_failover_is_believed(servers, name):
    """The old master still takes writes, and a sentinel that is cut off with it still names it."""
    old, new = (
        await servers.redis(f"user phalanx {ACL}", name=name),
        await servers.redis(f"user phalanx {ACL}", name=name),
    )
    behind = await servers.sentinel(old, f"user phalanx {SENTINEL_ACL}", name=name)
    ahead = await servers.sentinel(
        new, f"user phalanx {SENTINEL_ACL}", "sentinel config-epoch main 1", name=name
    )
    ahead.freeze()
    hosts = f"127.0.0.1:{free_port()},{behind.address},{ahead.address}"
    url = f"redis+sentinel://{LOGIN}{hosts}/main?sentinel_username=phalanx&sentinel_password=PASSWORD"
    async with open_inventory(RedisSettings(url=url), "test") as inventory:
        await inventory.ping()
        assert (await old.call("DBSIZE"), await new.call("DBSIZE")) == (1, 0)

        ahead.thaw()

        with pytest.raises(Unavailable, match="no longer the master"):
            await inventory.ping()
        await inventory.ping()
        assert await new.call("DBSIZE") == 1
    assert await refusals(behind, ahead) == set()
    async with open_inventory(RedisSettings(url=url.replace("/main", "/other")), "test") as inventory:
        with pytest.raises(Unavailable, match=r'names the master "other".*No such master'):
            await inventory.ping()


async def test_a_cluster_is_followed_through_a_failover(servers, name):
    nodes = await servers.redis_cluster(f"user phalanx {ACL} {CLUSTER_ACL}", name=name)
    async with both_ends(f"redis+cluster://{LOGIN}{','.join(node.address for node in nodes)}") as ends:
        place = 0 if await nodes[0].call("DBSIZE") else 1
        master, other, replica = nodes[place], nodes[1 - place], nodes[2 + place]
        async with open_inventory(RedisSettings(url=f"redis://{other.address}"), "test") as mistaken:
            with pytest.raises(Unavailable, match=r"start redis.url with redis\+cluster://"):
                await mistaken.ping()

        master.kill()
        await replica.call("CLUSTER", "FAILOVER", "TAKEOVER")

        await ends.agree()
    assert await refusals(other, replica) == set()


async def test_an_acl_that_is_too_narrow_is_named(servers, name):
    server = await servers.redis("user phalanx on >PASSWORD ~other:* +@all", name=name)
    async with open_inventory(RedisSettings(url=f"redis://{LOGIN}{server.address}"), "test") as inventory:
        with pytest.raises(Unavailable, match="ACL is too narrow"):
            await inventory.ping()
