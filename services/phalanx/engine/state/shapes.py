"""What a pod asks for, prepared for the node matrices."""

from collections.abc import Collection, Iterator
from copy import copy

from phalanx.engine.state.amounts import amount_of, counted, summed, with_type
from phalanx.engine.state.claims import NO_CLAIMS, Claimed, charges_of
from phalanx.engine.state.node_sets import NodeFilter
from phalanx.engine.state.nodes import Nodes
from phalanx.engine.state.room import Needs
from phalanx.model.devices.claims import Choice, DeviceClaim
from phalanx.model.devices.devices import Grant, Offer
from phalanx.model.devices.stock import Stock
from phalanx.model.pods.resources import GPU, MAX_AMOUNT, WHOLE, Amounts, is_device
from phalanx.model.pods.shapes import PodShape

_AMOUNT_BITS = MAX_AMOUNT.bit_length() + 1
"""The highest of them is clear in every amount."""


class Shape:
    """All that decides where a pod may run. Equal ones are shared.

    A role has one, and its *variants* are that shape on one device type, or with the devices that a pod got.
    """

    __slots__ = (
        "__weakref__",
        "_nodes",
        "_variants",
        "bottleneck",
        "claimed",
        "cluster",
        "constrained",
        "device_type",
        "fraction",
        "gpus",
        "guards",
        "is_seated",
        "needs",
        "node_filter",
        "node_set_key",
        "packed",
        "plain",
        "pod",
        "requests",
        "root",
        "takes",
        "uses_devices",
    )

    def __init__(
        self, pod: PodShape, nodes: Nodes, cluster: str, claimed: Claimed = NO_CLAIMS, native: bool = False
    ) -> None:
        self.pod = pod
        self.root = self
        self.cluster = cluster
        self.plain = counted(pod.requests)
        """What it asks for apart from claims."""
        self.takes = summed([*self.plain, (GPU, claimed.whole_gpus * WHOLE)])
        """Of a node's room, by the names of its rows. Claims may take more, once they have their devices."""
        self.is_seated = False
        self.claimed = claimed
        self.requests = summed([*self.plain, *(each for charges in claimed.charges for each in charges)])
        """What queues are charged."""
        self.device_type: str | None = None
        self.gpus = dict(self.takes).get(GPU, 0)
        self.fraction = self.gpus % WHOLE
        devices = tuple([name for name, _ in self.requests if is_device(name)])
        self.uses_devices = bool(devices or pod.device_claims)
        plain_devices = tuple([name for name, _ in self.plain if is_device(name)])
        self.node_filter = NodeFilter(pod, devices, plain_devices if native else (), self.fraction, cluster)
        self.node_set_key = self.node_filter.key()
        self.constrained = bool(pod.device_claims) or any(
            (pod.affinity, pod.anti_affinity, pod.spread, pod.host_ports, pod.claims, pod.storage_classes)
        )
        """Whether other pods, volumes or single devices decide where it may run, beyond the room."""
        self._nodes = nodes
        self._variants: dict[object, Shape] = {}
        if self.fraction or pod.device_claims:
            nodes.share_gpus()
        self.find_rows()
        self.packed = self.guards = 0
        """The amounts side by side in one number, and the highest bit of each one's place."""
        for _, amount in self.needs:
            self.packed = self.packed << _AMOUNT_BITS | amount
            self.guards = self.guards << _AMOUNT_BITS | 1 << _AMOUNT_BITS - 1

    def find_rows(self) -> None:
        nodes = self._nodes
        self.needs: Needs = nodes.needs(self.takes, may_share=not self.is_seated)
        parts = [amount / (nodes.totals.get(name) or 1) for name, amount in self.takes]
        self.bottleneck: Needs = (self.needs[parts.index(max(parts))],) if parts else ()
        """The need that will probably run out first. Only speed depends on this guess."""

    def family(self) -> Iterator["Shape"]:
        yield self
        for variant in self._variants.values():
            yield from variant.family()

    def of_type(self, device_type: str) -> "Shape":
        """For pods that may use the nodes of this type alone."""
        if not self.uses_devices or self.device_type is not None:
            return self
        if (shape := self._variants.get(device_type)) is None:
            shape = self._variant(device_type)
            shape.device_type, shape.requests = device_type, with_type(self.requests, device_type)
            shape.node_filter = self.node_filter._replace(device_type=device_type)
            shape.node_set_key = shape.node_filter.key()
        return shape

    def narrowed(self, number: int) -> "Shape":
        """With that alternative of its claims' requests alone."""
        if not (alternatives := self.claimed.narrowed):
            return self
        if (shape := self._variants.get(number := min(number, len(alternatives) - 1))) is None:
            shape = self._variant(number)
            shape.claimed = claimed = alternatives[number]
            shape.requests = summed([*self.plain, *(each for charges in claimed.charges for each in charges)])
        return shape

    def on(self, column: int, grants: tuple[Grant, ...], unpaid: Collection[str] = ()) -> "Shape":
        """For a pod that is placed. Another pod is charged for the `unpaid` shared claims."""
        root, devices = self.root, self._nodes.devices
        device_type = devices.types.get(column) if root.uses_devices else None
        if not (grants or root.fraction):
            return root.of_type(device_type) if device_type else root
        granted = {grant.resource for grant in grants if not grant.claim}
        takes = [each for each in root.plain if each[0] not in granted]
        for grant in grants:
            takes += devices.taken_by(column, grant)
        claimed = charges_of(each for each in grants if each.claim and each.shared_as not in unpaid)
        if (shape := root._variants.get(key := (device_type, summed(takes), claimed))) is None:
            shape = root._variant(key)
            shape.device_type, shape.takes, shape.is_seated = device_type, key[1], True
            shape.requests = with_type(summed([*root.plain, *claimed]), device_type)
            shape.find_rows()
        return shape

    def charged(self) -> Amounts | None:
        """None if it is just what its pod requests."""
        return (
            None
            if self.requests == self.plain
            else tuple([(name, amount_of(name, each)) for name, each in self.requests])
        )

    def claims_on(self, stock: Stock) -> tuple[DeviceClaim, ...]:
        """With one for each plain resource that the node offers as devices."""
        return self.claimed.claims + tuple(
            [
                DeviceClaim(((_plain(stock.offers[name], count),),))
                for name, count in self.plain
                if name in stock.offers
            ]
        )

    def _variant(self, key: object) -> "Shape":
        shape = self._variants[key] = copy(self)
        shape._variants = {}
        return shape


def _plain(offer: Offer, count: int) -> Choice:
    """Named after its class, for the claim that the binder will make."""
    devices, fraction = divmod(count, WHOLE) if offer.resource == GPU else (count, 0)
    return Choice(offer.device_class, "", count=devices or 1, resource=offer.resource, fraction=fraction)
