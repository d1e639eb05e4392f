"""What the observer keeps of each node."""

import time
from typing import NamedTuple

from phalanx.adapters.kubernetes.client import Object
from phalanx.formats.nodes import node_of
from phalanx.formats.sightings import seconds_of
from phalanx.model.cluster import Node
from phalanx.model.quarantine import LIFT_ANNOTATION
from phalanx.model.records import storable


class SeenNode(NamedTuple):
    node: Node
    since: float = 0
    """Since when it has been as ready as it is."""
    lift_mark: str = ""


def seen_node(raw: Object) -> SeenNode:
    conditions = (raw.get("status") or {}).get("conditions") or ()
    changed = next((each.get("lastTransitionTime") for each in conditions if each["type"] == "Ready"), None)
    lift_mark = (raw["metadata"].get("annotations") or {}).get(LIFT_ANNOTATION, "")
    return SeenNode(node_of(raw), seconds_of(changed) or time.time(), storable(lift_mark, 100))
