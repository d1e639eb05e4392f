"""Volcano's HyperNodes, as node labels that a topology can name: one for each tier."""

import re
from collections.abc import Iterable
from dataclasses import dataclass, replace
from functools import lru_cache

from phalanx.model.jobs.gangs import Topology
from phalanx.model.nodes.cluster import Node
from phalanx.model.pods.selectors import Labels, Selector

_LABEL = "phalanx/tier-{}"


@dataclass(frozen=True, slots=True)
class Members:
    names: frozenset[str] = frozenset()
    patterns: tuple[re.Pattern[str], ...] = ()
    selectors: tuple[Selector, ...] = ()

    def include(self, name: str, labels: Labels = ()) -> bool:
        if name in self.names or any(pattern.search(name) for pattern in self.patterns):
            return True
        return any(selector.matches(dict(labels)) for selector in self.selectors)


@dataclass(frozen=True, slots=True)
class HyperNode:
    name: str
    tier: int = 0
    tier_name: str = ""
    nodes: Members = Members()
    hypernodes: Members = Members()


@dataclass(frozen=True, slots=True)
class NetworkRule:
    """A `networkTopology`: all pods under one HyperNode of this tier or a lower one."""

    hard: bool = True
    tier: int | None = None
    tier_name: str = ""


class Network:
    def __init__(self, hypernodes: Iterable[HyperNode] = ()) -> None:
        self._all = sorted(hypernodes, key=lambda each: (each.tier, each.name))
        self._tiers = sorted({each.tier for each in self._all})
        self._labels_of = lru_cache(maxsize=50_000)(self._climb)

    def labelled(self, node: Node) -> Node:
        added = self._labels_of(node.name, node.labels) if self._all else ()
        return replace(node, labels=tuple(sorted(dict([*node.labels, *added]).items()))) if added else node

    def topology(self, rule: NetworkRule | None) -> Topology | None:
        """A tier that does not exist becomes a label that no node has, so that the job waits and says so."""
        if rule is None:
            return None
        named = [each.tier for each in self._all if each.tier_name == rule.tier_name != ""]
        highest = max(named, default=rule.tier)
        within = tuple(_LABEL.format(tier) for tier in self._tiers if highest is None or tier <= highest)
        if rule.hard and ((rule.tier_name and not named) or (highest is not None and not within)):
            return Topology(_LABEL.format(rule.tier_name or highest))
        if rule.hard and highest is not None and highest <= self._tiers[-1]:
            return Topology(within[-1], within[:-1])
        return Topology(preferred=tuple(map(_LABEL.format, self._tiers))) if self._tiers else None

    def _climb(self, name: str, labels: Labels) -> Labels:
        """At each tier, the highest HyperNode over the node that is no higher than that."""
        top: HyperNode | None = None
        found: dict[str, str] = {}
        for each in self._all:
            is_above = top is None or each.tier > top.tier
            if is_above and (each.nodes.include(name, labels) or (top and each.hypernodes.include(top.name))):
                top = each
            if top:
                found[_LABEL.format(each.tier)] = top.name
        return tuple(found.items())
