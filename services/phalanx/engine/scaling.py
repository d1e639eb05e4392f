"""What of a waiting job an autoscaler should buy nodes for."""

from collections import Counter, defaultdict
from collections.abc import Sequence

from phalanx.engine.state.catalog import Catalog
from phalanx.engine.state.nodes import Nodes
from phalanx.model.jobs.gangs import Gang, Role
from phalanx.model.jobs.slots import Slots
from phalanx.model.pods.resources import Amount


def pods_to_start(gang: Gang, done: Slots) -> Sequence[tuple[Role, int]]:
    """What it must still start together: the first mix of pods that the engine would try."""
    spec, have = Catalog(Nodes()).spec(gang, ""), Counter(done.counts())
    startable = {name: size - have[name] for name, size in spec.sizes.items()}
    return next((ask.roles for ask in spec.minimum(have, startable, running=False).asks), ())


def take_headroom(headrooms: list[dict[str, Amount]], pods: Sequence[tuple[Role, int]]) -> bool:
    """Charge the pods if all the quotas have room, so that jobs cannot exceed one together either."""
    needs: defaultdict[str, Amount] = defaultdict(int)
    for role, count in pods:
        for resource, amount in role.shape.requests:
            needs[resource] += amount * count
    if any(amount > headroom.get(name, amount) for headroom in headrooms for name, amount in needs.items()):
        return False
    for headroom in headrooms:
        for resource in headroom:
            headroom[resource] -= needs[resource]
    return True
