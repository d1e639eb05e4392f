"""Each cluster's objects besides nodes that limit placement and eviction, ready to be looked up."""

from collections.abc import Mapping
from dataclasses import replace

from phalanx.model.nodes.cluster import Budget, Surroundings

_NOTHING = Surroundings()


class Around:
    def __init__(
        self, given: Mapping[str, Surroundings], disruptions: Mapping[Budget, int] | None = None
    ) -> None:
        self.given = given
        """By cluster."""
        self.claims = {
            (cluster, claim.namespace, claim.name): claim
            for cluster, each in given.items()
            for claim in each.claims
        }
        budgets = [replace(budget, cluster=name) for name, each in given.items() for budget in each.budgets]
        self.budgets: dict[tuple[str, str], list[Budget]] = {}
        """By cluster and namespace."""
        for budget in budgets:
            self.budgets.setdefault((budget.cluster, budget.namespace), []).append(budget)
        self.disruptions = {
            each: disruptions[each] for each in budgets if disruptions and each in disruptions
        }
        """Our evictions since each budget last changed."""

    def of(self, cluster: str) -> Surroundings:
        return self.given.get(cluster, _NOTHING)

    def has_namespace(self, cluster: str, namespace: str) -> bool:
        """A simulated cluster lists none, and has all."""
        listed = self.of(cluster).namespace_labels
        return not listed or namespace in listed
