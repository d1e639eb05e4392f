"""Which clusters a process can reach, and how."""

from dataclasses import replace

from phalanx.config.settings import ClusterSettings, KubernetesSettings, Settings
from phalanx.model.clusters import DEFAULT_CLUSTER
from phalanx.model.errors import InvalidInput


def reachable(settings: Settings) -> dict[str, KubernetesSettings]:
    """By name, the clusters that this process's observer and binder serve."""
    ways = {each.name: _way(each, settings.kubernetes) for each in settings.clusters}
    return {name: way for name, way in ways.items() if way and settings.kubernetes.cluster in (None, name)}


def way_to(settings: Settings, cluster: str) -> KubernetesSettings:
    for each in settings.clusters:
        if each.name == cluster and (way := _way(each, settings.kubernetes)):
            return way
    raise InvalidInput("clusters", f'has no kubeconfig for the cluster "{cluster}"')


def home(settings: Settings) -> tuple[str, KubernetesSettings]:
    """For what takes one cluster: that which `kubernetes` leads to, or else the first in reach."""
    own, found = settings.kubernetes, reachable(settings)
    for name, way in found.items():
        if way == own or not (own.kubeconfig or own.context):
            return name, way
    return next(iter(found), DEFAULT_CLUSTER), own


def _way(entry: ClusterSettings, own: KubernetesSettings) -> KubernetesSettings | None:
    """An entry with no kubeconfig or context is some other process's, unless it is our own."""
    if entry.kubeconfig or entry.context:
        return replace(own, kubeconfig=entry.kubeconfig or own.kubeconfig, context=entry.context)
    return own if entry.name == (own.cluster or DEFAULT_CLUSTER) else None
