"""Volcano's HyperNode, from its Kubernetes JSON."""

import re
from collections.abc import Mapping, Sequence
from typing import Any

from phalanx.formats.checking.typed import Part, one_of, typed
from phalanx.formats.kubernetes.constraints import label_selector
from phalanx.model.errors import InvalidInput
from phalanx.model.life.records import storable
from phalanx.model.native.network import HyperNode, Members

HYPERNODE = ("topology.volcano.sh/v1alpha1", "HyperNode")
HYPERNODES_PATH = "/apis/topology.volcano.sh/v1alpha1/hypernodes"


class _Match(Part):
    name: str = ""
    pattern: str = ""


class _Selector(Part):
    exact_match: _Match | None = None
    regex_match: _Match | None = None
    label_match: dict[str, Any] | None = None


class _Member(Part):
    type: str
    selector: _Selector


class _Spec(Part):
    tier: int
    tier_name: str = ""
    members: list[_Member] | None = None


def hypernode_of(raw: Mapping[str, Any]) -> HyperNode:
    spec = typed(raw.get("spec") or {}, _Spec, "spec")
    nodes, hypernodes = (_members(spec.members or (), kind) for kind in ("Node", "HyperNode"))
    return HyperNode(raw["metadata"]["name"], spec.tier, storable(spec.tier_name, 253), nodes, hypernodes)


def _members(members: Sequence[_Member], kind: str) -> Members:
    names, patterns, selectors = set(), [], []
    for index, member in enumerate(members):
        field, selector = f"spec.members[{index}]", member.selector
        if one_of(member.type, ("Node", "HyperNode"), f"{field}.type") != kind:
            continue
        if selector.exact_match:
            names.add(selector.exact_match.name)
        if selector.regex_match:
            try:
                patterns.append(re.compile(selector.regex_match.pattern))
            except re.error as error:
                raise InvalidInput(f"{field}.selector.regexMatch.pattern", str(error)) from None
        if found := label_selector(selector.label_match, f"{field}.selector.labelMatch"):
            selectors.append(found)
    return Members(frozenset(names), tuple(patterns), tuple(selectors))
