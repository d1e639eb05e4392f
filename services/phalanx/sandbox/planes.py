"""A sandbox's clusters. Each has a control plane of its own, and all share one etcd."""

from dataclasses import dataclass
from pathlib import Path

from phalanx.sandbox.folder import Folder, Memory
from phalanx.sandbox.ports import block

PARTS = ("apiserver", "controllers", "kubelets")


@dataclass(frozen=True, slots=True)
class Plane:
    cluster: str
    is_first: bool
    """The first one has the real nodes, and is what a sandbox of one cluster has."""
    port: int
    folder: Folder

    def named(self, part: str) -> str:
        """One of its processes or files."""
        return part if self.is_first else f"{part}-{self.cluster}"

    @property
    def kubeconfig(self) -> Path:
        return self.folder.kubeconfig.with_stem(self.named(self.folder.kubeconfig.stem))

    @property
    def services_kubeconfig(self) -> Path:
        return self.folder.keys / f"{self.named('services')}.kubeconfig"


def planes(folder: Folder, memory: Memory) -> list[Plane]:
    blocks = {memory.first_cluster: memory.first_port} | memory.further_clusters
    return [
        Plane(name, name == memory.first_cluster, block(first)["apiserver"], folder)
        for name, first in blocks.items()
    ]
