"""Workloads from the logs of real clusters."""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from functools import cache

from phalanx.formats.traces.philly import GPU, GPUS_PER_NODE, PhillyRow
from phalanx.formats.traces.swf import SwfLog
from phalanx.model.errors import InvalidInput
from phalanx.model.jobs.gangs import Gang, Job, Role, Topology
from phalanx.model.nodes.cluster import Node
from phalanx.model.pods.resources import CPU, PODS, amounts
from phalanx.model.pods.selectors import labels
from phalanx.model.pods.shapes import PodShape
from phalanx.model.scheduling.policy import Policy
from phalanx.model.scheduling.queues import DEFAULT_QUEUE, Queue, QueueTree
from phalanx.simulator.cluster import HOSTNAME_LABEL, PODS_PER_NODE
from phalanx.simulator.gpus import with_gpus
from phalanx.simulator.workload import Arrival, Workload

RACK_LABEL = "rack"
PHILLY_NODES = 100

_NAMESPACE = "default"
_ONE_CORE = 1000


def swf_workload(log: SwfLog, policy: Policy, queues: QueueTree) -> Workload:
    """One node for each processor, and one queue."""
    _check_leaf(DEFAULT_QUEUE, queues)
    nodes = tuple(_node(i, {CPU: _ONE_CORE}, {}) for i in range(log.processors))
    arrivals = []
    for i, row in enumerate(log.rows, start=1):
        gang = _gang(row.pods, CPU, _ONE_CORE, None)
        limit = row.time_limit_seconds
        job = Job(i, _NAMESPACE, row.name, DEFAULT_QUEUE, 0, row.submit_seconds, gang, limit, row.user)
        arrivals.append(Arrival(job, row.run_seconds))
    return Workload(policy, queues, nodes, tuple(arrivals))


def philly_workload(
    rows: Sequence[PhillyRow],
    policy: Policy,
    queues: QueueTree,
    node_count: int = PHILLY_NODES,
    team_nodes: Mapping[str, int] | None = None,
    rack_size: int | None = None,
) -> Workload:
    """Each team is a queue. With racks, every job of several pods prefers to be in one."""
    queues = team_queues({row.team for row in rows}, queues, team_nodes or {}, node_count * GPUS_PER_NODE)
    nodes = tuple(
        _node(i, {GPU: GPUS_PER_NODE}, {RACK_LABEL: f"rack-{i // rack_size}"} if rack_size else {})
        for i in range(node_count)
    )
    one_rack = Topology(preferred=(RACK_LABEL,)) if rack_size else None
    arrivals = []
    for i, row in enumerate(rows, start=1):
        gang = _gang(row.pods, GPU, row.gpus_per_pod, one_rack if row.pods > 1 else None)
        job = Job(i, _NAMESPACE, row.name, row.team, 0, row.submit_seconds, gang)
        arrivals.append(Arrival(job, row.run_seconds))
    return Workload(policy, queues, nodes, tuple(arrivals))


def team_queues(teams: set[str], given: QueueTree, team_nodes: Mapping[str, int], gpus: int) -> QueueTree:
    """The teams divide the cluster's GPUs as they divide the nodes. A `min` from the config stays."""
    queues = dict(given.queues)
    for team in sorted(teams | team_nodes.keys()):
        queue = queues.setdefault(team, Queue(team))
        if team in team_nodes and queue.min is None:
            queues[team] = replace(queue, min={GPU: gpus * team_nodes[team] // sum(team_nodes.values())})
    tree = QueueTree(queues.values())
    for team in sorted(teams):
        _check_leaf(team, tree)
    return tree


def _check_leaf(queue: str, queues: QueueTree) -> None:
    if not queues.is_leaf(queue):
        raise InvalidInput("queues", f'queue "{queue}" gets jobs of the trace, so it cannot be a parent')


def _node(index: int, allocatable: Mapping[str, int], extra_labels: Mapping[str, str]) -> Node:
    name = f"node-{index}"
    room = amounts({**allocatable, PODS: PODS_PER_NODE})
    return with_gpus(Node(name, room, labels({**extra_labels, HOSTNAME_LABEL: name})))


@cache
def _gang(pods: int, resource: str, amount: int, topology: Topology | None) -> Gang:
    role = Role("worker", pods, PodShape(amounts({resource: amount, PODS: 1})), grace_seconds=0)
    return Gang((role,), pods, topology=topology)
