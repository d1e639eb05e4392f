"""Finds the pods, ours and foreign, that a constraint speaks of.

The index is built when a constraint first needs it, so a pool of plain pods never has one.
"""

from collections.abc import Hashable, Iterable, Iterator, Mapping
from dataclasses import dataclass

from phalanx.engine.state.journal import Reader
from phalanx.engine.state.nodes import Nodes
from phalanx.engine.state.runs import Pod, Run, Runs
from phalanx.model.jobs.gangs import JOB_ID_LABEL, JOB_LABEL, Job, Role
from phalanx.model.pods.selectors import Labels, Operator, Requirement, Selector
from phalanx.model.pods.shapes import HostPort, PodTerm


@dataclass(frozen=True, slots=True, eq=False)
class Traits:
    """All that constraints can see of a pod."""

    namespace: str
    labels: Mapping[str, str]
    anti_affinity: tuple[PodTerm, ...]
    host_ports: tuple[HostPort, ...]
    claims: tuple[str, ...]


@dataclass(frozen=True, slots=True, eq=False)
class Group:
    """Our pods of one role, or one foreign pod."""

    traits: Traits
    pods: tuple[Pod, ...] = ()
    foreign_node: int | None = None
    terminating: bool = False


def narrowed(
    selector: Selector, owner: Mapping[str, str], same: Iterable[str], different: Iterable[str] = ()
) -> Selector:
    """The selector with the owner's own values of `matchLabelKeys` and `mismatchLabelKeys`."""
    added = [Requirement(key, Operator.IN, (owner[key],)) for key in same if key in owner]
    added += [Requirement(key, Operator.NOT_IN, (owner[key],)) for key in different if key in owner]
    return Selector((*selector.requirements, *added)) if added else selector


def selector_of(term: PodTerm, owner: Traits) -> Selector | None:
    return term.selector and narrowed(
        term.selector, owner.labels, term.match_label_keys, term.mismatch_label_keys
    )


def term_matches(term: PodTerm, owner: Traits, other: Traits, namespaces: Mapping[str, Labels]) -> bool:
    if term.namespace_selector is None:
        in_scope = other.namespace in (term.namespaces or (owner.namespace,))
    else:
        labels = {"kubernetes.io/metadata.name": other.namespace} | dict(namespaces.get(other.namespace, ()))
        in_scope = other.namespace in term.namespaces or term.namespace_selector.matches(labels)
    selector = selector_of(term, owner) if in_scope else None
    return selector is not None and selector.matches(other.labels)


class Neighbours:
    def __init__(self, nodes: Nodes, runs: Runs) -> None:
        self._nodes = nodes
        self._runs = runs
        self._node_changes, self._run_changes = Reader(nodes.spec_changes), Reader(runs.changes)
        self._groups: dict[Run | int, list[Group]] = {}
        self._index: dict[Hashable, dict[Group, None]] = {}

    @property
    def any_repels(self) -> bool:
        """Whether any pod, ours or foreign, has an anti-affinity."""
        return bool(self._runs.repelling or self._nodes.repelling)

    def has_label(self, key: str, value: str) -> bool:
        return bool(self._find(("label", key, value)))

    def named_jobs(self) -> set[str]:
        """The names and ids of jobs that some pod's anti-affinity singles out."""
        return {name for group in self._find("names a job") for name in _jobs_named_by(group.traits)}

    def selected_by(self, selector: Selector | None) -> Iterable[Group]:
        """At least the groups that the selector matches."""
        if selector is None:
            return ()
        choices = [
            [self._find(("label", wanted.key, value)) for value in dict.fromkeys(wanted.values)]
            for wanted in selector.requirements
            if wanted.operator is Operator.IN
        ]
        if not choices:
            return self._find("all")
        return [group for found in min(choices, key=lambda sets: sum(map(len, sets))) for group in found]

    def wary_of(self, labels: Mapping[str, str]) -> Iterable[Group]:
        """At least the groups with an anti-affinity to these labels."""
        if not self.any_repels:
            return ()
        keys = ["wary", *(("wary", key, value) for key, value in labels.items())]
        return {group: None for key in keys for group in self._find(key)}

    def on_port(self, port: HostPort) -> Iterable[Group]:
        return self._find(("port", port.port, port.protocol))

    def mounting(self, namespace: str, claim: str) -> Iterable[Group]:
        return self._find(("claim", namespace, claim))

    def _find(self, key: Hashable) -> Mapping[Group, None]:
        if self._node_changes.is_behind or self._run_changes.is_behind:
            columns, runs = self._node_changes.take(), self._run_changes.take()
            if columns is None or runs is None:
                self._groups, self._index = {}, {}
                columns, runs = range(len(self._nodes.specs)), self._runs.values()
            for column in columns:
                self._list(column, self._foreign(column))
            for run in runs:
                self._list(run, _ours(run))
        return self._index.get(key, {})

    def _list(self, owner: Run | int, groups: list[Group]) -> None:
        self._unlist(owner)
        if groups:
            self._groups[owner] = groups
        for group in groups:
            for key in _keys(group.traits):
                self._index.setdefault(key, {})[group] = None

    def _unlist(self, owner: Run | int) -> None:
        for group in self._groups.pop(owner, ()):
            for key in set(_keys(group.traits)):
                del self._index[key][group]
                if not self._index[key]:
                    del self._index[key]

    def _foreign(self, column: int) -> list[Group]:
        node = self._nodes.specs[column]
        return [
            Group(
                Traits(pod.namespace, dict(pod.labels), pod.anti_affinity, pod.host_ports, pod.claims),
                foreign_node=column,
                terminating=pod.terminating,
            )
            for pod in (node.foreign_pods if node else ())
        ]


def _ours(run: Run) -> list[Group]:
    by_role: dict[str, list[Pod]] = {}
    for pod in run.pods():
        by_role.setdefault(pod.role.name, []).append(pod)
    return [Group(traits_of(run.job, pods[0].role), tuple(pods)) for pods in by_role.values()]


def traits_of(job: Job, role: Role) -> Traits:
    shape = role.shape
    return Traits(job.namespace, job.pod_labels(role), shape.anti_affinity, shape.host_ports, shape.claims)


def keeps_apart_by(job: Job, role: Role, *, for_any_job: bool) -> str | None:
    """A label of whose domains none takes two of these pods. It is empty for single nodes."""
    own = traits_of(job, role)
    for term in own.anti_affinity:
        is_doubtful = term.namespace_selector or (
            for_any_job and (term.namespaces or jobs_named_by(term.selector))
        )
        if not is_doubtful and term_matches(term, own, own, {}):
            return term.topology_key
    return "" if own.host_ports else None


def jobs_named_by(selector: Selector | None) -> list[str]:
    wanted = selector.requirements if selector else ()
    return [value for each in wanted if each.key in (JOB_LABEL, JOB_ID_LABEL) for value in each.values]


def _jobs_named_by(traits: Traits) -> list[str]:
    return [name for term in traits.anti_affinity for name in jobs_named_by(selector_of(term, traits))]


def _keys(traits: Traits) -> Iterator[Hashable]:
    yield from ["all", "names a job"] if traits.anti_affinity and _jobs_named_by(traits) else ["all"]
    yield from (("label", key, value) for key, value in traits.labels.items())
    yield from (("port", port.port, port.protocol) for port in traits.host_ports)
    yield from (("claim", traits.namespace, claim) for claim in traits.claims)
    for term in traits.anti_affinity:
        if selector := selector_of(term, traits):
            wanted = next((each for each in selector.requirements if each.operator is Operator.IN), None)
            yield from [("wary", wanted.key, value) for value in wanted.values] if wanted else ["wary"]
