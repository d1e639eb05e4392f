"""What others take of a node, as the views show it."""

from collections import defaultdict

from phalanx.model.devices.stock import Stock
from phalanx.model.nodes.cluster import Node
from phalanx.model.pods.resources import GPU, WHOLE, Amount, Amounts, amounts, from_thousandths

_MOST_GPUS = 1024


def foreign_use(node: Node) -> Amounts:
    used: defaultdict[str, Amount] = defaultdict(int)
    for pod in node.foreign_pods:
        for name, amount in pod.requests:
            used[name] += amount
    for offer in node.offers:
        used[offer.resource] = from_thousandths(offer.resource, sum(_taken_of(node, offer.resource)))
    return amounts(used)


def foreign_gpus(node: Node) -> tuple[tuple[str | None, int], ...]:
    """Each GPU's id, with the thousandths that others have. A device plugin's have none: the last fill."""
    if offer := next((each for each in node.offers if each.resource == GPU), None):
        return tuple(zip((node.devices[at].id for at in offer.devices), _taken_of(node, GPU), strict=True))
    count, taken = (
        min(int(dict(node.allocatable).get(GPU, 0)), _MOST_GPUS),
        dict(foreign_use(node)).get(GPU, 0),
    )
    return tuple((None, WHOLE * (number >= count - taken)) for number in range(count))


def _taken_of(node: Node, resource: str) -> list[int]:
    stock = Stock(node.devices, node.offers)
    offer = stock.offers[resource]
    taken = [0] * len(offer.devices)
    for grant in node.foreign_grants:
        for number in stock.blocked_by(grant, offer):
            is_own = stock.ids[offer.devices[number]] == grant.device
            taken[number] = min(WHOLE, taken[number] + (grant.thousandths if is_own else WHOLE))
    return taken
