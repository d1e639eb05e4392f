"""Runs a service's work once for each cluster in reach, and follows the config as clusters come and go."""

import asyncio
from collections.abc import Awaitable, Callable, Coroutine, Sequence
from contextlib import AbstractContextManager
from dataclasses import replace
from typing import Any

import structlog

from phalanx.config.clusters import reachable
from phalanx.config.settings import KubernetesSettings
from phalanx.model.clusters import DEFAULT_CLUSTER
from phalanx.model.errors import InvalidInput
from phalanx.runtime.service import PROBE_SECONDS, Loop, Service, first_error

_FOLLOW_SECONDS = 0.1


class InCluster(Service):
    """The service as one cluster's part of it sees it: `settings.kubernetes` leads to that cluster."""

    def __init__(self, whole: Service, cluster: str, way: KubernetesSettings) -> None:
        super().__init__(whole.name, replace(whole.settings, kubernetes=way), asyncio.Event())
        self.id, self.waiting = whole.id, {}
        self.cluster = cluster
        self._whole = whole
        self._suffix = "" if cluster == DEFAULT_CLUSTER else f" ({cluster})"
        if self._suffix:
            self.group = f"{whole.name}.{cluster}"

    @property
    def is_answered(self) -> bool:
        return "kubernetes" not in self.waiting

    def wait_on(self, subject: str, cause: str | None) -> None:
        self._whole.wait_on(subject + self._suffix, cause)
        self.waiting.pop(subject, None)
        self.waiting |= {subject: cause} if cause else {}
        if subject == "kubernetes":
            (self._whole.clusters.discard if cause else self._whole.clusters.add)(self.cluster)

    def probing(self, server: str, probe: Loop) -> Coroutine[Any, Any, None]:
        self._whole.waiting[server + self._suffix] = "connecting"
        return super().probing(server, probe)

    def active_for(self, pools: Sequence[str]) -> AbstractContextManager[None]:  # type: ignore[override]
        return self._whole.active_for(pools)

    async def run(self, work: "Callable[[InCluster], Awaitable[None]]") -> None:
        """A bad kubeconfig stops the process only if there is no other cluster to serve."""
        if self._suffix:
            structlog.contextvars.bind_contextvars(cluster=self.cluster)
        try:
            while not self.stopping.is_set():
                try:
                    await work(self)
                except* InvalidInput as errors:
                    if len(self.settings.clusters) == 1:
                        raise
                    self.wait_on("kubernetes", str(first_error(errors)))
                await self.pause(PROBE_SECONDS)
        finally:
            for subject in list(self.waiting):
                self.wait_on(subject, None)
            self._whole.clusters.discard(self.cluster)


async def in_each_cluster(service: Service, work: Callable[[InCluster], Awaitable[None]]) -> None:
    """`work` returns once its part of the service is stopping."""
    parts: dict[str, tuple[InCluster, asyncio.Task[None]]] = {}
    settings = None
    async with asyncio.TaskGroup() as group:
        while True:
            parts = {name: (part, task) for name, (part, task) in parts.items() if not task.done()}
            wanted = {} if service.stopping.is_set() else reachable(service.settings)
            for name, (part, _) in parts.items():
                if wanted.get(name) != part.settings.kubernetes:
                    part.stopping.set()
                elif settings is not service.settings:
                    part.settings = replace(service.settings, kubernetes=wanted[name])
            if service.stopping.is_set():
                return
            settings = service.settings
            for name in wanted.keys() - parts.keys():
                part = InCluster(service, name, wanted[name])
                parts[name] = part, group.create_task(part.run(work))
            service.wait_on("clusters", None if wanted else _why_none(service))
            await service.pause(_FOLLOW_SECONDS)


def _why_none(service: Service) -> str:
    if name := service.settings.kubernetes.cluster:
        return f'kubernetes.cluster is "{name}", which is not among the clusters'
    return "no entry of clusters has a kubeconfig; add one, or name this one in kubernetes.cluster"
