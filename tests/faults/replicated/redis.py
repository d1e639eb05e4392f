"""A master and two replicas, each with a Sentinel beside it."""

import asyncio
import contextlib

from redis.asyncio import Redis as Client
from redis.exceptions import RedisError

from phalanx.sandbox import downloads, probes
from phalanx.sandbox.processes import Launch, serve
from tests.faults.crew import PATIENCE_SECONDS
from tests.faults.replicated.servers import Replica, Replicated
from tests.rig.waiting import until

MASTER = "phalanx"
_SENTINEL_PORT = 26379


class Redis(Replicated):
    server, count = "redis", 3

    async def set_up(self):
        first = self.hosts[0].address
        for replica in self.replicas:
            following = f"replicaof {first} {self.port}\n" * (replica.host.address != first)
            (replica.folder.data / "redis.conf").write_text(
                f"port {self.port}\nprotected-mode no\nsave 2 1\nrepl-diskless-sync-delay 0\n{following}"
            )
            (replica.folder.data / "sentinel.conf").write_text(
                f"port {_SENTINEL_PORT}\nprotected-mode no\nsentinel monitor {MASTER} {first} {self.port} 2\n"
                f"sentinel down-after-milliseconds {MASTER} 1500\nsentinel failover-timeout {MASTER} 4000\n"
            )
        await self.restore()

    @property
    def sentinels(self):
        return [f"{host.address}:{_SENTINEL_PORT}" for host in self.hosts]

    async def start(self, replica):
        for name, port in (("redis", self.port), ("sentinel", _SENTINEL_PORT)):
            command = [downloads.program("redis-server"), replica.folder.data / f"{name}.conf"]
            launch = Launch(command + ["--sentinel"] * (name == "sentinel"), {"LC_ALL": "C"})
            await serve(replica.folder, name, launch, lambda port=port: probes.redis_ready(port))

    async def is_in_step(self):
        return await self._master() is not None

    def faults(self):
        def master():
            return until(self._master, PATIENCE_SECONDS)

        async def tell(port, *command):
            return await self._ask(await master(), port, *command) is not None

        return {
            "master killed": self.ending(master, Replica.kill),
            "master cut off": self.during(master, self.isolating),
            "master demoted": lambda: tell(_SENTINEL_PORT, "SENTINEL", "FAILOVER", MASTER),
            "master's disk full": self.during(master, Replica.disk_full),
            "flush": lambda: tell(self.port, "FLUSHALL"),
        }

    async def _master(self):
        """Once both others follow it."""
        for replica in self.replicas:
            state = await self._ask(replica, self.port, "INFO", "replication") or {}
            if (state.get("role"), state.get("connected_slaves")) == ("master", self.count - 1):
                return replica
        return None

    async def _ask(self, replica, port, *command):
        with contextlib.suppress(RedisError, OSError):
            async with asyncio.timeout(2), Client(host=replica.host.address, port=port, retry=None) as client:
                return await client.execute_command(*command)
