"""The GPUs of a simulated node, each of which can be shared."""

from collections.abc import Iterable
from dataclasses import replace
from functools import cache

from phalanx.model.devices.allocating import allocate
from phalanx.model.devices.claims import Choice, DeviceClaim
from phalanx.model.devices.devices import GPU_DRIVER, Device, Grant, Offer
from phalanx.model.devices.stock import Stock
from phalanx.model.nodes.cluster import Node
from phalanx.model.pods.resources import GPU, WHOLE, Amount

MOST_GPUS = 1024
"""On a node with more they are only a number."""


def with_gpus(node: Node) -> Node:
    count = int(dict(node.allocatable).get(GPU, 0))
    if not 0 < count <= MOST_GPUS:
        return node
    stock, foreign = _stock(count), list[Grant]()
    for pod in node.foreign_pods:
        if gpus := dict(pod.requests).get(GPU):
            foreign += _granted(stock, gpus, foreign)
    return replace(
        node, devices=tuple(stock.devices), offers=tuple(stock.offers.values()), foreign_grants=tuple(foreign)
    )


def gpu_numbers(grants: Iterable[Grant]) -> list[int]:
    return [int(grant.name.removeprefix("gpu-")) for grant in grants]


def _granted(stock: Stock, gpus: Amount, taken: list[Grant]) -> Iterable[Grant]:
    """Foreign pods that ask for more than their node has left fill it."""
    count, fraction = divmod(round(gpus * WHOLE), WHOLE)
    claim = DeviceClaim(
        ((Choice("", "", count=count or 1, resource=GPU, fraction=0 if count else fraction),),)
    )
    return (allocate(stock, [claim], taken) or [tuple(map(Grant, stock.ids))])[0]


@cache
def _stock(count: int) -> Stock:
    devices = tuple(Device(GPU_DRIVER, "", f"gpu-{number}", shareable=True) for number in range(count))
    return Stock(devices, (Offer(GPU, GPU_DRIVER, tuple(range(count))),))
