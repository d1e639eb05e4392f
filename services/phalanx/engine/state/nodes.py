"""The pool's nodes, and the room on each."""

from collections import Counter
from collections.abc import Callable, Collection, Iterable, Mapping

import numpy as np

from phalanx.engine.state.amounts import Counts, counted, with_type
from phalanx.engine.state.devices import NodeDevices, share_row
from phalanx.engine.state.journal import Journal, Memo
from phalanx.engine.state.room import GpuNeeds, Ints, Mask, Needs, Sharing, charge
from phalanx.model.clusters import ClusterState, cluster_of
from phalanx.model.nodes.cluster import Node
from phalanx.model.pods.resources import GPU, MAX_AMOUNT, PODS, WHOLE, untyped


class Nodes:
    """A column also exists for a node that the pool lacks, as long as pods sit on it."""

    def __init__(self, type_label: str = "") -> None:
        self.resources: dict[str, int] = {PODS: 0}
        """The rows. That of a device of one type is never charged: only queues count those."""
        self.devices = NodeDevices(type_label)
        self.sharing = Sharing()
        self._shares_gpus = False
        self.columns: dict[str, int] = {}
        self.names: list[str] = []
        """Their keys."""
        self.clusters: list[str] = []
        self.in_cluster: Counter[str] = Counter()
        self.cluster_states: dict[str, ClusterState] = {}
        """Of the clusters that have nodes."""
        self.specs: list[Node | None] = []
        self.labels: list[dict[str, str]] = []
        self.allocatable: Ints = np.zeros((1, 0), np.int64)
        self.empty = self.allocatable.copy()
        """Room with all our pods gone."""
        self.physical = self.allocatable.copy()
        """Room beside our active and leaving pods."""
        self._cells = self.physical.data
        self.leaving = self.allocatable.copy()
        self.held = self.allocatable.copy()
        self.leaving_pods = 0
        self.held_pods = 0
        self.totals: Counter[str] = Counter()
        """What the open nodes offer together."""
        self.quarantined: set[str] = set()
        self.repelling: set[int] = set()
        """The columns with a foreign pod that has an anti-affinity."""
        self.room_changes = Journal[int]()
        self.spec_changes = Journal[int]()
        """The columns whose node changed in any way."""
        self.outline_changes = Journal[int](100_000)
        """The columns whose labels, taints, state or size changed."""
        self.gains = 0
        """Counts the changes by which a node may have gained free room."""
        self._pods: list[int] = []
        self._vacant: list[int] = []
        self._masks = Memo[str, Mask](self.outline_changes)
        self._domains = Memo[str, tuple[Ints, int]](self.outline_changes)

    @property
    def width(self) -> int:
        return int(self.physical.shape[1])

    def free(self) -> Ints:
        """Room that a pod may take now without touching held room. Callers must not write to it."""
        if not self.held_pods:
            return self.physical
        free: Ints = np.minimum(self.physical, self.later())
        for row in self.sharing.rows:
            # A GPU that only held pods share may still be a victim's, whole.
            free[row, (self.held[row] > 0) & (self.physical[row] == 0)] = -WHOLE
        return free

    def later(self) -> Ints:
        """A copy of the room that is left once leaving pods have gone and held ones have started."""
        return self.physical + self.leaving - self.held

    def book(self, needs: Needs, pods: Mapping[int, int], *, held: bool, leaving: bool) -> None:
        """So many more pods, or fewer, on each of these nodes."""
        cells, sign = (self.held.data, 1) if held else (self._cells, -1)
        total = 0
        for column, count in pods.items():
            total += count
            self._pods[column] += count
            for row, amount in needs:
                cells[row, column] += sign * count * amount
                if leaving:
                    self.leaving[row, column] += count * amount
        self.held_pods += total * held
        self.leaving_pods += total * leaving
        self.gains += total < 0 or self.held_pods > 0
        self.room_changes.note(pods)

    def needs(self, requests: Counts, *, may_share: bool = False) -> Needs:
        """With `may_share`, for a pod whose GPUs are yet to be chosen."""
        needs = tuple([(self._row(name), min(amount, MAX_AMOUNT + 1)) for name, amount in requests])
        if may_share and (gpus := dict(requests).get(GPU)):
            needs = GpuNeeds(needs)
            needs.sharing, needs.amount = self.sharing, min(gpus, MAX_AMOUNT + 1)
        return needs

    def share_gpus(self) -> None:
        """Give each GPU its row. A turn's copies of the room would lack it, so this comes before any."""
        self._shares_gpus = True
        if len(self.sharing.rows) < self.devices.most_gpus:
            self.sharing.rows = [self._row(share_row(number)) for number in range(self.devices.most_gpus)]

    def free_of(self, resource: str, room: Ints) -> Ints:
        """By node."""
        is_shared = resource == GPU and self.sharing.rows
        return self.sharing.free(room) if is_shared else np.maximum(room[self.resources[resource]], 0)

    def plain_rows(self) -> dict[str, int]:
        """Those of the resources that a pod can ask for."""
        sharing = set(self.sharing.rows)
        return {
            name: row for name, row in self.resources.items() if name == untyped(name) and row not in sharing
        }

    def column(self, name: str) -> int:
        if (column := self.columns.get(name)) is not None:
            return column
        if self._vacant:
            column = self._vacant.pop()
            self.names[column], self.clusters[column] = name, cluster_of(name)
        else:
            column = len(self.names)
            self.names.append(name)
            self.clusters.append(cluster_of(name))
            self.specs.append(None)
            self.labels.append({})
            self._pods.append(0)
            if column == self.width:
                self._reshape(lambda room: np.pad(room, ((0, 0), (0, 4 + column // 8))))
        self.columns[name] = column
        return column

    def all_but(self, names: Iterable[str]) -> Mask:
        others = np.ones(self.width, np.bool_)
        others[[self.columns[name] for name in names if name in self.columns]] = False
        return others

    def of_cluster(self, cluster: str) -> Mask:
        if cluster not in (known := self._masks.current()):
            known[cluster] = np.zeros(self.width, np.bool_)
            known[cluster][: len(self.specs)] = [
                bool(each and each.cluster == cluster) for each in self.specs
            ]
        return known[cluster]

    def get(self, name: str) -> Node | None:
        return self.specs[self.columns[name]] if name in self.columns else None

    def put(self, name: str, node: Node | None) -> None:
        column = self.column(name)
        old, self.specs[column] = self.specs[column], node
        before = self._offered(column, old), self.devices.stocks.get(column)
        self.devices.put(column, node)
        offered = self._offered(column, node)
        for spec, counts, sign in ((old, before[0], -1), (node, offered, 1)):
            if spec and spec.is_open:
                self.totals.update({resource: sign * amount for resource, amount in counts})
        self._count_in_cluster(self.clusters[column], old, node)
        self.quarantined.discard(name)
        self.repelling.discard(column)
        if node and node.quarantined:
            self.quarantined.add(name)
        if node and any(pod.anti_affinity for pod in node.foreign_pods):
            self.repelling.add(column)
        self._put_room(column, node or Node(name, ()), offered)
        self.spec_changes.note_one(column)
        if _outline(old) != _outline(node) or before != (offered, self.devices.stocks.get(column)):
            self.labels[column] = dict(node.labels) if node else {}
            self.outline_changes.note_one(column)
        self.recycle(column)

    def recycle(self, column: int) -> None:
        """Free the column for another node, if neither a node nor a pod needs it."""
        name = self.names[column]
        if self.specs[column] is None and not self._pods[column] and self.columns.get(name) == column:
            del self.columns[name]
            self._vacant.append(column)

    def free_rows(self, requested: Collection[str]) -> bool:
        """Of the resources that are neither among these nor on any node. Returns whether there were any."""
        in_use = np.count_nonzero(self.allocatable | self.empty | self.physical | self.held, axis=1)
        in_use[self.sharing.rows] = 1
        kept = {
            name: row
            for name, row in self.resources.items()
            if in_use[row] or name in requested or name == GPU
        }
        if len(kept := {PODS: 0} | kept) == len(self.resources):
            return False
        for name in self.resources.keys() - kept.keys():
            del self.totals[name]
        self.resources = {name: row for row, name in enumerate(kept)}
        self.sharing.row = self.resources.get(GPU, 0)
        self.sharing.rows = [self.resources[share_row(number)] for number in range(len(self.sharing.rows))]
        self._reshape(lambda room: room[list(kept.values())])
        return True

    def domains(self, label: str) -> tuple[Ints, int]:
        """Each node's value of the label as a number from 1, or 0 without it; and how many numbers exist."""
        if label not in (known := self._domains.current()):
            numbers: dict[str | None, int] = {None: 0}
            found = np.zeros(self.width, np.int64)
            found[: len(self.labels)] = [
                numbers.setdefault(on.get(label), len(numbers)) for on in self.labels
            ]
            known[label] = found, len(numbers)
        return known[label]

    def _count_in_cluster(self, cluster: str, old: Node | None, node: Node | None) -> None:
        self.in_cluster[cluster] += bool(node) - bool(old)
        if node:
            self.cluster_states[cluster] = node.cluster_state
        elif not self.in_cluster[cluster]:
            del self.in_cluster[cluster]
            self.cluster_states.pop(cluster, None)

    def _offered(self, column: int, node: Node | None) -> Counts:
        return with_type(counted(node.allocatable), self.devices.types.get(column)) if node else ()

    def _put_room(self, column: int, node: Node, counts: Counts) -> None:
        if self._shares_gpus or node.foreign_grants:
            self.share_gpus()
        # What a foreign pod has of an offer is among the foreign grants.
        by_grant = {offer.resource for offer in node.offers}
        taken = [
            counted(each for each in pod.requests if each[0] not in by_grant) for pod in node.foreign_pods
        ]
        taken += [self.devices.taken_by(column, grant, foreign=True) for grant in node.foreign_grants]
        offered, foreign = self.needs(counts), [self.needs(each) for each in taken]
        self.physical[:, column] -= self.empty[:, column]
        self.allocatable[:, column] = 0
        for row, amount in offered:
            self.allocatable[row, column] = min(amount, MAX_AMOUNT)
        self.empty[:, column] = self.allocatable[:, column]
        for needs in foreign:
            charge(self.empty, needs, (column,))
        self.physical[:, column] += self.empty[:, column]
        self.gains += 1
        self.room_changes.note_one(column)

    def _row(self, resource: str) -> int:
        if resource not in self.resources:
            self.resources[resource] = len(self.resources)
            self.sharing.row = self.resources.get(GPU, 0)
            self._reshape(lambda room: np.pad(room, ((0, 1), (0, 0))))
        return self.resources[resource]

    def _reshape(self, change: Callable[[Ints], Ints]) -> None:
        width, rooms = self.width, (self.allocatable, self.empty, self.physical, self.leaving, self.held)
        self.allocatable, self.empty, self.physical, self.leaving, self.held = map(change, rooms)
        self._cells = self.physical.data
        self.room_changes.note_all()
        if width != self.width:
            self.outline_changes.note_all()


def _outline(node: Node | None) -> object:
    return node and (
        node.labels,
        node.taints,
        node.unschedulable,
        node.takes_pods,
        node.allocatable,
    )
