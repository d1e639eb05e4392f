"""Starts each part of a sandbox as soon as those that it needs are ready."""

import asyncio
import sys
from collections.abc import Callable, Coroutine
from functools import partial
from pathlib import Path
from typing import Any

from phalanx.adapters.kafka.topics import ensure_topics
from phalanx.adapters.kubernetes.client import connect
from phalanx.adapters.postgres.migrating import upgrade
from phalanx.config.loading import load_settings
from phalanx.config.settings import KubernetesSettings
from phalanx.sandbox import control_plane, downloads, probes, seeding, stores
from phalanx.sandbox.configuring import TOOLS
from phalanx.sandbox.folder import Folder, Memory
from phalanx.sandbox.planes import Plane, planes
from phalanx.sandbox.ports import block
from phalanx.sandbox.processes import Launch, serve, serve_until_sign
from phalanx.sandbox.real import machines
from phalanx.sandbox.scenario import Objects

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
    folder: Folder, memory: Memory, objects: dict[str, Objects] | None, services: bool, kubelets: bool
) -> None:
    """`objects`, by cluster, replace those of an earlier scenario. None keeps them."""
    settings = load_settings(folder.config, {})

    async def kafka() -> None:
        await stores.start_kafka(folder, memory)
        await ensure_topics(settings)

    async def postgres() -> None:
        await stores.start_postgres(folder, memory)
        await upgrade(settings.postgres)

    async def kubernetes() -> None:
        await control_plane.start_etcd(folder, memory)
        async with asyncio.TaskGroup() as clusters:
            for plane in planes(folder, memory):
                clusters.create_task(
                    _start_cluster(plane, memory, objects[plane.cluster] if objects else None, kubelets)
                )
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


async def _start_cluster(plane: Plane, memory: Memory, objects: Objects | None, kubelets: bool) -> None:
    def remember(seeded: dict[str, str]) -> None:
        if plane.is_first:
            memory.seeded = seeded
        else:
            memory.seeded_further = memory.seeded_further | {plane.cluster: seeded}
        plane.folder.remember(memory)

    await control_plane.start_apiserver(plane, memory)
    async with connect(KubernetesSettings(str(plane.kubeconfig), request_timeout_seconds=60)) as client:
        await seeding.grant_rights(client)
        # The controllers look for new kinds only every 30 s, so the CRDs come first.
        await seeding.install_crds(client)
        await control_plane.start_controllers(plane, memory, partial(seeding.takes_pods, client, "default"))
        await machines.remove_other_nodes(client, memory.real_nodes)
        if objects is not None:
            # Noted first, so that the next scenario clears up after one that fails half way.
            before = (memory.seeded if plane.is_first else memory.seeded_further.get(plane.cluster)) or {}
            remember(dict.fromkeys(before | objects, ""))
            remember(await seeding.seed(client, objects, before))
    if kubelets:
        await _start_kubelets(plane, memory)


async def _start_kubelets(plane: Plane, memory: Memory) -> None:
    heartbeats = ["--heartbeats"] if memory.real_nodes and plane.is_first else []
    command: list[str | Path] = [*_PYTHON, "phalanx.sandbox.kubelets", *heartbeats, plane.kubeconfig]
    await serve_until_sign(plane.folder, plane.named("kubelets"), command)


def restartable(folder: Folder, memory: Memory) -> dict[str, Callable[[], Coroutine[Any, Any, None]]]:
    """By name, how to start each."""
    of_a_plane = {"apiserver": control_plane.start_apiserver, "kubelets": _start_kubelets}
    of_all = {
        "postgres": stores.start_postgres,
        "redis": stores.start_redis,
        "kafka": stores.start_kafka,
        "etcd": control_plane.start_etcd,
    }
    return {
        **{name: partial(start, folder, memory) for name, start in of_all.items()},
        **{
            plane.named(name): partial(start, plane, memory)
            for plane in planes(folder, memory)
            for name, start in of_a_plane.items()
        },
        **{name: partial(_start_service, name, folder, memory) for name in SERVICES},
    }
