"""Selectors, affinities, tolerations and spread constraints, from Kubernetes JSON.

Lists whose order means nothing come out sorted, so that equal constraints compare equal.
"""

from collections.abc import Sequence

from phalanx.formats.checking.typed import Part, one_of, typed
from phalanx.model.errors import InvalidInput
from phalanx.model.pods.selectors import NodeTerm, Operator, Requirement, Selector
from phalanx.model.pods.shapes import PodTerm, Preference, Spread, Toleration

EFFECTS = ("NoSchedule", "PreferNoSchedule", "NoExecute")
_REQUIRED = "requiredDuringSchedulingIgnoredDuringExecution"
_PREFERRED = "preferredDuringSchedulingIgnoredDuringExecution"
_LABEL_OPERATORS = (Operator.IN, Operator.NOT_IN, Operator.EXISTS, Operator.DOES_NOT_EXIST)
_NODE_OPERATORS = tuple(Operator)
_FIELD_OPERATORS = (Operator.IN, Operator.NOT_IN)
_ADDED_BY_ADMISSION = {
    (f"node.kubernetes.io/{condition}", "Exists", "", "NoExecute")
    for condition in ("not-ready", "unreachable")
}


class _Expression(Part):
    key: str
    operator: str
    values: list[str] | None = None


class _Selector(Part):
    match_labels: dict[str, str] | None = None
    match_expressions: list[_Expression] | None = None


class _NodeTerm(Part):
    match_expressions: list[_Expression] | None = None
    match_fields: list[_Expression] | None = None


class _NodeSelector(Part):
    node_selector_terms: list[_NodeTerm] | None = None


class _Preference(Part):
    weight: int
    preference: _NodeTerm


class _NodeAffinity(Part, rename={"required": _REQUIRED, "preferred": _PREFERRED}):
    required: _NodeSelector | None = None
    preferred: list[_Preference] | None = None


class _PodTerm(Part):
    topology_key: str
    label_selector: _Selector | None = None
    namespaces: list[str] | None = None
    namespace_selector: _Selector | None = None
    match_label_keys: list[str] | None = None
    mismatch_label_keys: list[str] | None = None


class PodAffinityPart(Part, rename={"required": _REQUIRED}):
    required: list[_PodTerm] | None = None


class AffinityPart(Part):
    node_affinity: _NodeAffinity | None = None
    pod_affinity: PodAffinityPart | None = None
    pod_anti_affinity: PodAffinityPart | None = None


class TolerationPart(Part):
    key: str | None = None
    operator: str | None = None
    value: str | None = None
    effect: str | None = None


class SpreadPart(Part):
    topology_key: str
    max_skew: int
    when_unsatisfiable: str
    label_selector: _Selector | None = None
    min_domains: int | None = None
    node_affinity_policy: str | None = None
    node_taints_policy: str | None = None
    match_label_keys: list[str] | None = None


def label_selector(raw: object, field: str = "selector") -> Selector | None:
    """None for null, which matches nothing. An empty selector matches everything."""
    return None if raw is None else _selector(typed(raw, _Selector, field), field)


def node_terms(raw: object, field: str = "nodeSelectorTerms") -> tuple[NodeTerm, ...]:
    """A `nodeSelectorTerms` list, of which a node must match one."""
    return _node_terms(typed(raw or [], list[_NodeTerm], field), field)


def term_json(term: NodeTerm) -> dict[str, object]:
    return {
        "matchExpressions": requirements_json(term.expressions),
        "matchFields": requirements_json(term.fields),
    }


def requirements_json(requirements: Sequence[Requirement]) -> list[dict[str, object]]:
    return [{"key": each.key, "operator": each.operator, "values": each.values} for each in requirements]


def required_nodes(affinity: AffinityPart, field: str) -> tuple[NodeTerm, ...] | None:
    if affinity.node_affinity is None or (required := affinity.node_affinity.required) is None:
        return None
    field = f"{field}.nodeAffinity.{_REQUIRED}.nodeSelectorTerms"
    return _node_terms(required.node_selector_terms or [], field)


def preferred_nodes(affinity: AffinityPart, field: str) -> tuple[Preference, ...]:
    preferences = []
    for index, part in enumerate((affinity.node_affinity and affinity.node_affinity.preferred) or ()):
        here = f"{field}.nodeAffinity.{_PREFERRED}[{index}]"
        if not 1 <= part.weight <= 100:
            raise InvalidInput(f"{here}.weight", "must be from 1 to 100")
        preferences.append(Preference(part.weight, _node_term(part.preference, f"{here}.preference")))
    return tuple(preferences)


def pod_terms(affinity: PodAffinityPart | None, field: str) -> tuple[PodTerm, ...]:
    terms = []
    for index, part in enumerate((affinity and affinity.required) or ()):
        here = f"{field}.{_REQUIRED}[{index}]"
        if not part.topology_key:
            raise InvalidInput(f"{here}.topologyKey", "is required")
        terms.append(
            PodTerm(
                part.topology_key,
                _selector(part.label_selector, f"{here}.labelSelector"),
                _ordered(part.namespaces),
                _selector(part.namespace_selector, f"{here}.namespaceSelector"),
                _ordered(part.match_label_keys),
                _ordered(part.mismatch_label_keys),
            )
        )
    return tuple(terms)


def tolerations(parts: Sequence[TolerationPart], field: str) -> tuple[Toleration, ...]:
    """Without the two that admission gives to every pod, so that a pod and its template agree."""
    found = set()
    for index, part in enumerate(parts):
        key, operator, value, effect = entry = (
            part.key or "",
            part.operator or "Equal",
            part.value or "",
            part.effect or "",
        )
        if entry in _ADDED_BY_ADMISSION:
            continue
        one_of(operator, ("Equal", "Exists", "Lt", "Gt"), f"{field}[{index}].operator")
        one_of(effect, ("", *EFFECTS), f"{field}[{index}].effect")
        if not key and operator != "Exists":
            raise InvalidInput(f"{field}[{index}].key", "is required, unless the operator is Exists")
        if value and operator == "Exists":
            raise InvalidInput(f"{field}[{index}].value", "must be left out when the operator is Exists")
        found.add(entry)
    return tuple(Toleration(*entry) for entry in sorted(found))


def hard_spread(parts: Sequence[SpreadPart], field: str) -> tuple[Spread, ...]:
    constraints = []
    for index, part in enumerate(parts):
        here = f"{field}[{index}]"
        one_of(part.when_unsatisfiable, ("DoNotSchedule", "ScheduleAnyway"), f"{here}.whenUnsatisfiable")
        min_domains = 1 if part.min_domains is None else part.min_domains
        for name, number in (("maxSkew", part.max_skew), ("minDomains", min_domains)):
            if not 1 <= number < 2**31:
                raise InvalidInput(f"{here}.{name}", "must be 1 or more, and fit in 32 bits")
        if part.when_unsatisfiable == "DoNotSchedule":
            constraints.append(
                Spread(
                    part.topology_key,
                    part.max_skew,
                    _selector(part.label_selector, f"{here}.labelSelector"),
                    min_domains,
                    _honors(part.node_affinity_policy or "Honor", f"{here}.nodeAffinityPolicy"),
                    _honors(part.node_taints_policy or "Ignore", f"{here}.nodeTaintsPolicy"),
                    _ordered(part.match_label_keys),
                )
            )
    return tuple(constraints)


def _honors(policy: str, field: str) -> bool:
    return one_of(policy, ("Honor", "Ignore"), field) == "Honor"


def _selector(part: _Selector | None, field: str) -> Selector | None:
    if part is None:
        return None
    equal = [_Expression(key, "In", [value]) for key, value in (part.match_labels or {}).items()]
    expressions = (part.match_expressions or []) + equal
    return Selector(_requirements(expressions, _LABEL_OPERATORS, f"{field}.matchExpressions"))


def _node_terms(parts: Sequence[_NodeTerm], field: str) -> tuple[NodeTerm, ...]:
    return tuple(_node_term(part, f"{field}[{index}]") for index, part in enumerate(parts))


def _node_term(part: _NodeTerm, field: str) -> NodeTerm:
    for index, expression in enumerate(part.match_fields or ()):
        one_of(expression.key, ("metadata.name",), f"{field}.matchFields[{index}].key")
    return NodeTerm(
        _requirements(part.match_expressions or (), _NODE_OPERATORS, f"{field}.matchExpressions"),
        _requirements(part.match_fields or (), _FIELD_OPERATORS, f"{field}.matchFields"),
    )


def _requirements(
    parts: Sequence[_Expression], operators: tuple[Operator, ...], field: str
) -> tuple[Requirement, ...]:
    found = set()
    for index, part in enumerate(parts):
        operator = Operator(one_of(part.operator, operators, f"{field}[{index}].operator"))
        count = len(part.values or ())
        if operator in (Operator.IN, Operator.NOT_IN):
            fits, needs = count > 0, "at least one value"
        elif operator in (Operator.GT, Operator.LT):
            fits, needs = count == 1, "exactly one value"
        else:
            fits, needs = count == 0, "no value"
        if not fits:
            raise InvalidInput(f"{field}[{index}].values", f"the operator {operator} takes {needs}")
        found.add((part.key, operator, _ordered(part.values)))
    return tuple(Requirement(*entry) for entry in sorted(found))


def _ordered(names: list[str] | None) -> tuple[str, ...]:
    return tuple(sorted(set(names))) if names else ()
