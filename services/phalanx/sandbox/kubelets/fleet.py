"""Follows the nodes and their pods, admits each pod that fits, and keeps a task going for it.

Room is counted from one ordered watch, so a pod that was placed after another was seen to end always finds
that room free. A node that is NotReady or missing has no kubelet: its pods stay as they are.
"""

import asyncio
from collections import Counter, defaultdict
from collections.abc import Callable, Iterable

from phalanx.adapters.kubernetes.client import Kubernetes, Object, connect
from phalanx.adapters.kubernetes.watching import Changed, Listed, watch
from phalanx.config.settings import KubernetesSettings
from phalanx.formats.kubernetes.nodes import node_of
from phalanx.model.errors import InvalidInput
from phalanx.model.nodes.cluster import Node
from phalanx.model.pods.resources import PODS, Amount
from phalanx.sandbox.kubelets import nodes, statuses
from phalanx.sandbox.kubelets.lives import Life, Runtime
from phalanx.sandbox.kubelets.pods import Pod, read_pod

DEFAULT_POD_SLOTS = 110


class Fleet:
    def __init__(self, runtime: Runtime, tasks: asyncio.TaskGroup) -> None:
        self._runtime = runtime
        self._tasks = tasks
        self._allocatable: dict[str, dict[str, Amount]] = {}
        """Of the nodes that are ready."""
        self._lives: defaultdict[str, dict[str, Life]] = defaultdict(dict)
        self._used: defaultdict[str, Counter[str]] = defaultdict(Counter)

    def ready_nodes(self) -> Iterable[str]:
        return self._allocatable

    def replace_nodes(self, listed: list[Node]) -> None:
        for name in self._allocatable.keys() - {node.name for node in listed}:
            self.see_node(Node(name, ()), deleted=True)
        for node in listed:
            self.see_node(node, deleted=False)

    def see_node(self, node: Node, deleted: bool) -> None:
        was_ready = self._allocatable.pop(node.name, None) is not None
        if node.ready and not deleted:
            self._allocatable[node.name] = {PODS: DEFAULT_POD_SLOTS} | dict(node.allocatable)
        if was_ready != (node.name in self._allocatable):
            for life in self._lives[node.name].values():
                self._restart(life)

    def replace_pods(self, pods: list[Pod]) -> None:
        listed = {pod.uid for pod in pods}
        for lives in self._lives.values():
            for uid in lives.keys() - listed:
                self.see_pod(lives[uid].pod, deleted=True)
        # Those that ended give up their room, and those that run take theirs, before any other asks.
        for pod in sorted(pods, key=lambda pod: (not pod.finished, not _admitted(pod))):
            self.see_pod(pod, deleted=False)

    def see_pod(self, pod: Pod, deleted: bool) -> None:
        lives = self._lives[pod.node]
        known = lives.get(pod.uid)
        life = lives[pod.uid] = known or Life(pod)
        before, life.pod = life.pod, pod
        if life.charged:
            self._used[pod.node].subtract(dict(before.requests))
        life.charged = (life.charged or _admitted(pod)) and not (deleted or pod.finished)
        if life.charged:
            self._used[pod.node].update(dict(pod.requests))
        if deleted:
            del lives[pod.uid]
            if life.task:
                life.task.cancel()
        elif known is None or _orders(before) != _orders(pod):
            self._restart(life)

    def _restart(self, life: Life) -> None:
        pod = life.pod
        if life.task:
            life.task.cancel()
            life.task = None
        if pod.node not in self._allocatable:
            return
        if pod.deleted_at is not None:
            life.task = self._tasks.create_task(self._runtime.terminate(life))
        elif not pod.finished:
            if not life.charged and not life.refusal:
                self._admit(life)
            life.task = self._tasks.create_task(self._runtime.run(life))

    def _admit(self, life: Life) -> None:
        pod = life.pod
        life.refusal = _misfit(pod, self._used[pod.node], self._allocatable[pod.node])
        if life.refusal is None:
            life.charged = True
            self._used[pod.node].update(dict(pod.requests))


def _admitted(pod: Pod) -> bool:
    return pod.admitted_at is not None or pod.phase != "Pending"


def _orders(pod: Pod) -> tuple[object, ...]:
    """What a pod's task depends on. A terminating pod's own last status does not interrupt its deletion."""
    if pod.deleted_at is not None:
        return (pod.termination_seconds,)
    return (pod.finished, pod.containers, pod.deadline_seconds)


def _misfit(pod: Pod, used: Counter[str], allocatable: dict[str, Amount]) -> Object | None:
    if not pod.requests:
        return statuses.UNREADABLE
    for resource, amount in pod.requests:
        # A real kubelet overlooks an extended resource that its node does not have.
        if resource in allocatable or "/" not in resource:
            capacity = allocatable.get(resource, 0)
            if used[resource] + amount > capacity:
                return statuses.refused(resource, int(amount), used[resource], int(capacity))
    return None


async def run_kubelets(kubeconfig: str, on_ready: Callable[[], None], *, heartbeats: bool) -> None:
    async with connect(KubernetesSettings(kubeconfig)) as client, asyncio.TaskGroup() as tasks:
        fleet = Fleet(Runtime(client), tasks)
        nodes_listed = asyncio.Event()
        tasks.create_task(_follow_nodes(client, fleet, nodes_listed))
        await nodes_listed.wait()
        if heartbeats:
            tasks.create_task(nodes.keep_alive(client, fleet.ready_nodes))
        async for update in watch(client, "/api/v1/pods", read_pod, {"fieldSelector": "spec.nodeName!="}):
            if isinstance(update, Listed):
                fleet.replace_pods(update.items)
                on_ready()
            elif isinstance(update, Changed):
                for pod, deleted in update.items:
                    fleet.see_pod(pod, deleted)


async def _follow_nodes(client: Kubernetes, fleet: Fleet, listed: asyncio.Event) -> None:
    async for update in watch(client, "/api/v1/nodes", _read_node):
        if isinstance(update, Listed):
            fleet.replace_nodes(update.items)
            listed.set()
            await _label(client, update.items)
        elif isinstance(update, Changed):
            for node, deleted in update.items:
                fleet.see_node(node, deleted)
            await _label(client, [node for node, deleted in update.items if not deleted])


async def _label(client: Kubernetes, found: list[Node]) -> None:
    for node in found:
        if node.ready:
            await nodes.label(client, node)


def _read_node(raw: Object) -> Node:
    """Keeps the resources that the node lists as 0, which are not the same as those that it lacks."""
    try:
        node = node_of(raw)
    except InvalidInput:
        return Node(raw["metadata"]["name"], (), ready=False)
    listed = dict.fromkeys(raw.get("status", {}).get("allocatable", ()), 0)
    is_simulated = nodes.KUBELET_LABEL not in dict(node.labels)
    room = tuple((listed | dict(node.allocatable)).items())
    return Node(node.name, room, node.labels, ready=node.ready and is_simulated)
