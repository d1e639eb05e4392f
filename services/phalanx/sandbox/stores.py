"""Starts Postgres, Redis and Kafka. Each keeps its own defaults for durability."""

import os
import pwd
import shutil
from collections.abc import Mapping
from dataclasses import replace
from pathlib import Path

from phalanx.sandbox import downloads, probes
from phalanx.sandbox.folder import Folder, Memory, write_private
from phalanx.sandbox.ports import HOST, block
from phalanx.sandbox.processes import Launch, complete, find, serve
from phalanx.sandbox.real.layout import GATEWAY, GATEWAY_PORTS

POSTGRES_USER = "phalanx"
POSTGRES_DATABASE = "postgres"

# The superuser can run programs, so it needs its password. Roles that a user adds for trying out do not.
_ACCESS = f"host all {POSTGRES_USER} {HOST}/32 scram-sha-256\nhost all all {HOST}/32 trust\n"
_JVM_FLAGS = (
    "-Xms64m",
    "-Xmx512m",
    "-XX:+UseSerialGC",
    "-XX:TieredStopAtLevel=1",
    "-XX:-UsePerfData",
    "-Djava.net.preferIPv4Stack=true",
    "-Dorg.slf4j.simpleLogger.defaultLogLevel=warn",
    "-Dorg.slf4j.simpleLogger.showDateTime=true",
    "-Dorg.slf4j.simpleLogger.dateTimeFormat=yyyy-MM-dd'T'HH:mm:ss.SSSZ",
)


async def start_postgres(
    folder: Folder,
    memory: Memory,
    changes: Mapping[str, object] | None = None,
    environment: Mapping[str, str] | None = None,
) -> None:
    data = folder.data / "postgres"
    if not data.exists():
        await _create_postgres(folder, memory, data)
    status = data / "postmaster.pid"
    if find(folder, "postgres") is None:
        # Postgres would take a killed server that nobody has reaped for a live one.
        status.unlink(missing_ok=True)
    settings = {
        "listen_addresses": HOST,
        "port": block(memory.first_port)["postgres"],
        "unix_socket_directories": "",
        "max_connections": 300,
        "shared_buffers": "256MB",
        "timezone": "UTC",
        "jit": "off",
        **(changes or {}),
    }

    async def is_ready() -> bool:
        return status.exists() and "ready" in status.read_text().split()

    flags = [f"--{key}={value}" for key, value in settings.items()]
    launch = _in_postgres(data, "postgres", "-D", _seen_by_postgres(data), *flags)
    launch = replace(launch, environment={**launch.environment, **(environment or {})})
    await serve(folder, "postgres", launch, is_ready)


async def _create_postgres(folder: Folder, memory: Memory, data: Path) -> None:
    draft = data.with_suffix(".new")
    shutil.rmtree(draft, ignore_errors=True)
    inside = draft / "data"
    inside.mkdir(mode=0o700, parents=True)
    write_private(draft / "password", memory.postgres_password)
    if user := _postgres_user():
        for path in (draft, inside, draft / "password"):
            os.chown(path, *user)
    flags = (f"--username={POSTGRES_USER}", "--pwfile=../password", "--encoding=UTF8", "--locale=C")
    await complete(folder, "initdb", _in_postgres(inside, "initdb", "-D", _seen_by_postgres(inside), *flags))
    (inside / "pg_hba.conf").write_text(_ACCESS)
    inside.rename(data)
    shutil.rmtree(draft)


def _postgres_user() -> tuple[int, int] | None:
    """Postgres refuses to run as root."""
    if os.geteuid() != 0:
        return None
    nobody = pwd.getpwnam("nobody")
    return nobody.pw_uid, nobody.pw_gid


def _seen_by_postgres(cwd: Path) -> str:
    """Through /proc, `nobody` reaches its working folder without entering the folders above it."""
    return "/proc/self/cwd" if _postgres_user() else str(cwd)


def _in_postgres(cwd: Path, program: str, *arguments: str) -> Launch:
    return Launch([downloads.program(program), *arguments], {"LC_ALL": "C"}, cwd, _postgres_user())


async def start_redis(folder: Folder, memory: Memory) -> None:
    port = block(memory.first_port)["redis"]
    data = folder.data / "redis"
    data.mkdir(exist_ok=True)
    launch = Launch(
        [downloads.program("redis-server"), "--bind", HOST, "--port", str(port)], {"LC_ALL": "C"}, data
    )
    await serve(folder, "redis", launch, lambda: probes.redis_ready(port))


async def start_kafka(folder: Folder, memory: Memory, changes: Mapping[str, object] | None = None) -> None:
    ports = block(memory.first_port)
    broker, controller = f"{HOST}:{ports['kafka']}", f"{HOST}:{ports['kafka-controller']}"
    properties = {
        "process.roles": "broker,controller",
        "node.id": 1,
        "controller.quorum.voters": f"1@{controller}",
        "listeners": f"PLAINTEXT://{broker},PODS://{HOST}:{ports['kafka-for-pods']},CONTROLLER://{controller}",
        "advertised.listeners": f"PLAINTEXT://{broker},PODS://{GATEWAY}:{GATEWAY_PORTS['kafka-for-pods']}",
        "controller.listener.names": "CONTROLLER",
        "listener.security.protocol.map": "CONTROLLER:PLAINTEXT,PODS:PLAINTEXT,PLAINTEXT:PLAINTEXT",
        "log.dirs": "log",
        "auto.create.topics.enable": "false",
        "offsets.topic.replication.factor": 1,
        "offsets.topic.num.partitions": 1,
        "transaction.state.log.replication.factor": 1,
        "transaction.state.log.num.partitions": 1,
        "transaction.state.log.min.isr": 1,
        "group.initial.rebalance.delay.ms": 0,
        "group.min.session.timeout.ms": 1000,
        "log.cleaner.dedupe.buffer.size": 8 << 20,
        "metadata.max.idle.interval.ms": 5000,
        # A broker that was killed may not come back until its old session has run out.
        "broker.session.timeout.ms": 5000,
        "broker.heartbeat.interval.ms": 1000,
        "num.network.threads": 2,
        "num.io.threads": 4,
        **(changes or {}),
    }
    data = folder.data / "kafka"
    data.mkdir(exist_ok=True)
    (data / "server.properties").write_text("".join(f"{key}={value}\n" for key, value in properties.items()))
    java: list[str | Path] = [downloads.java(), *_JVM_FLAGS, "-cp", downloads.kafka_jars() / "*"]
    if not (data / "log" / "meta.properties").exists():
        storage = [
            "kafka.tools.StorageTool",
            "format",
            "-t",
            memory.kafka_cluster_id,
            "-c",
            "server.properties",
        ]
        await complete(folder, "kafka-format", Launch([*java, *storage], cwd=data))
    launch = Launch([*java, "kafka.Kafka", "server.properties"], {"LC_ALL": "C.UTF-8"}, data)
    await serve(folder, "kafka", launch, lambda: probes.kafka_ready(ports["kafka"]))
