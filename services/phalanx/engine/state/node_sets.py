"""Which nodes a pod may use and which it prefers, by all that does not depend on other pods."""

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from phalanx.engine.state.devices import NodeDevices
from phalanx.engine.state.journal import Reader
from phalanx.engine.state.nodes import Nodes
from phalanx.engine.state.room import Floats, Mask
from phalanx.model.nodes.cluster import Node
from phalanx.model.pods.resources import is_device
from phalanx.model.pods.shapes import PodShape, Taint

_CORDON = Taint("node.kubernetes.io/unschedulable", "NoSchedule")
_MOST_NODE_SETS = 2000

# Each outweighs the next, and all outweigh the GPUs that a pod would strand and how full a node is.
_SOFT_TAINT_COST = 1e11
_PREFERENCE_GAIN = 1e7
_IDLE_DEVICE_COST = 3e5
"""For each sort of device that a node has and the pod does not use."""
_MOST_IDLE_DEVICES = 30


class NodeFilter(NamedTuple):
    """What of a shape decides its node set."""

    pod: PodShape
    devices: tuple[str, ...]
    unclaimed: tuple[str, ...]
    """The devices of a native pod, to which no claim can be added."""
    fraction: int
    cluster: str
    device_type: str | None = None

    def key(self) -> str:
        """Equal for equal node sets. A string, because a string remembers its hash."""
        pod = self.pod
        return repr((pod.node_selector, pod.tolerations, pod.node_affinity, pod.preferences, *self[1:]))


@dataclass(slots=True)
class NodeSet:
    """The nodes as pods of one shape see them."""

    selected: Mask
    """By its cluster, its node selector and its required node affinity."""
    tolerated: Mask
    equipped: Mask
    """By its device type, and by whether the node can give devices in the way that it asks."""
    usable: Mask
    cost: Floats
    changes: Reader[int]


class NodeSets:
    """Shapes that differ only in their amounts share a node_set, which follows node changes one by one."""

    def __init__(self, nodes: Nodes) -> None:
        self._nodes = nodes
        self._node_sets: dict[str, NodeSet] = {}

    def of(self, key: str, wanted: NodeFilter) -> NodeSet:
        nodes, node_set = self._nodes, self._node_sets.get(key)
        if node_set and not node_set.changes.is_behind:
            return node_set
        changes = node_set.changes if node_set else Reader(nodes.outline_changes)
        if (stale := changes.take()) is None or node_set is None:
            if len(self._node_sets) > _MOST_NODE_SETS:
                self._node_sets.clear()
            selected, tolerated, equipped, usable = np.zeros((4, nodes.width), np.bool_)
            node_set = self._node_sets[key] = NodeSet(
                selected, tolerated, equipped, usable, np.zeros(nodes.width), changes
            )
            stale = range(len(nodes.specs))
        _judge(node_set, wanted, nodes, list(stale))
        return node_set


def _judge(node_set: NodeSet, wanted: NodeFilter, nodes: Nodes, columns: list[int]) -> None:
    """All nodes are first taken to be plain, and only those that are not are looked at one by one."""
    shape, specs, labels = wanted.pod, nodes.specs, nodes.labels
    at = np.array(columns, np.int64)
    present = np.array(
        [(node := specs[each]) is not None and node.cluster == wanted.cluster for each in columns], np.bool_
    )
    node_set.selected[at] = node_set.tolerated[at] = node_set.equipped[at] = node_set.usable[at] = present
    unwanted = [
        row for name, row in nodes.plain_rows().items() if is_device(name) and name not in wanted.devices
    ]
    idle_devices = np.count_nonzero(nodes.allocatable[unwanted].take(at, axis=1), axis=0)
    node_set.cost[at] = np.minimum(idle_devices, _MOST_IDLE_DEVICES) * _IDLE_DEVICE_COST
    for key, value in shape.node_selector:
        node_set.selected[at] &= np.array([labels[column].get(key) == value for column in columns], np.bool_)
    choosy = shape.node_affinity is not None or bool(shape.preferences)
    for column in at[present].tolist():
        node = specs[column]
        if node and (choosy or node.taints or not node.is_open):
            _judge_closely(node_set, shape, column, node, labels[column])
    if wanted.fraction or wanted.device_type is not None or (wanted.unclaimed and nodes.devices.stocks):
        node_set.equipped[at] = [_is_equipped(wanted, nodes.devices, column) for column in columns]
    node_set.usable[at] &= node_set.selected[at] & node_set.equipped[at]


def _is_equipped(wanted: NodeFilter, devices: NodeDevices, column: int) -> bool:
    if wanted.device_type not in (None, devices.types.get(column, "")):
        return False
    if (stock := devices.stocks.get(column)) is None:
        return not wanted.fraction
    if not all(stock.offers[name].to_native_pods for name in wanted.unclaimed if name in stock.offers):
        return False
    return not wanted.fraction or stock.gives(wanted.fraction)


def _judge_closely(
    node_set: NodeSet, shape: PodShape, column: int, node: Node, labels: dict[str, str]
) -> None:
    repelling = [taint.effect for taint in node.taints if not _tolerates(shape, taint)]
    soft = repelling.count("PreferNoSchedule")
    node_set.selected[column] = shape.selects(node.name, labels)
    node_set.tolerated[column] = tolerated = soft == len(repelling)
    uncordoned = not node.unschedulable or _tolerates(shape, _CORDON)
    node_set.usable[column] = tolerated and uncordoned and node.takes_pods
    liked = sum(wish.weight for wish in shape.preferences if wish.term.matches(node.name, labels))
    node_set.cost[column] += soft * _SOFT_TAINT_COST - liked * _PREFERENCE_GAIN


def _tolerates(shape: PodShape, taint: Taint) -> bool:
    return any(toleration.tolerates(taint) for toleration in shape.tolerations)
