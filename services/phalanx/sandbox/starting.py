"""Starts each part of a sandbox as soon as those that it needs are ready."""

import asyncio
import sys
from collections.abc import Callable, Coroutine, Sequence
from functools import partial
from importlib.util import find_spec
from typing import Any

from phalanx.adapters.kafka.topics import ensure_topics
from phalanx.adapters.kubernetes.client import connect
from phalanx.config.loading import load_settings
from phalanx.config.settings import KubernetesSettings
from phalanx.model.cluster import Node
from phalanx.sandbox import control_plane, downloads, probes, seeding, stores
from phalanx.sandbox.configuring import TOOLS
from phalanx.sandbox.folder import Folder, Memory
from phalanx.sandbox.ports import block
from phalanx.sandbox.processes import Launch, complete, find, serve

SERVICES = ("intake", "scheduler", "binder", "observer", *(["web"] if find_spec("phalanx.web") else []))

_PYTHON = (sys.executable, "-P", "-m")


def download_all() -> None:
    for name in (*TOOLS, "etcd", "postgres"):
        downloads.program(name)
    downloads.kafka_jars()
    downloads.java()


async def start_all(
    folder: Folder, memory: Memory, nodes: Sequence[Node] | None, services: bool, kubelets: bool
) -> None:
    """`nodes` replace those of an earlier scenario. None keeps them."""

    async def kafka() -> None:
        await stores.start_kafka(folder, memory)
        await ensure_topics(load_settings(folder.config, {}))

    async def postgres() -> None:
        await stores.start_postgres(folder, memory)
        if find_spec("phalanx.adapters.postgres.migrating") is None:  # GATE
            return  # GATE
        await complete(folder, "migration", _phalanx(folder, "db", "upgrade"))

    async def kubernetes() -> None:
        await control_plane.start_etcd(folder, memory)
        await control_plane.start_apiserver(folder, memory)
        async with connect(KubernetesSettings(str(folder.kubeconfig), request_timeout_seconds=60)) as client:
            await seeding.grant_rights(client)
            # The controllers look for new kinds only every 30 s, so the CRDs come first.
            await seeding.install_crds(client)
            await control_plane.start_controllers(folder, partial(seeding.takes_pods, client, "default"))
            if nodes is not None:
                memory.seeded = await seeding.seed_nodes(client, nodes, memory.seeded or {})
                folder.remember(memory)
        if kubelets:
            await _start_kubelets(folder, memory)

    async with asyncio.TaskGroup() as servers:
        for part in (kafka(), kubernetes(), postgres(), stores.start_redis(folder, memory)):
            servers.create_task(part)
    async with asyncio.TaskGroup() as group:
        for name in SERVICES if services else ():
            group.create_task(_start_service(name, folder, memory))


def _phalanx(folder: Folder, *words: str, **environment: str) -> Launch:
    return Launch([*_PYTHON, "phalanx", *words, "--config", folder.config], environment)


async def _start_service(name: str, folder: Folder, memory: Memory) -> None:
    port = block(memory.first_port)[name]
    launch = _phalanx(folder, "run", name, PHALANX_HEALTH__PORT=str(port))
    await serve(folder, name, launch, lambda: probes.http_ok(port, "/readyz"))


async def _start_kubelets(folder: Folder, _: Memory) -> None:
    sign = folder.run / "kubelets.ready"
    if find(folder, "kubelets") is None:
        sign.unlink(missing_ok=True)

    async def is_ready() -> bool:
        return sign.exists()

    launch = Launch([*_PYTHON, "phalanx.sandbox.kubelets", folder.kubeconfig, sign])
    await serve(folder, "kubelets", launch, is_ready)


RESTARTABLE: dict[str, Callable[[Folder, Memory], Coroutine[Any, Any, None]]] = {
    "postgres": stores.start_postgres,
    "redis": stores.start_redis,
    "kafka": stores.start_kafka,
    "etcd": control_plane.start_etcd,
    "apiserver": control_plane.start_apiserver,
    "kubelets": _start_kubelets,
    **{name: partial(_start_service, name) for name in SERVICES},
}
