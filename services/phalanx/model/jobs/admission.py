"""What the API server's admission will add to a pod from Kafka, which is planned before it is created."""

from dataclasses import replace
from functools import lru_cache

from phalanx.model.jobs.gangs import Gang, Role
from phalanx.model.pods.resources import is_device
from phalanx.model.pods.shapes import Toleration


@lru_cache(maxsize=4096)
def tolerating_its_devices(gang: Gang) -> Gang:
    """As the plugin ExtendedResourceToleration does: a pod tolerates the taints named after its devices."""
    roles = tuple(map(_tolerating, gang.roles))
    return gang if roles == gang.roles else replace(gang, roles=roles)


def _tolerating(role: Role) -> Role:
    devices = [name for name, _ in role.shape.requests if is_device(name) and "kubernetes.io/" not in name]
    added = [Toleration(name, "Exists", effect="NoSchedule") for name in devices]
    return replace(
        role, shape=replace(role.shape, tolerations=tuple(dict.fromkeys([*role.shape.tolerations, *added])))
    )
