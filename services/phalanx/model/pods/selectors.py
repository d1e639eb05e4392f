"""Label selectors and node selector terms, with Kubernetes's meaning."""

import re
from collections.abc import Mapping
from dataclasses import dataclass
from enum import StrEnum

Labels = tuple[tuple[str, str], ...]
"""Label pairs sorted by key."""

_INTEGER = re.compile(r"[+-]?[0-9]{1,19}")


def labels(by_key: Mapping[str, str]) -> Labels:
    return tuple(sorted(by_key.items()))


class Operator(StrEnum):
    IN = "In"
    NOT_IN = "NotIn"
    EXISTS = "Exists"
    DOES_NOT_EXIST = "DoesNotExist"
    GT = "Gt"
    LT = "Lt"


@dataclass(frozen=True, slots=True)
class Requirement:
    key: str
    operator: Operator
    values: tuple[str, ...] = ()

    def matches(self, found: Mapping[str, str]) -> bool:
        value = found.get(self.key)
        match self.operator:
            case Operator.IN:
                return value in self.values
            case Operator.NOT_IN:
                return value not in self.values
            case Operator.EXISTS:
                return value is not None
            case Operator.DOES_NOT_EXIST:
                return value is None
        if value is None or len(self.values) != 1:
            return False
        if not (_INTEGER.fullmatch(value) and _INTEGER.fullmatch(self.values[0])):
            return False
        difference = int(value) - int(self.values[0])
        return difference > 0 if self.operator is Operator.GT else difference < 0


@dataclass(frozen=True, slots=True)
class Selector:
    """Matches when all requirements do, so an empty one matches everything."""

    requirements: tuple[Requirement, ...] = ()

    def matches(self, found: Mapping[str, str]) -> bool:
        return all(requirement.matches(found) for requirement in self.requirements)


@dataclass(frozen=True, slots=True)
class NodeTerm:
    """One alternative of a node affinity. An empty term matches no node."""

    expressions: tuple[Requirement, ...] = ()
    fields: tuple[Requirement, ...] = ()

    def matches(self, name: str, found: Mapping[str, str]) -> bool:
        return (
            bool(self.expressions or self.fields)
            and all(requirement.matches(found) for requirement in self.expressions)
            and all(requirement.matches({"metadata.name": name}) for requirement in self.fields)
        )
