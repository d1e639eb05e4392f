"""The objects besides nodes that limit placement and eviction, ready to be looked up."""

from collections.abc import Mapping

from phalanx.model.nodes.cluster import Budget, Surroundings


class Around:
    def __init__(self, given: Surroundings, disruptions: Mapping[Budget, int] | None = None) -> None:
        self.given = given
        self.claims = {(claim.namespace, claim.name): claim for claim in given.claims}
        self.budgets: dict[str, list[Budget]] = {}
        """By namespace."""
        for budget in given.budgets:
            self.budgets.setdefault(budget.namespace, []).append(budget)
        self.disruptions = {
            each: disruptions[each] for each in given.budgets if disruptions and each in disruptions
        }
        """Our evictions since each budget last changed."""
