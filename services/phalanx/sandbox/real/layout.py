"""The real nodes' names, addresses and folders.

A hub namespace holds a bridge, DNS and the gateway to the sandbox's servers. Each node has a link to the
bridge and a subnet for its pods, which the hub routes. None of this is visible on the host's network.
"""

from dataclasses import dataclass
from pathlib import Path

from phalanx.sandbox.folder import Folder

MOST_NODES = 32
BRIDGE = "10.88.0.1"
GATEWAY = "10.96.0.1"
"""Also the address of the Service `kubernetes`, so that a pod finds the API server without kube-proxy."""
GATEWAY_PORTS = {"apiserver": 443, "postgres": 5432, "redis": 6379, "kafka-for-pods": 9092}
REGISTRY_PORT = 5000
EGRESS_SOCKET = "egress.sock"
"""In the data folder. Through it the API server reaches the kubelets."""
HUB = "real-hub"


@dataclass(frozen=True, slots=True)
class RealNode:
    number: int

    @property
    def name(self) -> str:
        return f"real-{self.number}"

    @property
    def address(self) -> str:
        return f"10.88.0.{10 + self.number}"

    @property
    def pod_subnet(self) -> str:
        return f"10.89.{self.number}.0/24"

    def home(self, folder: Folder) -> Path:
        """Its config files, and what it sees as /var/lib and /var/log."""
        return folder.data / self.name
