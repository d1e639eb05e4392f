"""The door's ways into the clusters that have jobs' pods and nodes."""

import asyncio
from contextlib import AsyncExitStack
from dataclasses import replace

from phalanx.adapters.kubernetes.client import Kubernetes, connect
from phalanx.config.clusters import way_to
from phalanx.config.settings import KubernetesSettings
from phalanx.model.errors import Declined, InvalidInput
from phalanx.runtime.service import Service

_LOG_CONNECTIONS = 10_000


class Clusters:
    """Each is connected to when it is first needed, and stays so until `stack` closes."""

    def __init__(self, service: Service, stack: AsyncExitStack) -> None:
        self._service = service
        self._stack = stack
        self._clients: dict[KubernetesSettings, Kubernetes] = {}
        self._connecting = asyncio.Lock()

    async def of(self, cluster: str) -> Kubernetes:
        """On connections of their own, so that no reader of logs delays a login."""
        try:
            way = way_to(self._service.settings, cluster)
            if way not in self._clients:
                async with self._connecting:
                    if way not in self._clients:
                        opened = connect(replace(way, concurrency=_LOG_CONNECTIONS))
                        self._clients[way] = await self._stack.enter_async_context(opened)
        except InvalidInput:
            raise Declined(f'the API has no working kubeconfig for the cluster "{cluster}"') from None
        return self._clients[way]

    async def for_logs(self, cluster: str) -> Kubernetes | None:
        """None leaves the archive."""
        try:
            return await self.of(cluster)
        except Declined:
            return None
