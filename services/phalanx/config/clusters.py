"""Which clusters a process can reach, and how."""

from dataclasses import replace

from phalanx.config.settings import KubernetesSettings, Settings
from phalanx.model.clusters import DEFAULT_CLUSTER
from phalanx.model.errors import InvalidInput


def reachable(settings: Settings) -> dict[str, KubernetesSettings]:
    """By name. An entry with no kubeconfig or context is some other process's, unless it is our own."""
    own, found = settings.kubernetes, {}
    for each in settings.clusters:
        if own.cluster in (None, each.name) and (each.kubeconfig or each.context):
            found[each.name] = replace(
                own, kubeconfig=each.kubeconfig or own.kubeconfig, context=each.context
            )
        elif each.name == (own.cluster or DEFAULT_CLUSTER):
            found[each.name] = own
    return found


def way_to(settings: Settings, cluster: str) -> KubernetesSettings:
    if (found := reachable(settings).get(cluster)) is None:
        raise InvalidInput(
            "clusters", f'has no kubeconfig for the cluster "{cluster}", so it cannot be reached'
        )
    return found


def home(settings: Settings) -> KubernetesSettings:
    """The cluster that knows the people who log in: that of `kubernetes`, or else the first in reach."""
    own = settings.kubernetes
    return own if own.kubeconfig or own.context else next(iter(reachable(settings).values()), own)
