"""Starts each part of a sandbox as soon as those that it needs are ready."""

import asyncio
import sys
from collections.abc import Callable, Coroutine
from functools import partial
from typing import Any

from phalanx.adapters.kafka.topics import ensure_topics
from phalanx.adapters.kubernetes.client import Object, connect
from phalanx.adapters.postgres.migrating import upgrade
from phalanx.config.loading import load_settings
from phalanx.config.settings import KubernetesSettings
from phalanx.sandbox import control_plane, downloads, probes, seeding, stores
from phalanx.sandbox.configuring import TOOLS
from phalanx.sandbox.folder import Folder, Memory
from phalanx.sandbox.ports import block
from phalanx.sandbox.processes import Launch, serve, serve_until_sign
from phalanx.sandbox.real import machines

SERVICES = ("intake", "scheduler", "binder", "observer", "web", "api")

_PYTHON = (sys.executable, "-P", "-m")


def download_all(real_nodes: int) -> None:
    if real_nodes:
        machines.download()
    for name in (*TOOLS, "etcd", "postgres"):
        downloads.program(name)
    downloads.kafka_jars()
    downloads.java()


async def start_all(
    folder: Folder, memory: Memory, objects: dict[str, Object] | None, services: bool, kubelets: bool
) -> None:
    """`objects` replace those of an earlier scenario. None keeps them."""
    settings = load_settings(folder.config, {})

    async def kafka() -> None:
        await stores.start_kafka(folder, memory)
        await ensure_topics(settings)

    async def postgres() -> None:
        await stores.start_postgres(folder, memory)
        await upgrade(settings.postgres)

    async def kubernetes() -> None:
        await control_plane.start_etcd(folder, memory)
        await control_plane.start_apiserver(folder, memory)
        async with connect(KubernetesSettings(str(folder.kubeconfig), request_timeout_seconds=60)) as client:
            await seeding.grant_rights(client)
            # The controllers look for new kinds only every 30 s, so the CRDs come first.
            await seeding.install_crds(client)
            await control_plane.start_controllers(
                folder, memory, partial(seeding.takes_pods, client, "default")
            )
            await machines.remove_other_nodes(client, memory.real_nodes)
            if objects is not None:
                # Noted first, so that the next scenario clears up after one that fails half way.
                before = memory.seeded or {}
                memory.seeded = dict.fromkeys(before | objects, "")
                folder.remember(memory)
                memory.seeded = await seeding.seed(client, objects, before)
                folder.remember(memory)
        if kubelets:
            await _start_kubelets(folder, memory)
        if memory.real_nodes:
            await machines.start_machines(folder, memory.real_nodes)

    async with asyncio.TaskGroup() as servers:
        for part in (kafka(), kubernetes(), postgres(), stores.start_redis(folder, memory)):
            servers.create_task(part)
    async with asyncio.TaskGroup() as group:
        for name in SERVICES if services else ():
            group.create_task(_start_service(name, folder, memory))


async def _start_service(name: str, folder: Folder, memory: Memory) -> None:
    port = block(memory.first_port)[name]
    launch = Launch(
        [*_PYTHON, "phalanx", "run", name, "--config", folder.config], {"PHALANX_HEALTH__PORT": str(port)}
    )
    await serve(folder, name, launch, lambda: probes.http_ok(port, "/readyz"))


async def _start_kubelets(folder: Folder, memory: Memory) -> None:
    heartbeats = ["--heartbeats"] if memory.real_nodes else []
    await serve_until_sign(
        folder, "kubelets", [*_PYTHON, "phalanx.sandbox.kubelets", *heartbeats, folder.kubeconfig]
    )


RESTARTABLE: dict[str, Callable[[Folder, Memory], Coroutine[Any, Any, None]]] = {
    "postgres": stores.start_postgres,
    "redis": stores.start_redis,
    "kafka": stores.start_kafka,
    "etcd": control_plane.start_etcd,
    "apiserver": control_plane.start_apiserver,
    "kubelets": _start_kubelets,
    **{name: partial(_start_service, name) for name in SERVICES},
}
