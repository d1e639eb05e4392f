"""Gets the claims of pods that are about to start bound, on the nodes that the plan gave those pods.

No pod is created or bound before that: a volume that cannot be made there must not strand it.
"""

import asyncio
from collections.abc import Coroutine, Mapping, Sequence
from dataclasses import replace
from typing import Any

from phalanx.adapters.kubernetes.client import Kubernetes, Refused
from phalanx.adapters.kubernetes.volumes import keep_volume, read_claims, select_node
from phalanx.binder.orders import Answer, Call, Result
from phalanx.model.errors import InvalidInput, Unavailable
from phalanx.model.life.records import JobRecord, PodState, storable
from phalanx.model.nodes.cluster import Claim
from phalanx.model.nodes.storage import Storage, VolumeRequest, pick_volumes, reaches
from phalanx.model.scheduling.plans import WaitReason

_RETRY_SECONDS = 0.5


async def volumes_are_ready(client: Kubernetes, job: JobRecord, starts: Sequence[Call]) -> bool:
    """If they are not, each of the calls has its answer. A pod without claims causes no request."""
    claims_of = {role.name: role.shape.claims for role in job.gang.roles if role.shape.claims}
    if not claims_of:
        return True
    mounting = [call for call in starts if call.pod.role in claims_of and not call.earlier_doubt]
    has_begun = any(pod.state is not PodState.PLACED for pod in job.members)
    if mounting:
        try:
            answers = await _bind_claims(client, job.namespace, mounting, claims_of)
        except (Refused, Unavailable, InvalidInput) as trouble:
            answers = {call.pod.id: _wait(f"cannot bind its volumes: {trouble}") for call in mounting}
    elif has_begun or any(call.earlier_doubt for call in starts):
        return True
    else:
        # A gang may be claimed in parts, and the part that has the volumes goes first.
        is_early = any(pod.role in claims_of for pod in job.members)
        answers = {call.pod.id: _wait("waits for the volumes of its gang") for call in starts if is_early}
    if not answers:
        return True
    common = max(answers.values(), key=lambda answer: answer.result is Result.ABSENT)
    for call in starts:
        # A gang that has not begun is planned anew as a whole, so that none of it runs alone.
        call.answer = answers.get(call.pod.id, _wait(common.message)) if has_begun else common
    return False


async def _bind_claims(
    client: Kubernetes, namespace: str, calls: Sequence[Call], claims_of: Mapping[str, Sequence[str]]
) -> dict[int, Answer]:
    """The answers for the pods that cannot start yet."""
    names = {name for call in calls for name in claims_of[call.pod.role]}
    binding = _Binding(client, *await read_claims(client, namespace, names))
    nodes = {call.pod.node for call in calls if binding.depends_on_nodes}
    found = await asyncio.gather(*(client.find(f"/api/v1/nodes/{node}") for node in nodes))
    labels = {node["metadata"]["name"]: node["metadata"].get("labels", {}) for node in found if node}
    answers = {}
    for pod in (call.pod for call in calls):
        assert pod.node is not None
        if answer := binding.advance(claims_of[pod.role], pod.node, labels.get(pod.node, {})):
            answers[pod.id] = answer
    await asyncio.gather(*binding.writes)
    return answers


class _Binding:
    """The choices for one order's claims. Each claim and each volume is chosen for once."""

    def __init__(self, client: Kubernetes, requests: Mapping[str, VolumeRequest], storage: Storage) -> None:
        self.writes: list[Coroutine[Any, Any, None]] = []
        self._client = client
        self._requests = requests
        self._storage = storage
        self._claims = {name: storage.claim(request) for name, request in requests.items()}
        self._undecided = {name for name, request in requests.items() if not storage.is_decided(request)}
        self._taken: set[str] = set()

    @property
    def depends_on_nodes(self) -> bool:
        return bool(self._undecided) or any(claim.node_terms for claim in self._claims.values())

    def advance(self, names: Sequence[str], node: str, labels: Mapping[str, str]) -> Answer | None:
        """None once all the claims are bound within the node's reach."""
        for name in names:
            if problem := self._problem(name, node, labels):
                return _replan(f'the PersistentVolumeClaim "{name}" {problem}')
        undecided = [self._requests[name] for name in names if name in self._undecided]
        if not self._choose(undecided, node, labels):
            return _replan(f"the node {node} has too few free volumes for its claims")
        unbound = next((name for name in names if not self._requests[name].bound), None)
        return _wait(f'waits for the PersistentVolumeClaim "{unbound}" to be bound') if unbound else None

    def _problem(self, name: str, node: str, labels: Mapping[str, str]) -> str:
        if (request := self._requests.get(name)) is None:
            return "does not exist"
        claim = self._claims[name]
        if request.was_given_up:
            if name in self._undecided:
                self._undecided.remove(name)
                self.writes.append(select_node(self._client, request, None))
            return "could not be provisioned on the node that was chosen"
        if request.volume and not (request.bound or request.deleting):
            return ""
        # A shared volume that is being made for another node may well reach this one too.
        is_open = request.is_shared and self._storage.is_decided(request) and not request.bound
        return claim.problem or ("" if is_open or claim.allows(node, labels) else f"is out of {node}'s reach")

    def _choose(self, requests: Sequence[VolumeRequest], node: str, labels: Mapping[str, str]) -> bool:
        """An existing volume comes before a new one. It chooses for all the pod's claims or for none."""
        free = {
            request.name: [each for each in self._storage.candidates(request) if each.name not in self._taken]
            for request in requests
        }
        volumes = {volume.name: volume for found in free.values() for volume in found}
        wishes: list[Claim] = [
            replace(self._claims[name], volumes=tuple(volume.name for volume in found))
            for name, found in free.items()
        ]
        provisioned = {request.name for request in requests if self._provisions(request, node, labels)}
        reach = {name: volume.reach for name, volume in volumes.items()}
        if (picked := pick_volumes(wishes, reach, node, labels, optional=provisioned)) is None:
            return False
        for request in requests:
            self._undecided.remove(request.name)
            if request.name not in picked:
                self.writes.append(select_node(self._client, request, node))
            elif (volume := volumes[picked[request.name]]).owner is None:
                self._taken.add(volume.name)
                self.writes.append(keep_volume(self._client, volume.name, volume.version, request))
        return True

    def _provisions(self, request: VolumeRequest, node: str, labels: Mapping[str, str]) -> bool:
        storage_class = self._storage.classes[request.storage_class or ""]
        return storage_class.provisions and reaches(storage_class.reach, node, labels)


def _wait(message: str) -> Answer:
    reason = WaitReason.VOLUME_NOT_READY
    return Answer(Result.NOT_SENT, message=storable(message), retry_seconds=_RETRY_SECONDS, reason=reason)


def _replan(message: str) -> Answer:
    return Answer(Result.ABSENT, message=storable(message))
