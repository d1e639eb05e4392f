"""Which nodes a pod may use and which it prefers, by all that does not depend on other pods."""

from dataclasses import dataclass

import numpy as np

from phalanx.engine.nodes import Floats, Mask, Nodes
from phalanx.model.cluster import Node
from phalanx.model.resources import is_device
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
            stale = list(range(len(nodes.specs)))
        elif site.seen == len(nodes.changed):
            return site
        else:
            stale = list(set(nodes.changed[site.seen :]))
        site.seen = len(nodes.changed)
        _judge(site, shape, nodes, stale)
        return site


def site_key(shape: PodShape) -> str:
    """Equal for shapes with equal sites. A string, because a string remembers its hash."""
    devices = [name for name, _ in shape.requests if is_device(name)]
    return repr((shape.node_selector, shape.tolerations, shape.node_affinity, shape.preferences, devices))


def _judge(site: Site, shape: PodShape, nodes: Nodes, columns: list[int]) -> None:
    """All nodes are first taken to be plain, and only those that are not are looked at one by one."""
    specs, labels = nodes.specs, nodes.labels
    at = np.array(columns, np.int64)
    present = np.array([specs[column] is not None for column in columns], np.bool_)
    site.selected[at] = site.tolerated[at] = site.usable[at] = present
    wanted = dict(shape.requests)
    unwanted = [row for name, row in nodes.resources.items() if is_device(name) and name not in wanted]
    site.cost[at] = nodes.allocatable[unwanted].take(at, axis=1).any(axis=0) * _IDLE_DEVICE_COST
    for key, value in shape.node_selector:
        site.selected[at] &= np.array([labels[column].get(key) == value for column in columns], np.bool_)
    choosy = shape.node_affinity is not None or bool(shape.preferences)
    for column in columns:
        node = specs[column]
        if node and (choosy or node.taints or not node.is_open):
            _judge_closely(site, shape, column, node, labels[column])
    site.usable[at] &= site.selected[at]


def _judge_closely(site: Site, shape: PodShape, column: int, node: Node, labels: dict[str, str]) -> None:
    repelling = [taint.effect for taint in node.taints if not _tolerates(shape, taint)]
    soft = repelling.count("PreferNoSchedule")
    site.selected[column] = shape.selects(node.name, labels)
    site.tolerated[column] = tolerated = soft == len(repelling)
    uncordoned = not node.unschedulable or _tolerates(shape, _CORDON)
    site.usable[column] = tolerated and node.ready and uncordoned and not node.quarantined
    liked = sum(wish.weight for wish in shape.preferences if wish.term.matches(node.name, labels))
    site.cost[column] += soft * _SOFT_TAINT_COST - liked * _PREFERENCE_GAIN


def _tolerates(shape: PodShape, taint: Taint) -> bool:
    return any(toleration.tolerates(taint) for toleration in shape.tolerations)
