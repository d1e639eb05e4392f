"""The service processes of one installation. They fork from a server that has done the imports."""

import json
import multiprocessing
import os
import signal

import aiohttp

from tests.faults.launcher import launch
from tests.rig.installation import SERVICES
from tests.rig.waiting import until

PATIENCE_SECONDS = 180

_forking = multiprocessing.get_context("forkserver")
_forking.set_forkserver_preload(
    ["pytest", "phalanx.cli.app", "phalanx.runtime.process", *(f"phalanx.{name}.main" for name in SERVICES)]
)


class Worker:
    def __init__(self, service, config, log, armed, fencing, host):
        self.service = service
        self.host = host
        self.log = log
        self.lawful_exits = set()
        self._pipe, theirs = _forking.Pipe()
        log.touch()
        arguments = service, config, log, theirs, armed, fencing, host
        self._process = _forking.Process(target=launch, args=arguments)
        self._process.start()
        theirs.close()
        self.pid = self._process.pid
        self._sprung = None

    @property
    def exit_code(self):
        return self._process.exitcode

    def arm(self, trap):
        """`trap` is a point and what happens there, or None to disarm."""
        self.sprung()
        self._sprung = None if trap else self._sprung
        self._tell("armed", trap)

    def set_clock(self, offset_seconds):
        self._tell("clock_offset_seconds", offset_seconds)

    def _tell(self, setting, value):
        if self.exit_code is None:
            try:
                self._pipe.send((setting, value))
            except OSError:
                return

    def sprung(self):
        try:
            while self._pipe.poll():
                self._sprung = self._pipe.recv()
        except (EOFError, OSError):
            pass
        if self._sprung and self._sprung[1] == "kill":
            self.lawful_exits.add(-signal.SIGKILL)
        return self._sprung

    def signal(self, number):
        if self.exit_code is None:
            self.lawful_exits |= {signal.SIGTERM: {0}, signal.SIGKILL: {-number}}.get(number, set())
            os.kill(self.pid, number)

    async def end(self, number):
        self.signal(number)
        await until(lambda: self.exit_code is not None, PATIENCE_SECONDS)

    def logged(self, event):
        lines = self.log.read_text().split("\n")[:-1]
        return [json.loads(line) for line in lines if f'"event": "{event}' in line]

    async def health(self, path="/readyz"):
        """The status and the body, or None while it does not listen."""
        for line in self.logged("serving health"):
            try:
                address = self.host.address if self.host else "127.0.0.1"
                url, timeout = f"http://{address}:{line['port']}{path}", aiohttp.ClientTimeout(5)
                async with aiohttp.request("GET", url, timeout=timeout) as response:
                    return response.status, await response.json()
            except (aiohttp.ClientError, TimeoutError):
                pass
        return None

    async def ready(self):
        async def is_ready():
            assert self.exit_code is None, self.last_words()
            return (await self.health() or [None])[0] == 200

        async def describe():
            return f"{self.log.name} is not ready: {await self.health()}"

        await until(is_ready, PATIENCE_SECONDS, describe)

    def last_words(self):
        return f"exited by itself: {self.log.name} with {self.exit_code}: {self.log.read_text()[-3000:]}"


class Crew:
    def __init__(self, phalanx, hosts=(None,)):
        """A service's workers are spread over the hosts. None is this process's own."""
        self._hosts = hosts
        self._phalanx = phalanx
        self._workers = []

    def __enter__(self):
        return self

    def __exit__(self, *_):
        for worker in self._workers:
            worker.signal(signal.SIGKILL)

    def add(self, service, *, armed=None, fencing=True):
        log = self._phalanx.folder / f"{service}-{len(self._workers)}.log"
        host = min(self._hosts, key=[each.host for each in self.living(service)].count)
        self._workers.append(Worker(service, self._phalanx.config, log, armed, fencing, host))
        return self._workers[-1]

    async def start(self, *services):
        workers = [self.add(service) for service in services or SERVICES]
        for worker in workers:
            await worker.ready()
        return workers

    def living(self, service=None):
        return [each for each in self._workers if service in (None, each.service) and each.exit_code is None]

    async def active(self, service):
        """The workers that `workers` shows with a pool."""
        rows = await self._phalanx.sql("SELECT id FROM workers WHERE service = $1 AND pools <> '{}'", service)
        return [each for each in self.living(service) if any(f"-{each.pid}-" in row["id"] for row in rows)]

    def violations(self):
        ended = [worker for worker in self._workers if worker.exit_code is not None]
        for worker in ended:
            worker.sprung()
        return [worker.last_words() for worker in ended if worker.exit_code not in worker.lawful_exits]
