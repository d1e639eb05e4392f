"""The part of a scenario that describes a cluster. The sandbox starts from it too."""

from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from typing import Any

from phalanx.config.checks import check_policy
from phalanx.config.queues import parse_queues, parse_resources
from phalanx.formats.checking.names import check_labels, dns_label, dns_name
from phalanx.formats.checking.records import build, check_range, inside, suggestion
from phalanx.formats.checking.typed import one_of
from phalanx.formats.kubernetes.constraints import EFFECTS
from phalanx.formats.kubernetes.pods import foreign_pod
from phalanx.model.clusters import DEFAULT_CLUSTER, node_key
from phalanx.model.errors import InvalidInput
from phalanx.model.nodes.cluster import ForeignPod, Node
from phalanx.model.pods.resources import GPU, MAX_AMOUNT, PODS, Amount, amounts
from phalanx.model.pods.selectors import labels
from phalanx.model.pods.shapes import Taint
from phalanx.model.scheduling.policy import Policy
from phalanx.model.scheduling.queues import DEFAULT_POOL, QueueTree
from phalanx.model.scheduling.windows import Window
from phalanx.simulator.gpus import with_gpus

HOSTNAME_LABEL = "kubernetes.io/hostname"
PODS_PER_NODE = 110
MOST_NODES = 200_000
MOST_SECONDS = 2**40


@dataclass(frozen=True, slots=True)
class Cluster:
    policy: Policy
    queues: QueueTree
    nodes: tuple[Node, ...]
    config_document: dict[str, Any]
    """`scheduling` and `queues` as written, in plain values, for a config file."""
    dra_nodes: frozenset[str] = frozenset()
    """By key, those that offer GPUs through a driver in a sandbox. In a simulation all can share theirs."""
    windows: tuple[Window, ...] = ()
    foreign_nodes: tuple[str, ...] = ()
    """The key of each foreign pod's node."""


@dataclass(frozen=True, slots=True)
class _NodeGroup:
    name: str
    allocatable: Mapping[str, str]
    count: int | None = None
    labels: Mapping[str, str] = field(default_factory=dict)
    taints: tuple[Taint, ...] = ()
    unschedulable: bool = False
    dra: bool = False
    cluster: str = DEFAULT_CLUSTER

    def names(self) -> list[str]:
        return [f"{self.name}-{n}" for n in range(self.count)] if self.count else [self.name]


@dataclass(frozen=True, slots=True)
class _ForeignPod:
    node: str
    requests: Mapping[str, str] = field(default_factory=dict)
    template: Mapping[str, Any] | None = None
    cluster: str | None = None


@dataclass(frozen=True, slots=True)
class _Window:
    name: str
    start: float
    end: float
    node_selector: Mapping[str, str] = field(default_factory=dict)
    queues: tuple[str, ...] = ()


@dataclass(frozen=True, slots=True)
class _Scenario:
    nodes: tuple[_NodeGroup, ...]
    config: Policy = field(default_factory=Policy)
    queues: tuple[Any, ...] = ()
    foreign_pods: tuple[_ForeignPod, ...] = ()
    jobs: tuple[Any, ...] = ()
    windows: tuple[_Window, ...] = ()


def parse_cluster(document: Any) -> Cluster:
    scenario = build(_Scenario, document)
    check_policy(scenario.config, "config")
    queues, _ = parse_queues(list(scenario.queues), [DEFAULT_POOL])
    nodes = _nodes(scenario.nodes)
    by_name: dict[str, list[Node]] = {}
    for node in nodes.values() if scenario.foreign_pods else ():
        by_name.setdefault(node.name, []).append(node)
    foreign: dict[str, list[ForeignPod]] = {}
    keys: list[str] = []
    for i, pod in enumerate(scenario.foreign_pods):
        with inside(f"foreignPods[{i}]"):
            keys.append(_key_of(pod, by_name))
            foreign.setdefault(keys[-1], []).append(_foreign_pod(pod))
    for name, pods in foreign.items():
        nodes[name] = replace(nodes[name], foreign_pods=tuple(pods))
    dra_nodes = frozenset(
        node_key(group.cluster, name) for group in scenario.nodes if group.dra for name in group.names()
    )
    written = {"scheduling": document.get("config") or {}, "queues": list(scenario.queues)}
    return Cluster(
        scenario.config,
        queues,
        tuple(map(with_gpus, nodes.values())),
        _plain(written),
        dra_nodes,
        _windows(scenario.windows, queues),
        tuple(keys),
    )


def _windows(written: tuple[_Window, ...], queues: QueueTree) -> tuple[Window, ...]:
    windows: dict[str, Window] = {}
    for i, each in enumerate(written):
        with inside(f"windows[{i}]"):
            if dns_label(each.name, "name") in windows:
                raise InvalidInput("name", f'the window "{each.name}" is given twice')
            check_labels(each.node_selector, "nodeSelector")
            check_range(each.start, 0, MOST_SECONDS, "start")
            check_range(each.end, 0, MOST_SECONDS, "end")
            if each.end <= each.start:
                raise InvalidInput("end", "is not after its start")
            for name in (name for name in each.queues if name not in queues):
                raise InvalidInput("queues", f'"{name}" is not a queue; {suggestion(name, queues.queues)}')
        windows[each.name] = Window(each.name, labels(each.node_selector), each.start, each.end, each.queues)
    return tuple(windows.values())


def _nodes(groups: tuple[_NodeGroup, ...]) -> dict[str, Node]:
    nodes: dict[str, Node] = {}
    for i, group in enumerate(groups):
        with inside(f"nodes[{i}]"):
            _check_group(group, MOST_NODES - len(nodes))
            allocatable = amounts(
                {PODS: PODS_PER_NODE} | _capped(group.allocatable, "allocatable", MAX_AMOUNT)
            )
            if dict(allocatable).get(GPU, 0) % 1:
                raise InvalidInput(f"allocatable.{GPU}", "must be a whole number")
            for name in group.names():
                if (key := node_key(group.cluster, name)) in nodes:
                    raise InvalidInput("name", f'the node "{name}" is given twice')
                node_labels = labels({**group.labels, HOSTNAME_LABEL: name})
                nodes[key] = Node(
                    name, allocatable, node_labels, group.taints, group.unschedulable, cluster=group.cluster
                )
    return nodes


def _check_group(group: _NodeGroup, most_nodes: int) -> None:
    dns_name(group.name, "name")
    dns_label(group.cluster, "cluster")
    check_range(1 if group.count is None else group.count, 1, most_nodes, "count")
    check_labels(group.labels, "labels")
    for i, taint in enumerate(group.taints):
        check_labels({taint.key: taint.value}, f"taints[{i}]")
        one_of(taint.effect, EFFECTS, f"taints[{i}].effect")


def _key_of(pod: _ForeignPod, by_name: Mapping[str, list[Node]]) -> str:
    if pod.node not in by_name:
        raise InvalidInput("node", f'"{pod.node}" is not a node; {suggestion(pod.node, by_name)}')
    found = [node for node in by_name[pod.node] if pod.cluster in (None, node.cluster)]
    if len(found) != 1:
        clusters = ", ".join(node.cluster for node in by_name[pod.node])
        raise InvalidInput("cluster", f'must name a cluster with the node "{pod.node}": {clusters}')
    return found[0].key


def _foreign_pod(pod: _ForeignPod) -> ForeignPod:
    if pod.template is None:
        return ForeignPod(amounts(_capped(pod.requests, "requests", MAX_AMOUNT + 1) | {PODS: 1}))
    if pod.requests:
        raise InvalidInput("requests", "cannot be given with a template; remove one")
    with inside("template"):
        return foreign_pod(pod.template)


def _capped(quantities: Mapping[str, str], field: str, most: int) -> dict[str, Amount]:
    return {name: min(amount, most) for name, amount in parse_resources(quantities, field).items()}


def _plain(value: Any) -> Any:
    """A number with a point or an exponent becomes its text, which the config file reads the same way."""
    if isinstance(value, dict):
        return {key: _plain(item) for key, item in value.items()}
    if isinstance(value, list):
        return [_plain(item) for item in value]
    return str(value) if isinstance(value, float) else value
