"""Which nodes a pod may use and which it prefers, by all that does not depend on other pods."""

from dataclasses import dataclass
from functools import lru_cache

import numpy as np

from phalanx.engine.nodes import Floats, Mask, Nodes
from phalanx.model.cluster import Node
from phalanx.model.resources import Amounts
from phalanx.model.shapes import PodShape, Taint

_CORDON = Taint("node.kubernetes.io/unschedulable", "NoSchedule")
_MOST_SITES = 2000

# Each outweighs the next, and all outweigh how full a node is.
_SOFT_TAINT_COST = 1e7
_PREFERENCE_GAIN = 1e3
_IDLE_DEVICE_COST = 30


@dataclass(slots=True)
class Site:
    """The nodes as one kind of pod sees them."""

    selected: Mask
    """By its node selector and required node affinity."""
    tolerated: Mask
    usable: Mask
    cost: Floats
    seen: int = 0


class Sites:
    """Shapes that differ only in their amounts share a site, which follows node changes one by one."""

    def __init__(self, nodes: Nodes) -> None:
        self._nodes = nodes
        self._era = nodes.era
        self._sites: dict[str, Site] = {}

    def of(self, key: str, shape: PodShape) -> Site:
        nodes = self._nodes
        if self._era != nodes.era or len(self._sites) > _MOST_SITES:
            self._era = nodes.era
            self._sites.clear()
        site = self._sites.get(key)
        if site is None:
            masks = np.zeros((3, nodes.width), np.bool_)
            site = self._sites[key] = Site(masks[0], masks[1], masks[2], np.zeros(nodes.width))
            stale = set(range(len(nodes.specs)))
        elif site.seen == len(nodes.changed):
            return site
        else:
            stale = set(nodes.changed[site.seen :])
        site.seen = len(nodes.changed)
        for column in stale:
            _judge(site, shape, column, nodes.specs[column], nodes.labels[column])
        return site


def site_key(shape: PodShape) -> str:
    """Equal for shapes with equal sites. A string, because a string remembers its hash."""
    devices = [name for name, _ in shape.requests if is_device(name)]
    return repr((shape.node_selector, shape.tolerations, shape.node_affinity, shape.preferences, devices))


def is_device(resource: str) -> bool:
    return "/" in resource


def _judge(site: Site, shape: PodShape, column: int, node: Node | None, labels: dict[str, str]) -> None:
    if node is None:
        site.selected[column] = site.tolerated[column] = site.usable[column] = False
        return
    selected = shape.selects(node.name, labels)
    repelling = [taint.effect for taint in node.taints if not _tolerates(shape, taint)] if node.taints else []
    soft = repelling.count("PreferNoSchedule")
    tolerated = soft == len(repelling)
    site.selected[column] = selected
    site.tolerated[column] = tolerated
    site.usable[column] = (
        selected and tolerated and node.ready and (not node.unschedulable or _tolerates(shape, _CORDON))
    )
    if selected:
        wishes = shape.preferences
        liked = sum(wish.weight for wish in wishes if wish.term.matches(node.name, labels)) if wishes else 0
        strands = _strands_devices(shape.requests, node.allocatable)
        site.cost[column] = soft * _SOFT_TAINT_COST - liked * _PREFERENCE_GAIN + strands * _IDLE_DEVICE_COST


@lru_cache(maxsize=1024)
def _strands_devices(requests: Amounts, allocatable: Amounts) -> bool:
    wanted = dict(requests)
    return any(is_device(name) and name not in wanted for name, _ in allocatable)


def _tolerates(shape: PodShape, taint: Taint) -> bool:
    return any(toleration.tolerates(taint) for toleration in shape.tolerations)
