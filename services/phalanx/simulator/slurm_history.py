"""A lab's own history as a workload, on nodes that are as large as the history shows them to be."""

import re
import unicodedata
from collections import Counter, defaultdict
from collections.abc import Sequence
from math import ceil

from phalanx.formats.slurm.sacct import SacctRow
from phalanx.model.jobs.gangs import Gang, Job, Role
from phalanx.model.nodes.cluster import Node
from phalanx.model.pods.resources import PODS, amounts
from phalanx.model.pods.selectors import labels
from phalanx.model.pods.shapes import PodShape
from phalanx.model.scheduling.policy import Policy
from phalanx.model.scheduling.queues import DEFAULT_QUEUE, QueueTree
from phalanx.simulator.cluster import HOSTNAME_LABEL
from phalanx.simulator.traces import team_queues
from phalanx.simulator.workload import Arrival, Workload

_PODS_PER_NODE = 1000
"""Slurm has no such limit."""


def sacct_workload(
    rows: Sequence[SacctRow], policy: Policy, queues: QueueTree, nodes: tuple[Node, ...] | None
) -> Workload:
    """Each account is a queue, or else each partition. A job is a gang with a pod for each of its nodes."""
    gangs: dict[Gang, Gang] = {}
    arrivals = []
    for job_id, row in enumerate(rows, start=1):
        gang = Gang(
            (Role("worker", row.nodes, PodShape(amounts(row.requests | {PODS: 1})), grace_seconds=0),),
            row.nodes,
        )
        terms = row.submit_seconds, gangs.setdefault(gang, gang), row.limit_seconds, row.user
        queue = re.sub(r"[^\w.-]", "-", unicodedata.normalize("NFKC", row.team)) or DEFAULT_QUEUE
        arrivals.append(Arrival(Job(job_id, "default", row.name, queue, 0, *terms), row.run_seconds))
    tree = team_queues({each.job.queue for each in arrivals}, queues, {}, 0)
    return Workload(policy, tree, _nodes(rows) if nodes is None else nodes, tuple(arrivals))


def _nodes(rows: Sequence[SacctRow]) -> tuple[Node, ...]:
    """Each has the most that was ever in use on it. With no names, like nodes hold the busiest moment."""
    if all(row.hosts for row in rows):
        by_host = defaultdict(list)
        for row in rows:
            for host in row.hosts:
                by_host[host].append(row)
        sizes = {host: _peak(own, per_node=True) for host, own in sorted(by_host.items())}
    else:
        size = Counter[str]()
        for row in rows:
            size |= Counter(row.requests)
        count = max(
            [row.nodes for row in rows] + [ceil(most / size[name]) for name, most in _peak(rows).items()]
        )
        sizes = {f"node-{number}": size for number in range(count)}
    return tuple(
        Node(name, amounts({**size, PODS: _PODS_PER_NODE}), labels({HOSTNAME_LABEL: name}))
        for name, size in sizes.items()
    )


def _peak(rows: Sequence[SacctRow], *, per_node: bool = False) -> Counter[str]:
    changes = [(row.start_seconds, 1, at) for at, row in enumerate(rows)]
    changes += [(row.start_seconds + max(row.run_seconds, 0.5), -1, at) for at, row in enumerate(rows)]
    used, peak = Counter[str](), Counter[str]()
    for _, sign, at in sorted(changes):
        for name, amount in rows[at].requests.items():
            used[name] += sign * amount * (1 if per_node else rows[at].nodes)
            peak[name] = max(peak[name], used[name])
    return +peak
