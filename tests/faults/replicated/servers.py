"""What the replicas of every server have in common: a host, a folder, a small disk, and a way to end."""

import asyncio
import contextlib
import os
import signal
import subprocess

from phalanx.sandbox import processes
from phalanx.sandbox.folder import Folder
from phalanx.sandbox.stopping import stop_signal
from tests.faults.crew import PATIENCE_SECONDS
from tests.faults.replicated.network import run
from tests.rig.waiting import until

_DISK = "size=2g"


class Replica:
    def __init__(self, network, root, server, number):
        self.server = server
        self.number = number
        self.host = network.add(f"{server}-{number}")
        self.folder = Folder(root / self.host.name)
        self.folder.path.mkdir()
        self.folder.adopt()
        run("mount", "-t", "tmpfs", "-o", _DISK, "disk", self.folder.data)

    def tear_down(self):
        processes.end(self.folder, dict.fromkeys(processes.running(self.folder), signal.SIGKILL))
        run("umount", "--lazy", self.folder.data)

    async def kill(self):
        await asyncio.to_thread(processes.end, self.folder, {self.server: signal.SIGKILL})

    async def stop(self):
        await asyncio.to_thread(processes.end, self.folder, {self.server: stop_signal(self.server)})

    @contextlib.asynccontextmanager
    async def disk_full(self):
        """The disk shrinks to what it holds."""

        def shrink():
            disk = os.statvfs(self.folder.data)
            size = max(1, disk.f_blocks - disk.f_bfree) * disk.f_frsize
            command = ["mount", "-o", f"remount,size={size}", self.folder.data]
            return subprocess.run(command, capture_output=True, check=False).returncode == 0

        await until(shrink)
        try:
            yield
        finally:
            run("mount", "-o", f"remount,{_DISK}", self.folder.data)


class Replicated:
    """A subclass starts one replica, tells when all are in step, and lists its faults.

    Its faults come one at a time, each after `restore`, as an operator would want it. So no server loses what
    it has acknowledged, apart from Redis.
    """

    server = ""
    count = 0

    def __init__(self, network, sandbox, random):
        self.memory = sandbox.folder.recall()
        self.port = sandbox.port(self.server)
        root = sandbox.folder.path.parent
        self.replicas = [Replica(network, root, self.server, each + 1) for each in range(self.count)]
        self.hosts = [replica.host for replica in self.replicas]
        self.addresses = [f"{host.address}:{self.port}" for host in self.hosts]
        self._network = network
        self._sandbox = sandbox
        self._random = random

    async def restore(self):
        async def is_whole():
            ended = [each for each in self.replicas if not processes.find(each.folder, self.server)]
            await asyncio.gather(*(each.host.perform(self.start(each)) for each in ended))
            if not (in_step := await self.is_in_step()):
                await asyncio.sleep(0.3)
            return in_step

        async def describe():
            return f"the replicas of {self.server} are not in step"

        await until(is_whole, PATIENCE_SECONDS, describe)

    async def a_while(self):
        """Some faults end before any time-out notices them, and some outlast most."""
        await asyncio.sleep(self._random.choice([1, 2, 4, 7, 12]))

    def ending(self, choose, how):
        async def fault():
            await how(await choose())
            await self.a_while()
            return True

        return fault

    def during(self, choose, trouble):
        """`trouble` makes a context manager, of either kind, from the chosen replica."""

        async def fault():
            async with contextlib.AsyncExitStack() as stack:
                context = trouble(await choose())
                if isinstance(context, contextlib.AbstractAsyncContextManager):
                    await stack.enter_async_context(context)
                else:
                    stack.enter_context(context)
                await self.a_while()
            return True

        return fault

    def isolating(self, replica):
        return self._network.isolating(replica.host)

    async def any_one(self):
        return self._random.choice(self.replicas)
