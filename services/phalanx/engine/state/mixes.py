"""The mixes of roles that make up so many pods. Pods of one shape stand in for each other."""

from collections.abc import Hashable, Mapping, Sequence

from phalanx.model.jobs.gangs import Role


class Mixes:
    """A mix is a *split*: for each shape, how many pods it gives beyond those that its roles must."""

    def __init__(
        self,
        roles: Sequence[Role],
        shapes: Mapping[str, Hashable],
        bounds: Sequence[tuple[int, int]],
        size: int,
    ) -> None:
        """`bounds` has the least and the most pods of each role."""
        by_shape: dict[Hashable, list[tuple[Role, int, int]]] = {}
        for role, (least, most) in zip(roles, bounds, strict=True):
            if most:
                by_shape.setdefault(shapes[role.name], []).append((role, least, most - least))
        self.groups = list(by_shape.values())
        self.latitude = [sum(spare for _, _, spare in group) for group in self.groups]
        self.extra = size - sum(least for least, _ in bounds)
        """What every split adds up to."""

    def splits(self, most: int) -> list[tuple[int, ...]]:
        return _splits(self.extra, self.latitude, most)

    def roles(self, split: Sequence[int]) -> list[tuple[Role, int]]:
        roles = []
        for group, left in zip(self.groups, split, strict=True):
            for role, least, spare in group:
                more = min(left, spare)
                left -= more
                if least + more:
                    roles.append((role, least + more))
        return roles


def _splits(total: int, latitude: Sequence[int], most: int) -> list[tuple[int, ...]]:
    """Ways to split `total` within `latitude`, earlier groups first: all, or `most` evenly spaced ones."""
    if total > sum(latitude):
        return []
    if len(latitude) == 1:
        return [(total,)]
    if total == sum(latitude):
        return [tuple(latitude)]
    partial: list[tuple[tuple[int, ...], int]] = [((), total)]
    rest = sum(latitude)
    for room in latitude:
        rest -= room
        partial = [
            ((*taken, count), left - count)
            for taken, left in partial
            for count in _spaced(range(min(room, left), max(0, left - rest) - 1, -1), most)
        ]
        partial = [partial[index] for index in _spaced(range(len(partial)), most)]
    return [taken for taken, _ in partial]


def _spaced(values: range, most: int) -> Sequence[int]:
    if len(values) <= most:
        return values
    return [values[step * (len(values) - 1) // (most - 1)] for step in range(most)]
