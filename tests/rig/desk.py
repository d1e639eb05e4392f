"""An installation that many tests share, seen by a user who has only Kafka and the reader role."""

import asyncio
import contextlib
import io
import json
import os
import sys
import threading
from dataclasses import dataclass
from unittest.mock import patch

import pytest
import yaml

from phalanx.cli.app import main
from tests.rig.installation import installed
from tests.rig.people import person, served_port
from tests.rig.provider import free_port

WAYS = ("direct", "api")
only_direct = pytest.mark.parametrize("shared_desk", WAYS[:1], indirect=True)
"""For what has no meaning after a login."""


@dataclass
class Result:
    code: int
    out: str
    err: str

    @property
    def json(self):
        return json.loads(self.out)


def command(*arguments, stdin=""):
    """Runs `phalanx` in this process."""
    out, err = io.TextIOWrapper(io.BytesIO(), encoding="utf-8"), io.StringIO()
    with (
        patch.multiple(sys, stdout=out, stderr=err, stdin=io.TextIOWrapper(io.BytesIO(stdin.encode()))),
        patch.object(sys, "argv", ["phalanx", *map(str, arguments)]),
        pytest.raises(SystemExit) as ended,
    ):
        main()
    out.flush()
    return Result(ended.value.code or 0, out.buffer.getvalue().decode(), err.getvalue())


class Desk:
    """Two nodes of 8 GPUs and 64 cores. The queues `vision` and `speech` are below `research`."""

    def __init__(self, installation, loop):
        self.installation = installation
        self.namespace = installation.namespace
        self.config = installation.folder / "user.yaml"
        self.api, self._api_port = None, free_port()
        self._loop = loop

    def run(self, coroutine):
        return asyncio.run_coroutine_threadsafe(coroutine, self._loop).result()

    def job(self, name, **wanted):
        return self.run(self.installation.job(name, **wanted))

    def rows(self, view, count=None, **wanted):
        return self.run(self.installation.rows(view, count, **wanted))

    def submit(self, name, *roles, until=None, **fields):
        self.run(self.installation.submit(name, *roles, **fields))
        return self.job(name, run_id=fields.get("runId", ""), **(until or {}))

    def until(self, condition):
        return self.run(self.installation.until(condition))

    def clear(self):
        """Cancels what a test left, and waits until the nodes are empty."""
        for job in self.run(self.installation.sql("SELECT * FROM jobs WHERE finished_at IS NULL")):
            fields = {"namespace": job["namespace"], "runId": job["run_id"]}
            self.run(self.installation.command("cancel", job["name"], **fields))

        async def is_idle():
            unfinished = "SELECT FROM {} WHERE finished_at IS NULL"
            return not await self.installation.sql(
                " UNION ALL ".join(map(unfinished.format, ("jobs", "pods")))
            )

        self.until(is_idle)

    async def open_api(self):
        """Again, it replaces the process that served it."""
        if self.api:
            self._api.kill()
            self._api.wait()
        self._api = self.installation.spawn(
            "api", env=os.environ | {"PHALANX_API__PORT": str(self._api_port)}
        )
        self.api = f"http://127.0.0.1:{await served_port(self.installation, self._api.log, 'the API')}"

    def log_in(self, environment):
        """As an administrator, who from then on has no config."""
        self.run(self.open_api())
        self.person = self.run(person(self.installation.cluster, self.namespace, "admin", everywhere=True))
        environment.delenv("PHALANX_CONFIG")
        environment.setenv("XDG_CONFIG_HOME", str(self.installation.folder))
        environment.setenv("KUBECONFIG", str(self.person.kubeconfig(self.installation.folder / "kubeconfig")))
        assert command("login", self.api).code == 0

    async def open(self, **sections):
        phalanx, prefix = self.installation, self.installation.prefix
        phalanx.configure(
            **sections,
            kafka={"intakeTopics": [{"name": f"{prefix}.speech", "queues": ["speech"]}]},
            queues=[
                {"name": "research"},
                {"name": "vision", "parent": "research", "min": {"nvidia.com/gpu": 8}},
                {"name": "speech", "parent": "research", "max": {"nvidia.com/gpu": 12}},
            ],
        )
        self.services = phalanx.spawn("all")
        for name in ("n1", "n2"):
            await phalanx.cluster.add_node(name, cpu=64, memory="256Gi", gpus=8)
        await phalanx.sql(f"CREATE ROLE {prefix} LOGIN IN ROLE phalanx_reader")
        user = {
            "kafka": {"bootstrapServers": phalanx.sandbox.kafka, "topicPrefix": prefix},
            "postgres": {
                "url": f"postgresql://{prefix}@{phalanx.sandbox.postgres.partition('@')[2]}",
                "viewSchema": prefix,
            },
        }
        self.config.write_text(yaml.safe_dump(user))
        await phalanx.rows("queues", name="vision", resource="memory")
        await phalanx.rows("workers", service="scheduler", pools=["default"])
        await phalanx.rows("workers", service="observer", pools=["default"])


@contextlib.contextmanager
def at_a_desk(sandbox, folder, way="direct", **sections):
    """The installation's own connections live on another thread, which leaves this one to the commands."""
    loop, stack = asyncio.new_event_loop(), contextlib.AsyncExitStack()
    thread = threading.Thread(target=loop.run_forever)
    thread.start()
    try:
        opening = stack.enter_async_context(installed(sandbox, folder))
        desk = Desk(asyncio.run_coroutine_threadsafe(opening, loop).result(), loop)
        desk.run(desk.open(**sections))
        with pytest.MonkeyPatch.context() as environment:
            environment.setenv("PHALANX_CONFIG", str(desk.config))
            if way == "api":
                desk.log_in(environment)
            yield desk
    finally:
        try:
            asyncio.run_coroutine_threadsafe(stack.aclose(), loop).result()
        finally:
            loop.call_soon_threadsafe(loop.stop)
            thread.join()
            loop.close()
