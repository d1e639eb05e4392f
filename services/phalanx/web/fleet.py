"""The nodes, and how much of each is free. Every page counts free room by this one rule."""

import re
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass

from phalanx.model.pods.resources import CPU, untyped
from phalanx.views.reads import Row
from phalanx.views.shapes import telling_resources, whole_nodes

READY = "Ready"
STATUSES = (READY, "Cordoned", "Quarantined", "NotReady", "InWindow", "NoPool", "Draining", "Silent")


@dataclass(frozen=True, slots=True)
class Room:
    allocatable: float = 0
    used: float = 0
    foreign_used: float = 0
    free: float = 0
    unavailable: float = 0
    """Idle, but on a node that is not open to every job."""


NO_ROOM = Room()


@dataclass(frozen=True, slots=True)
class Node:
    name: str
    pool: str
    status: str
    type: str
    """That of its devices, or else its own."""
    rooms: Mapping[str, Room]
    natural_name: str
    row: Row

    def room(self, resource: str) -> Room:
        return self.rooms.get(resource, NO_ROOM)


@dataclass(frozen=True, slots=True)
class Fleet:
    nodes: Sequence[Node]
    resources: Sequence[str]
    """The scarcest first. There is at least one."""

    @classmethod
    def of(cls, rows: Sequence[Row]) -> "Fleet":
        nodes = [_node(each) for each in whole_nodes(rows, ())]
        return cls(nodes, telling_resources(rows, ["allocatable"]) or [CPU])

    def chosen(self, resource: str) -> str:
        return resource if resource in self.resources else self.resources[0]


def total_room(nodes: Iterable[Node], resource: str) -> Room:
    rooms = [node.rooms[resource] for node in nodes if resource in node.rooms]
    return Room(
        sum(room.allocatable for room in rooms),
        sum(room.used for room in rooms),
        sum(room.foreign_used for room in rooms),
        sum(room.free for room in rooms),
        sum(room.unavailable for room in rooms),
    )


def natural(name: str) -> str:
    """Puts gpu-9 before gpu-10."""
    return re.sub("[0-9]+", lambda digits: digits[0].zfill(20), name)


def _node(row: Row) -> Node:
    status, rows = row["status"], row["resources"]
    if status == READY:
        status = "NoPool" if row["pool"] is None else "InWindow" if row["in_window"] else READY
    # All of a node's devices are of its one type.
    rooms = {name: _room(rows.get(untyped(name), rows[name]), is_open=status == READY) for name in rows}
    kind = next((name.partition("@")[2] for name in rows if name != untyped(name)), row["node_type"])
    return Node(row["name"], row["pool"] or "", status, kind, rooms, natural(row["name"]), row)


def _room(row: Row, *, is_open: bool) -> Room:
    idle = float(max(0, row["allocatable"] - row["used"] - row["foreign_used"]))
    amounts = float(row["allocatable"]), float(row["used"]), float(row["foreign_used"])
    return Room(*amounts, free=idle if is_open else 0, unavailable=0 if is_open else idle)
