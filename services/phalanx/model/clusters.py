"""The Kubernetes clusters that one installation serves. A job runs inside one of them."""

from enum import StrEnum

DEFAULT_CLUSTER = "default"


class ClusterState(StrEnum):
    OPEN = "open"
    DRAINING = "draining"
    """Its pods run on, and it gets no new ones."""
    SILENT = "silent"
    """No observer reports on it."""
    REMOVED = "removed"
    """Silent, and no longer in the config."""


def node_key(cluster: str, name: str) -> str:
    """What tells a node from all others, since names may repeat between clusters."""
    return name if cluster == DEFAULT_CLUSTER else f"{cluster}/{name}"


def cluster_of(key: str) -> str:
    return key.rpartition("/")[0] or DEFAULT_CLUSTER


def name_of(key: str) -> str:
    return key.rpartition("/")[2]
