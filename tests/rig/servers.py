"""Servers of a test's own, on loopback, for it to demote, freeze and kill."""

import asyncio
import contextlib
import os
import pwd
import re
import shutil
import signal
import socket
import subprocess
import tempfile
from pathlib import Path

import asyncpg
import psutil
from redis.asyncio import Redis
from redis.exceptions import RedisError

from phalanx.sandbox.downloads import program
from tests.rig.object_store import free_port
from tests.rig.waiting import until
from tests.web.tools import find_tool

_GUIDE = (Path(__file__).parents[2] / "docs/guides/servers.md").read_text()
ACL, CLUSTER_ACL, SENTINEL_ACL = re.findall(r"^ACL SETUSER phalanx (.*?) *(?:#.*)?$", _GUIDE, re.MULTILINE)
"""The rights in Redis that the guide lists."""

_NOBODY = pwd.getpwnam("nobody") if os.geteuid() == 0 else None
"""Postgres and PgBouncer refuse to run as root."""
_UNPRIVILEGED = {"user": _NOBODY.pw_uid, "group": _NOBODY.pw_gid} if _NOBODY else {}


def listens(port):
    with socket.socket() as probe:
        return probe.connect_ex(("127.0.0.1", port)) == 0


class Server:
    def __init__(self, command, folder, port, **options):
        self.port, self.address, self.folder = port, f"127.0.0.1:{port}", folder
        self.log = folder / f"{port}.log"
        with self.log.open("ab") as log:
            self._process = subprocess.Popen(
                list(map(str, command)), cwd=folder, stdout=log, stderr=log, **options
            )

    async def listening(self):
        def is_up():
            assert self._process.poll() is None, self.log.read_text()
            return listens(self.port)

        await until(is_up)
        return self

    def freeze(self):
        """Its connections stay open, and the kernel still acknowledges what is sent on them."""
        self._signal(signal.SIGSTOP)

    def thaw(self):
        self._signal(signal.SIGCONT)

    def kill(self):
        self._signal(signal.SIGKILL)
        self._process.wait()

    def _signal(self, number):
        if self._process.poll() is None:
            self._process.send_signal(signal.SIGSTOP)
            parent = psutil.Process(self._process.pid)
            for process in (*parent.children(), parent):
                with contextlib.suppress(psutil.NoSuchProcess):
                    process.send_signal(number)


class Postgres(Server):
    @property
    def url(self):
        return f"postgresql://phalanx@{self.address}/postgres"

    async def sql(self, *statements):
        """The first value that the last one gives."""
        connection = await asyncpg.connect(self.url)
        try:
            return [await connection.fetchval(statement) for statement in statements][-1]
        finally:
            connection.terminate()

    async def answers(self, statement="SELECT true"):
        with contextlib.suppress(OSError, asyncpg.PostgresError):
            return await self.sql(statement)

    async def set(self, name, value):
        await self.sql(f"ALTER SYSTEM SET {name} = '{value}'", "SELECT pg_reload_conf()")
        await until(lambda: self.answers(f"SELECT current_setting('{name}') = '{value}'"))

    async def promote(self):
        await self.set("synchronous_standby_names", "")
        assert await self.sql("SELECT pg_promote()")


class RedisServer(Server):
    async def call(self, *command):
        async with Redis(host="127.0.0.1", port=self.port, protocol=2, decode_responses=True) as client:
            return await client.execute_command(*command)

    async def info(self, name):
        with contextlib.suppress(RedisError):
            return (await self.call("INFO")).get(name)


class Servers:
    def __init__(self, folder):
        self._folder = folder
        self._started = []

    async def start(self, command, port, kind=Server, **options):
        self._started.append(kind(command, self._folder, port, **options))
        return await self._started[-1].listening()

    async def postgres(self, standby_of=None):
        port, tools = free_port(), (await asyncio.to_thread(program, "postgres")).parent
        data = self._folder / f"postgres-{port}"
        make = [tools / "initdb", "--username=phalanx", "--auth=trust", "--encoding=UTF8", "--locale=C"]
        if standby_of:
            make = [
                tools / "pg_basebackup",
                "-d",
                standby_of.url,
                "--write-recovery-conf",
                "--checkpoint=fast",
            ]
        await asyncio.to_thread(
            subprocess.run, [*make, "--no-sync", "-D", data], cwd=self._folder, check=True, **_UNPRIVILEGED
        )
        flags = ["-h", "127.0.0.1", "-p", port, "-k", "", "-F", "--shared_buffers=16MB"]
        server = await self.start([tools / "postgres", "-D", data, *flags], port, Postgres, **_UNPRIVILEGED)
        await until(server.answers)
        if standby_of:
            await standby_of.set("synchronous_standby_names", "*")
            await until(lambda: standby_of.sql("SELECT sync_state = 'sync' FROM pg_stat_replication"))
        return server

    async def pgbouncer(self, target, **settings):
        """In transaction mode, with one database, `postgres`. `target` is libpq's words for the server."""
        port = free_port()
        settings = {
            "listen_addr": "127.0.0.1",
            "listen_port": port,
            "unix_socket_dir": "",
            "auth_type": "any",
            "pool_mode": "transaction",
            "server_round_robin": 1,
            **({"user": _NOBODY.pw_name} if _NOBODY else {}),
            **settings,
        }
        lines = "".join(f"{key} = {value}\n" for key, value in settings.items())
        (self._folder / f"{port}.ini").write_text(f"[databases]\npostgres = {target}\n[pgbouncer]\n{lines}")
        return await self.start([find_tool("pgbouncer"), f"{port}.ini"], port)

    async def redis(self, *lines, name="redis-server", flags=()):
        port = free_port()
        usual = ["bind 127.0.0.1", f"port {port}"]
        if not flags:
            usual += ['save ""', f"dbfilename {port}.rdb", "repl-diskless-sync-delay 0"]
        (self._folder / f"{port}.conf").write_text("\n".join([*usual, *lines, ""]))
        return await self.start(
            [await asyncio.to_thread(program, name), f"{port}.conf", *flags], port, RedisServer
        )

    async def redis_pair(self, *lines, name="redis-server"):
        master = await self.redis(*lines, name=name)
        replica = await self.redis(f"replicaof 127.0.0.1 {master.port}", *lines, name=name)

        async def is_in_step():
            return await replica.info("master_link_status") == "up"

        await until(is_in_step)
        return master, replica

    async def sentinel(self, master, *lines, name="redis-server"):
        """One that decides alone, and calls the master `main`."""
        watch = [
            f"sentinel monitor main 127.0.0.1 {master.port} 1",
            "sentinel down-after-milliseconds main 1000",
        ]
        return await self.redis(*watch, *lines, name=name, flags=["--sentinel"])

    async def redis_cluster(self, *lines, name="redis-server"):
        """Two masters, each with half of the slots, and then a replica of each."""
        buses = [free_port() for _ in range(4)]
        usual = ["cluster-enabled yes", "cluster-node-timeout 3000", *lines]
        nodes = [
            await self.redis(*usual, f"cluster-port {bus}", f"cluster-config-file {bus}.nodes", name=name)
            for bus in buses
        ]
        for place, node in enumerate(nodes):
            await node.call("CLUSTER", "SET-CONFIG-EPOCH", place + 1)
        for place, node in enumerate(nodes[:2]):
            await node.call("CLUSTER", "ADDSLOTSRANGE", place * 8192, place * 8192 + 8191)
        for node in nodes:
            for other, bus in zip(nodes, buses, strict=True):
                await node.call("CLUSTER", "MEET", "127.0.0.1", other.port, bus)

        async def follows(replica, master):
            with contextlib.suppress(RedisError):
                if await replica.info("role") == "master":
                    await replica.call("CLUSTER", "REPLICATE", await master.call("CLUSTER", "MYID"))
                states = [await node.call("CLUSTER", "INFO") for node in nodes]
                is_whole = all("cluster_state:ok" in state for state in states)
                return is_whole and await replica.info("master_link_status") == "up"

        await asyncio.gather(
            until(lambda: follows(nodes[2], nodes[0])), until(lambda: follows(nodes[3], nodes[1]))
        )
        return nodes

    def close(self):
        for server in self._started:
            server.kill()


@contextlib.contextmanager
def own_servers():
    """Their folder is not pytest's, which only its owner may enter."""
    folder = Path(tempfile.mkdtemp(prefix="phalanx-servers-"))
    if _NOBODY:
        os.chown(folder, _NOBODY.pw_uid, _NOBODY.pw_gid)
    servers = Servers(folder)
    try:
        yield servers
    finally:
        servers.close()
        shutil.rmtree(folder)
