"""What of a waiting job an autoscaler should buy nodes for."""

from collections import Counter
from collections.abc import Sequence, Set

from phalanx.engine.state.demand import Catalog
from phalanx.engine.state.nodes import Nodes
from phalanx.model.jobs.gangs import Gang, Role, Slot


def pods_to_start(gang: Gang, done: Set[Slot]) -> Sequence[tuple[Role, int]]:
    """What it must still start together: the first mix of pods that the engine would try."""
    spec, have = Catalog(Nodes()).spec(gang), Counter(role for role, _ in done)
    startable = {name: size - have[name] for name, size in spec.sizes.items()}
    return next((ask.roles for ask in spec.minimum(have, startable, running=False).asks), ())


def take_headroom(headrooms: list[dict[str, int]], pods: Sequence[tuple[Role, int]]) -> bool:
    """Charge the pods if all the quotas have room, so that jobs cannot exceed one together either."""
    needs: Counter[str] = Counter()
    for role, count in pods:
        needs.update({resource: amount * count for resource, amount in role.shape.requests})
    if any(amount > headroom.get(name, amount) for headroom in headrooms for name, amount in needs.items()):
        return False
    for headroom in headrooms:
        for resource in headroom:
            headroom[resource] -= needs[resource]
    return True
