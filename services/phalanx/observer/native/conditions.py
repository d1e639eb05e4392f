"""Tells each waiting pod why, through its `PodScheduled` condition.

Autoscalers buy nodes for the reason `Unschedulable`, so only a pod that a node would help gets that one.
"""

from collections import Counter, defaultdict
from collections.abc import Iterator, Mapping, Sequence
from functools import partial

from phalanx.adapters.kubernetes.client import Kubernetes
from phalanx.adapters.kubernetes.statuses import mark_unscheduled
from phalanx.adapters.postgres.adopting import NativeWait
from phalanx.model.native.groups import Obstacle
from phalanx.model.pods.quantities import format_quantity
from phalanx.model.pods.resources import Amount
from phalanx.model.scheduling.plans import WaitReason
from phalanx.model.scheduling.queues import QueueTree
from phalanx.observer.native.events import Events, pod_subject
from phalanx.observer.native.pacing import Paced
from phalanx.observer.native.roster import Roster
from phalanx.observer.pods import SeenPod

_PER_SECOND = 50
_NEW_NUMBERS_SECONDS = 30
_WANTS_NODES = frozenset(reason for reason in WaitReason if reason.wants_nodes)


class Conditions:
    def __init__(self, client: Kubernetes, roster: Roster, events: Events, *, shadow: bool) -> None:
        self.paced = Paced(_PER_SECOND, 500, shadow=shadow)
        self._client = client
        self._roster = roster
        self._events = events
        self._wanted: dict[str, Obstacle] = {}

    def review(
        self, waits: Sequence[NativeWait], tree: QueueTree, used: Mapping[str, Mapping[str, Amount]]
    ) -> None:
        """A reason must hold on two reviews, so a pod that is bound at once costs no write."""
        before, self._wanted = self._wanted, dict(self._within_caps(waits, tree, used))
        untold: list[tuple[str, str]] = []
        outdated: list[tuple[str, str]] = []
        for uid, wait in self._wanted.items():
            says = self._roster.unbound[uid].unscheduled
            if says and before.get(uid, ("",))[0] == wait[0] and says[1:] != _condition(wait):
                (outdated if says.message.startswith(f"{wait[0]}:") else untold).append((uid, wait[0]))
        for uid, reason in untold + outdated:
            if self.paced.is_full:
                break
            self.paced.offer(uid, reason, partial(self._write, uid), _NEW_NUMBERS_SECONDS)

    def _within_caps(
        self, waits: Sequence[NativeWait], tree: QueueTree, used: Mapping[str, Mapping[str, Amount]]
    ) -> Iterator[tuple[str, Obstacle]]:
        """The engine judges each job alone. New nodes help only as many as their queues' caps let run."""
        ahead: defaultdict[str, Counter[str]] = defaultdict(Counter)
        for wait in waits:
            pods = [pod for uid in wait.uids if (pod := self._roster.unbound.get(uid))]
            path = tree.path(wait.queue) if wait.reason in _WANTS_NODES and wait.queue in tree else ()
            caps = {name: tree.queues[name].max for name in path if tree.queues[name].max}
            for pod in pods:
                if pod.native is not None and not pod.native.gates:
                    over = _take_room(pod, caps, used, ahead) if caps else None
                    yield pod.sighting.uid, over or (wait.reason, wait.message)

    async def _write(self, uid: str) -> None:
        pod, wait = self._roster.unbound.get(uid), self._wanted.get(uid)
        if pod is None or pod.unscheduled is None or wait is None:
            return
        version, old_reason, old_message = pod.unscheduled
        await mark_unscheduled(
            self._client, pod.namespace, pod.name, version, *_condition(wait), first=not old_reason
        )
        if not old_message.startswith(f"{wait[0]}:"):
            self._events.waits(pod_subject(pod.namespace, pod.name, uid), wait)


def _condition(wait: Obstacle) -> tuple[str, str]:
    reason, message = wait
    return "Unschedulable" if reason in _WANTS_NODES else reason, f"{reason}: {message}"


def _take_room(
    pod: SeenPod,
    caps: Mapping[str, Mapping[str, Amount]],
    used: Mapping[str, Mapping[str, Amount]],
    ahead: Mapping[str, Counter[str]],
) -> Obstacle | None:
    assert pod.native is not None
    requests = dict(pod.native.role.shape.requests)
    for name, cap in caps.items():
        for resource in cap.keys() & requests.keys():
            if (
                used.get(name, {}).get(resource, 0) + ahead[name][resource] + requests[resource]
                > cap[resource]
            ):
                most = f"{format_quantity(resource, cap[resource])} {resource}"
                return WaitReason.QUEUE_AT_MAX, f'the pods ahead of it fill the {most} of the queue "{name}"'
    for name in caps:
        ahead[name].update(requests)
    return None
