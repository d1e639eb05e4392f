"""What the observer keeps of each node."""

import time
from typing import NamedTuple

from phalanx.adapters.kubernetes.client import Object
from phalanx.formats.kubernetes.nodes import node_of
from phalanx.formats.kubernetes.sightings import seconds_of
from phalanx.formats.kubernetes.storing import require_storable
from phalanx.model.life.quarantine import LIFT_ANNOTATION
from phalanx.model.life.records import storable
from phalanx.model.nodes.cluster import Node
from phalanx.model.pods.selectors import labels


class SeenNode(NamedTuple):
    node: Node
    since: float = 0
    """Since when it has been as ready as it is."""
    lift_mark: str = ""


def seen_node(raw: Object, problem: str = "") -> SeenNode:
    """With a `problem`, which an earlier call raised, it is closed and offers nothing. Its pods run on."""
    conditions = (raw.get("status") or {}).get("conditions") or ()
    ready: Object = next((each for each in conditions if each["type"] == "Ready"), {})
    lift_mark = (raw["metadata"].get("annotations") or {}).get(LIFT_ANNOTATION, "")
    if problem:
        name, found = raw["metadata"]["name"], labels(raw["metadata"].get("labels") or {})
        node = Node(name, (), found, unschedulable=True, ready=ready.get("status", "True") == "True")
    else:
        node = require_storable(node_of(raw), raw)
    return SeenNode(
        node, seconds_of(ready.get("lastTransitionTime")) or time.time(), storable(lift_mark, 100)
    )
