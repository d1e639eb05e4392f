"""The `scheduling` section of the config file."""

from dataclasses import dataclass
from enum import StrEnum


class Packing(StrEnum):
    PACK = "pack"
    SPREAD = "spread"


class BackfillMode(StrEnum):
    DRAIN = "drain"
    PREEMPT = "preempt"
    SAFE = "safe"


class BackfillOrder(StrEnum):
    QUEUE = "queue"
    SHORTEST = "shortest"
    PREDICTED = "predicted"


class OrderBy(StrEnum):
    AGE = "age"
    SMALLEST = "smallest"


@dataclass(frozen=True, slots=True)
class Order:
    by: OrderBy = OrderBy.AGE
    overdue_seconds: float = 259_200


@dataclass(frozen=True, slots=True)
class WindowPolicy:
    lead_seconds: float = 86400


@dataclass(frozen=True, slots=True)
class Preemption:
    enabled: bool = True
    whole_gangs: bool = True
    min_runtime_seconds: float = 0
    hold_seconds: float = 30
    """How long freed room is held beyond the victims' grace period."""


@dataclass(frozen=True, slots=True)
class Reclaim:
    enabled: bool = True
    fair_share: bool = True
    cooldown_seconds: float = 600


@dataclass(frozen=True, slots=True)
class Backfill:
    mode: BackfillMode = BackfillMode.DRAIN
    patience_seconds: float = 3600
    drain_seconds: float = 86400
    order: BackfillOrder = BackfillOrder.QUEUE
    reservations: int = 1


@dataclass(frozen=True, slots=True)
class FairShare:
    half_life_seconds: float | None = None
    users: bool = False


@dataclass(frozen=True, slots=True)
class Consolidation:
    enabled: bool = False


@dataclass(frozen=True, slots=True)
class Policy:
    scheduler_names: tuple[str, ...] = ("phalanx",)
    placement: Packing = Packing.PACK
    repair_seconds: float = 60
    preemption: Preemption = Preemption()
    reclaim: Reclaim = Reclaim()
    backfill: Backfill = Backfill()
    fair_share: FairShare = FairShare()
    device_type_label: str = "nvidia.com/gpu.product"
    consolidation: Consolidation = Consolidation()
    order: Order = Order()
    windows: WindowPolicy = WindowPolicy()
    check_invariants: bool = False
