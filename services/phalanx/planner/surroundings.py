"""The claims and disruption budgets as they would be once the manifests are applied."""

from collections.abc import Iterable, Sequence
from dataclasses import replace

from phalanx.formats.checking.typed import Part, typed
from phalanx.formats.kubernetes.surroundings import budget_of
from phalanx.model.errors import InvalidInput
from phalanx.model.life.records import JobRecord
from phalanx.model.nodes.cluster import Budget, Claim, Surroundings
from phalanx.model.nodes.storage import Storage
from phalanx.planner.manifests import Manifest, Object
from phalanx.planner.snapshot import Snapshot


class _Limits(Part):
    min_available: int | str | None = None
    max_unavailable: int | str | None = None


def surroundings_of(snapshot: Snapshot, asked: Iterable[JobRecord]) -> Surroundings:
    budgets = (_budget(manifest, snapshot.pods) for manifest in snapshot.budgets.values())
    storage = Storage(snapshot.volumes.values(), snapshot.storage_classes.values())
    found = storage.added_to(
        Surroundings(tuple(filter(None, budgets)), namespace_labels=snapshot.namespaces),
        snapshot.claims.values(),
        snapshot.new_claims.values(),
    )
    if snapshot.is_live or snapshot.claims or snapshot.volumes or snapshot.storage_classes:
        return found
    shapes = [(job.namespace, role.shape) for job in asked for role in job.gang.roles]
    claims = {(namespace, name): None for namespace, shape in shapes for name in shape.claims}
    classes = {name: Claim("", name) for _, shape in shapes for name in shape.storage_classes}
    if claims or classes:
        snapshot.note(
            "the cluster's files have no pvc, pv or storageclass: any node is taken to reach any volume"
        )
    return replace(found, claims=tuple(Claim(*name) for name in claims), storage_classes=classes)


def _budget(manifest: Manifest, pods: Sequence[Object]) -> Budget | None:
    """One that has no status yet allows what it would of the pods that run."""
    with manifest.blamed():
        budget = budget_of(manifest.raw)
        if budget is None or manifest.raw.get("status"):
            return budget
        phases = [
            pod.get("status", {}).get("phase")
            for pod in pods
            if pod["metadata"]["namespace"] == budget.namespace
            and budget.selector.matches(pod["metadata"].get("labels") or {})
        ]
        limits = typed(manifest.raw["spec"], _Limits, "spec")
        if limits.max_unavailable is not None:
            needed = len(phases) - _count(limits.max_unavailable, len(phases), "spec.maxUnavailable")
        else:
            needed = _count(limits.min_available or 0, len(phases), "spec.minAvailable")
    return replace(budget, allowed=max(0, phases.count("Running") - needed))


def _count(amount: int | str, total: int, field: str) -> int:
    if isinstance(amount, int):
        return amount
    if not (amount.endswith("%") and amount[:-1].isdecimal() and len(amount) < 5):
        raise InvalidInput(field, "must be a whole number, or a percentage such as 50%")
    return -(-int(amount[:-1]) * total // 100)
