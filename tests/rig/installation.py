"""Phalanx under schemas and topics of its own, driven as a user would: by Kafka messages and SQL."""

import asyncio
import contextlib
import json
import secrets
import subprocess
import sys
from importlib import import_module

import asyncpg
import yaml
from aiokafka import AIOKafkaConsumer, AIOKafkaProducer, TopicPartition
from aiokafka.admin import AIOKafkaAdminClient

from phalanx.adapters.kafka.topics import ensure_topics
from phalanx.adapters.kubernetes.client import connect
from phalanx.adapters.postgres.migrating import upgrade
from phalanx.config.loading import load_settings
from phalanx.config.settings import KubernetesSettings
from phalanx.runtime.service import Service
from tests.rig.cluster import Cluster
from tests.rig.waiting import TIMEOUT_SECONDS, until

SERVICES = ("intake", "scheduler", "binder", "observer")


def role(name="w", replicas=1, command=None, image="busybox", gpus=0, cpu=1, **fields):
    """A role in the short form. Without a command its pods run until they are deleted."""
    requests = {"cpu": cpu} | ({"nvidia.com/gpu": gpus} if gpus else {}) | fields.pop("requests", {})
    short = {"name": name, "replicas": replicas, "image": image, "requests": requests}
    return short | ({"command": ["sh", "-c", command]} if command else {}) | fields


def merged(base, changes):
    return base | {
        key: merged(base[key], value) if isinstance(value, dict) and key in base else value
        for key, value in changes.items()
    }


class Installation:
    def __init__(self, sandbox, folder, cluster, namespace):
        self.sandbox = sandbox
        self.cluster = cluster
        self.namespace = namespace
        self.prefix = f"t{secrets.token_hex(4)}"
        self.config = folder / "phalanx.yaml"
        self.folder = folder
        self._document = merged(
            yaml.safe_load(sandbox.config.read_text()),
            {
                "kafka": {"topicPrefix": self.prefix, "partitions": 2},
                "postgres": {"viewSchema": self.prefix, "tableSchema": f"{self.prefix}_store"},
                "jobs": {"backoffSeconds": 0.5},
                "queues": [],
                "api": {"port": 0},
            },
        )
        self._running = {}
        self._processes = []
        self._pool = self._producer = None
        self.configure()

    def configure(self, **sections):
        """Merge these into the config file. Services that run take them up, as after a reload."""
        self._document = merged(self._document, sections)
        self.config.with_suffix(".new").write_text(yaml.safe_dump(self._document))
        self.config.with_suffix(".new").replace(self.config)
        self.settings = load_settings(self.config)
        for service in self._running:
            service.settings = self.settings

    async def open(self):
        await asyncio.gather(upgrade(self.settings.postgres), ensure_topics(self.settings))
        self._pool = await asyncpg.create_pool(
            self.sandbox.postgres, min_size=0, max_size=4, server_settings={"search_path": self.prefix}
        )
        self._producer = AIOKafkaProducer(bootstrap_servers=self.sandbox.kafka, acks="all")
        await self._producer.start()

    async def start(self, *names, ready=True):
        """Run services on the test's own event loop, which is quick. By default, one of each."""
        services = [Service(name, self.settings, asyncio.Event()) for name in names or SERVICES]
        for service in services:
            serve = import_module(f"phalanx.{service.name}.main").serve
            self._running[service] = asyncio.create_task(serve(service))
        if ready:
            await self.until(lambda: not any(service.waiting for service in services))
        return services

    async def stop(self, *names):
        """Drain the services of these names, or these `Service` objects. By default, all."""
        chosen = [each for each in self._running if not names or each.name in names or each in names]
        for service in chosen:
            service.stopping.set()
        async with asyncio.timeout(TIMEOUT_SECONDS):
            await asyncio.gather(*(self._running.pop(service) for service in chosen))

    def spawn(self, name, launcher=("-m", "phalanx"), env=None):
        """Run a service as a process of its own. Its `log` is the path of what it prints."""
        log = self.folder / f"{name}-{len(self._processes)}.log"
        with log.open("wb") as output:
            command = [sys.executable, *launcher, "run", name, "--config", self.config]
            process = subprocess.Popen(command, stdout=output, stderr=output, env=env)
        process.log = log
        self._processes.append(process)
        return process

    async def send(self, command, key=None, topic="jobs", partition=None):
        value = json.dumps(command).encode() if isinstance(command, dict) else command
        topic = topic if "." in topic else f"{self.prefix}.{topic}"
        return await self._producer.send_and_wait(topic, value, key and key.encode(), partition)

    async def command(self, verb, name, request_id=None, **fields):
        body = {"namespace": self.namespace, "name": name} | fields
        await self.send({verb: body, "requestId": request_id}, f"{body['namespace']}/{name}")

    async def answer_to(self, command, key=None, topic="jobs"):
        """The event that answers it."""
        request_id = secrets.token_hex(8)
        await self.send(command | {"requestId": request_id}, key, topic)
        return (await self.rows("job_events", 1, request_id=request_id))[0]

    async def ask(self, verb, name, **fields):
        body = {"namespace": self.namespace, "name": name} | fields
        return await self.answer_to({verb: body}, f"{body['namespace']}/{name}")

    async def submit(self, name, *roles, **fields):
        await self.command("submit", name, roles=list(roles or [role()]), **fields)

    async def sql(self, statement, *values):
        """Views need no schema. Tables are in `{store}`."""
        rows = await self._pool.fetch(statement.replace("{store}", f"{self.prefix}_store"), *values)
        return [dict(row) for row in rows]

    async def leave_it(self, seconds):
        """Moves the clock of each job with a time limit on, so that no test has to beat one."""
        await self.sql(
            """UPDATE {store}.jobs SET started_at = now() - (time_limit_seconds - $1) * interval '1 s',
                   due_at = now() WHERE started_at IS NOT NULL AND time_limit_seconds IS NOT NULL""",
            seconds,
        )

    async def job(self, name, **wanted):
        """The job's row in `jobs`, once it has these values."""
        return (await self.rows("jobs", 1, name=name, **wanted))[0]

    async def rows(self, view, count=None, **wanted):
        """The rows of a view that have these values, once there are exactly `count`, or any."""
        where = " AND ".join(f'"{column}" = ${place}' for place, column in enumerate(wanted, 1)) or "true"

        async def found():
            rows = await self.sql(f"SELECT * FROM {view} WHERE {where}", *wanted.values())
            return [rows] if (rows if count is None else len(rows) == count) else None

        return (await self.until(found, wanted=f"{count} of {view} with {wanted}"))[0]

    async def pods(self, job, count):
        """The job's pods in the API server, once there are exactly so many."""

        async def found():
            pods = await self.cluster.pods(self.namespace, job)
            return [pods] if len(pods) == count else None

        return (await self.until(found, wanted=f"{count} pods of {job}"))[0]

    async def history(self, name):
        return [
            row["type"]
            for row in await self.sql("SELECT type FROM job_events WHERE name = $1 ORDER BY seq", name)
        ]

    async def published(self):
        """All that the events topic holds, once the outbox is empty."""

        async def sent():
            return not await self.sql("SELECT FROM {store}.outbox LIMIT 1")

        await self.until(sent)
        partitions = [
            TopicPartition(f"{self.prefix}.events", n) for n in range(self.settings.kafka.partitions)
        ]
        events = []
        async with AIOKafkaConsumer(
            bootstrap_servers=self.sandbox.kafka, auto_offset_reset="earliest"
        ) as consumer:
            consumer.assign(partitions)
            for partition, end in (await consumer.end_offsets(partitions)).items():
                while await consumer.position(partition) < end:
                    events.append(json.loads((await consumer.getone(partition)).value))
        return events

    async def until(self, condition, timeout=TIMEOUT_SECONDS, wanted=""):
        """As `waiting.until`, but it fails at once when a service has crashed, and shows the jobs."""

        def checked():
            for task in self._running.values():
                if task.done():
                    task.result()
            return condition()

        async def describe():
            jobs = await self.sql("SELECT name, state, attempt, running, reason, message FROM jobs LIMIT 30")
            pods = await self.sql("SELECT name, node, state, reason, message FROM pods LIMIT 30")
            waiting = {service.name: service.waiting for service in self._running}
            return "\n".join(map(str, [wanted, waiting, *jobs, *pods]))

        return await until(checked, timeout, describe)

    async def close(self):
        for process in self._processes:
            process.kill()
            process.wait()
        try:
            await self.stop()
        finally:
            await self._producer.stop()
            self._pool.terminate()
            await self._drop()

    async def _drop(self):
        connection = await asyncpg.connect(self.sandbox.postgres)
        await connection.execute(f"DROP SCHEMA {self.prefix}, {self.prefix}_store CASCADE")
        await connection.close()
        admin = AIOKafkaAdminClient(bootstrap_servers=self.sandbox.kafka)
        await admin.start()
        async with contextlib.AsyncExitStack() as stack:
            stack.push_async_callback(admin.close)
            await admin.delete_topics(
                [name for name in await admin.list_topics() if name.startswith(self.prefix)]
            )


@contextlib.asynccontextmanager
async def installed(sandbox, folder):
    """Migrated and with its topics, but with no service running and no node."""
    async with connect(KubernetesSettings(kubeconfig=str(sandbox.kubeconfig))) as client:
        cluster = Cluster(client)
        installation = Installation(sandbox, folder, cluster, await cluster.add_namespace())
        await installation.open()
        try:
            yield installation
        finally:
            try:
                await installation.close()
            finally:
                await cluster.clear()
