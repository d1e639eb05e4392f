"""Each node's device type and devices, and what a grant takes of its room."""

from collections import Counter
from collections.abc import Iterator
from weakref import WeakValueDictionary

from phalanx.engine.state.amounts import Counts, summed
from phalanx.model.devices.devices import Device, Grant
from phalanx.model.devices.stock import Stock
from phalanx.model.nodes.cluster import Node
from phalanx.model.nodes.storage import reaches
from phalanx.model.pods.resources import GPU, WHOLE, is_device

_MOST_REMEMBERED = 20_000


def share_row(number: int) -> str:
    """The name of the row of one GPU's fractions. No resource can have it."""
    return f"#{number}"


class NodeDevices:
    """By column."""

    def __init__(self, type_label: str) -> None:
        self.type_label = type_label
        self.types: dict[int, str] = {}
        """Of the nodes that have any device. One without the label has the type ""."""
        self.stocks: dict[int, Stock] = {}
        self.remote: dict[str, dict[str, Device]] = {}
        """By cluster and id: those of no one node. A cluster that has none is left out."""
        self.unsettled: set[int] = set()
        """Where one of those has changed since the pods there were last charged."""
        self.changes = 0
        self.most_gpus = 0
        self.has_types = False
        self._nodes_of_type: Counter[str | None] = Counter()
        self._shared: WeakValueDictionary[object, Stock] = WeakValueDictionary()
        self._effects: dict[tuple[Stock, Grant, bool], Counts] = {}

    def all_types(self) -> list[str]:
        return sorted(name for name, count in self._nodes_of_type.items() if count and name is not None)

    def distinct_stocks(self) -> list[Stock]:
        return list(dict.fromkeys(self.stocks.values()))

    def put(self, column: int, node: Node | None) -> None:
        old_type, old_stock = self.types.pop(column, None), self.stocks.pop(column, None)
        if node and any(is_device(name) for name, _ in node.allocatable):
            self.types[column] = dict(node.labels).get(self.type_label, "")
        if node and (devices := node.devices + self._reached_by(node)):
            key = devices, node.offers
            stock = self.stocks[column] = self._shared.get(key) or self._shared.setdefault(key, Stock(*key))
            self.most_gpus = max(self.most_gpus, len(stock.gpus))
        if (new_type := self.types.get(column)) != old_type:
            self._nodes_of_type.update({old_type: -1, new_type: 1})
            self.has_types = any(self.all_types())
        if self.stocks.get(column) is not old_stock or (new_type or "") != (old_type or ""):
            self.unsettled.add(column)
            self.changes += 1

    def taken_by(self, column: int, grant: Grant, *, foreign: bool = False) -> Counts:
        """Of the node's room. A GPU that one pod of ours has to itself is just one of the count."""
        if (stock := self.stocks.get(column)) is None:
            return ()
        if (key := (stock, grant, foreign)) not in self._effects:
            if len(self._effects) > _MOST_REMEMBERED:
                self._effects.clear()
            self._effects[key] = summed(_taken(stock, grant, foreign))
        return self._effects[key]

    def _reached_by(self, node: Node) -> tuple[Device, ...]:
        remote = self.remote.get(node.cluster, {})
        labels = dict(node.labels) if remote else {}
        return tuple([each for each in remote.values() if reaches(each.reach, node.name, labels)])


def _taken(stock: Stock, grant: Grant, foreign: bool) -> Iterator[tuple[str, int]]:
    own = stock.gpu_number(grant)
    for resource, offer in stock.offers.items():
        for number in stock.blocked_by(grant, offer):
            if resource != GPU:
                yield resource, 1
            elif number != own:
                yield share_row(number), WHOLE
            elif foreign or grant.shared_as or grant.thousandths < WHOLE:
                yield share_row(number), grant.thousandths
            else:
                yield GPU, WHOLE
