"""Gives pods the devices of their plan. None of an order's pods is bound before all of them have theirs.

A claim is allocated and reserved in one write, for a pod that exists. So whenever a binder dies, Kubernetes
frees the devices with that pod, and a pod that is never bound is the observer's to clear up.
"""

import asyncio
import hashlib
from collections.abc import Awaitable, Callable, Iterable, Sequence
from dataclasses import dataclass, field, replace
from functools import partial

from phalanx.adapters.kubernetes import claims, pods
from phalanx.adapters.kubernetes.client import MERGE_PATCH, Object, Refused
from phalanx.binder.orders import DONE, Answer, Call, Order, Result
from phalanx.binder.sending import Sender
from phalanx.contract.devices import as_claimed, plain_claim_name, plain_requests, render_claim
from phalanx.contract.rendering import PLACEMENT_ANNOTATION
from phalanx.formats.kubernetes.devices import claims as formats
from phalanx.formats.kubernetes.devices.allocations import allocation_json, requests_in, unmet_condition
from phalanx.model.devices.allocating import are_free
from phalanx.model.devices.devices import Device, Grant
from phalanx.model.devices.stock import Stock
from phalanx.model.errors import InvalidInput
from phalanx.model.life.records import PodRecord, PodState, storable
from phalanx.model.scheduling.plans import WaitReason

Step = Callable[[], Awaitable[Answer]]
_RETRY_SECONDS = 0.25
_ELSEWHERE = "remote"
"""The label of a claim with a device of no one node."""


@dataclass(slots=True)
class _Wanted:
    """One claim, and the order's pods that use it."""

    claim: Object
    grants: Sequence[Grant]
    node: str
    users: dict[str, PodRecord] = field(default_factory=dict)
    """By UID."""
    place: str = ""

    @property
    def name(self) -> str:
        return str(self.claim["metadata"]["name"])


class Allocator:
    """For one order. `make_pod` creates or finds a pod, and leaves it in `order.unbound`."""

    def __init__(
        self, sender: Sender, instance: str, order: Order, make_pod: Callable[[Call], Awaitable[Answer]]
    ) -> None:
        self._sender = sender
        self._client = sender.client
        self._instance = instance
        self._order = order
        self._make_pod = make_pod
        self._wanted: dict[str, _Wanted] = {}
        self._devices: dict[str, Device] = {}
        self._classes: dict[str, Object] = {}

    async def are_ready(self, starts: Sequence[Call]) -> bool:
        """If the devices are not, each of the calls has its answer."""
        calls = [call for call in starts if self._order.may_have_claims(call.pod)]
        for steps in (
            lambda: [(call.pod, partial(self._make_pod, call)) for call in calls],
            lambda: [(call.pod, partial(self._find_claims, call.pod)) for call in calls],
            lambda: self._of_claims(
                self._read_devices, {each.node: each for each in self._wanted.values()}.values()
            ),
            lambda: self._of_claims(self._check, list(self._wanted.values())[:1]),
            lambda: self._of_claims(self._allocate, self._wanted.values()),
        ):
            if calls and (answers := await self._take(steps())):
                self._answer(starts, answers)
                return False
        return True

    def _of_claims(
        self, step: Callable[[_Wanted], Awaitable[Answer]], claims: Iterable[_Wanted]
    ) -> list[tuple[PodRecord, Step]]:
        return [(next(iter(each.users.values())), partial(step, each)) for each in claims]

    async def _take(self, steps: Sequence[tuple[PodRecord, Step]]) -> dict[int, Answer]:
        """By pod: the answers of the steps that failed."""

        async def readable(step: Step) -> Answer:
            try:
                return await step()
            except InvalidInput as error:
                return _wait(f"cannot read an object of its devices: {error}")

        order = self._order
        sent = (
            self._sender.send(order, partial(readable, step), order.templates.get(pod.role))
            for pod, step in steps
        )
        answers = zip(steps, await asyncio.gather(*sent), strict=True)
        return {pod.id: answer for (pod, _), answer in answers if answer != DONE}

    def _answer(self, starts: Sequence[Call], answers: dict[int, Answer]) -> None:
        """No pod was bound, whatever became of a step. A gang that has not begun is planned anew whole."""
        worst = max(answers.values(), key=lambda each: (each.result is Result.ABSENT, bool(each.message)))
        has_begun = any(pod.state is not PodState.PLACED for pod in self._order.job.members)
        for call in starts:
            is_lost = worst.result is Result.ABSENT and not has_begun
            answer = worst if is_lost else answers.get(call.pod.id, _wait(worst.message))
            is_unsent = answer.result in (Result.DONE, Result.UNKNOWN)
            call.answer = replace(answer, result=Result.NOT_SENT) if is_unsent else answer

    async def _find_claims(self, record: PodRecord) -> Answer:
        if (pod := self._order.unbound.get(record.id)) is None:
            return DONE
        namespace = self._order.job.namespace
        for own in self._order.job.gang.role(record.role).shape.device_claims:
            name = own.source if own.shared else await self._made_for(pod, own.name)
            if (
                name is None
                or (claim := await self._client.find(claims.claims_path(namespace, name))) is None
            ):
                return _wait(f'waits for Kubernetes to make the ResourceClaim for "{own.name}"')
            self._want(claim, [each for each in record.devices if each.claim == own.name], record, pod)
        if any(not grant.claim for grant in record.devices):
            return await self._make_plain_claim(record, pod)
        if self._order.job.gang.native and formats.extended_claim_name(pod):
            await self._name_plain_claim(pod, None)
        return DONE

    async def _made_for(self, pod: Object, own_name: str) -> str | None:
        """The name that its controller has given the claim from a template, which it does within moments."""
        for delay in (0, 0.02, 0.1):
            if delay:
                await asyncio.sleep(delay)
                pod |= (
                    await self._client.find(
                        pods.pods_path(self._order.job.namespace, pod["metadata"]["name"])
                    )
                    or {}
                )
            for status in (pod.get("status") or {}).get("resourceClaimStatuses") or ():
                if status["name"] == own_name:
                    return str(status.get("resourceClaimName", "")) or None
        return None

    async def _make_plain_claim(self, record: PodRecord, pod: Object) -> Answer:
        order, metadata = self._order, pod["metadata"]
        is_native, path = order.job.gang.native, claims.claims_path(order.job.namespace)
        requests = plain_requests(
            pod["spec"] if is_native else order.template(record)["spec"], record.devices
        )
        made = render_claim(pod, requests)
        if is_native:
            # A native pod may be made again under its name, and planned again with other devices.
            digest = hashlib.sha256(repr((metadata["uid"], made["spec"])).encode()).hexdigest()[:8]
            made["metadata"] |= {"name": plain_claim_name(metadata["name"]) + digest}
            made["metadata"]["annotations"] = {formats.EXTENDED_ANNOTATION: "true"}
        try:
            claim = await self._client.request("POST", path, made)
        except Refused as refusal:
            if refusal.reason != "AlreadyExists":
                raise
            claim = await self._client.request("GET", f"{path}/{made['metadata']['name']}")
        if not _is_owned_by(claim, pod):
            return _replan(f'a ResourceClaim that is not its own has the name "{claim["metadata"]["name"]}"')
        if is_native:
            mappings = [
                {"containerName": name, "resourceName": each.grants[0].resource, "requestName": each.name}
                for each in requests
                for name in each.containers
            ]
            await self._name_plain_claim(
                pod, {"resourceClaimName": claim["metadata"]["name"], "requestMappings": mappings}
            )
        self._want(claim, as_claimed(requests), record, pod)
        return DONE

    async def _name_plain_claim(self, pod: Object, status: Object | None) -> None:
        """In a native pod's status. Its kubelet would wait for ever for the claim of an earlier placement."""
        client, namespace, metadata = self._client, self._order.job.namespace, pod["metadata"]
        name = formats.extended_claim_name(pod)
        if name and not (status and status["resourceClaimName"] == name):
            earlier = await client.find(claims.claims_path(namespace, name))
            if earlier and _is_owned_by(earlier, pod):
                await claims.withdraw(client, earlier, [metadata["uid"]], is_ours=True)
        patch = {"metadata": {"uid": metadata["uid"]}, "status": {formats.EXTENDED_STATUS: status}}
        path = pods.pods_path(namespace, metadata["name"]) + "/status"
        await client.request("PATCH", path, patch, content_type=MERGE_PATCH)

    def _want(self, claim: Object, grants: Sequence[Grant], record: PodRecord, pod: Object) -> None:
        assert record.node is not None
        wanted = self._wanted.setdefault(claim["metadata"]["name"], _Wanted(claim, grants, record.node))
        wanted.users[pod["metadata"]["uid"]] = record

    async def _read_devices(self, first: _Wanted) -> Answer:
        """Of one node's claims."""
        self._devices |= (local := await claims.read_devices(self._client, "spec.nodeName", first.node))
        for wanted in (each for each in self._wanted.values() if each.node == first.node):
            for grant in wanted.grants:
                if grant.device not in self._devices:
                    self._devices |= await claims.read_devices(
                        self._client, "spec.driver", grant.device.partition("/")[0]
                    )
                if grant.device not in self._devices:
                    return _replan(f"the device {grant.device} has gone")
            is_local = all(grant.device in local for grant in wanted.grants)
            wanted.place = _label_of(first.node) if is_local else _ELSEWHERE
        return DONE

    async def _check(self, _: _Wanted) -> Answer:
        """Of all claims. Kubernetes frees an ended pod's devices a moment after we do, and checks nothing."""
        places = {_ELSEWHERE, *(_label_of(each.node) for each in self._wanted.values())}
        own = {f"{self._order.job.namespace}/{name}" for name in self._wanted}
        others = [each for each in await claims.read_allocated(self._client, places) if each.key not in own]
        taken = [grant for each in others for grant in each.claim.grants or ()]
        grants = [grant for each in self._wanted.values() for grant in each.grants]
        if not are_free(Stock(list(self._devices.values()), ()), grants, taken, by_capacity_alone=True):
            return _wait("waits for an earlier claim to give up its devices")
        for wanted in self._wanted.values():
            if problem := self._problem(wanted):
                return problem
        return DONE

    def _problem(self, wanted: _Wanted) -> Answer | None:
        seen, called = formats.claim_of(wanted.claim), f'the ResourceClaim "{wanted.name}"'
        if seen.claim.problem:
            return _replan(f"{called} {seen.claim.problem}")
        if any(grant.selectors not in ("", seen.claim.digest) for grant in wanted.grants):
            return _replan(f"{called} does not ask for what was planned; was its template replaced?")
        is_others = (
            seen.has_other_consumers
            or set(seen.pods) - wanted.users.keys()
            or seen.allocator != self._instance
        )
        if seen.claim.grants is not None and is_others and not _is_as_planned(wanted):
            return _replan(f"{called} was allocated other devices meanwhile")
        return None

    async def _allocate(self, wanted: _Wanted) -> Answer:
        client, claim = self._client, wanted.claim
        if (claim.get("status") or {}).get("allocation") and not _is_as_planned(wanted):
            claim = await claims.withdraw(client, claim, wanted.users, is_ours=True)
        metadata, status = claim["metadata"], claim.get("status") or {}
        # This write makes the observer's fail, should it be taking an earlier placement's devices back.
        lease = next(f"{pod.id}/{pod.leases}" for pod in wanted.users.values())
        metadata["annotations"] = metadata.get("annotations", {}) | {PLACEMENT_ANNOTATION: lease}
        if not status.get("allocation"):
            metadata["annotations"][formats.ALLOCATOR_ANNOTATION] = self._instance
            metadata["labels"] = metadata.get("labels", {}) | {formats.ALLOCATED_LABEL: wanted.place}
            metadata["finalizers"] = list(dict.fromkeys([*metadata.get("finalizers", ()), claims.FINALIZER]))
            classes = await self._read_classes(claim, wanted.grants)
            status = status | {
                "allocation": allocation_json(claim, wanted.grants, self._devices, classes, wanted.node)
            }
        claim = await claims.write_claim(client, claim)
        reserved = {each["uid"]: each for each in status.get("reservedFor") or ()}
        if wanted.users.keys() - reserved.keys() or not claim["status"].get("allocation"):
            reserved |= {
                uid: {"resource": "pods", "name": pod.name, "uid": uid} for uid, pod in wanted.users.items()
            }
            claim = await claims.write_claim(
                client, claim | {"status": status | {"reservedFor": [*reserved.values()]}}, "/status"
            )
        if unmet := unmet_condition(claim):
            name, has_failed = unmet
            if has_failed:
                await claims.withdraw(client, claim, wanted.users, is_ours=True)
                return _replan(f'the driver reports {name} for the ResourceClaim "{wanted.name}"')
            return _wait(f'waits for the driver to report {name} for the ResourceClaim "{wanted.name}"')
        return DONE

    async def _read_classes(self, claim: Object, grants: Sequence[Grant]) -> dict[str, Object]:
        requests = requests_in(claim)
        for name in {requests[grant.request]["deviceClassName"] for grant in grants} - self._classes.keys():
            self._classes[name] = await self._client.find(f"{formats.CLASSES_PATH}/{name}") or {"spec": {}}
        return self._classes


def _is_owned_by(claim: Object, pod: Object) -> bool:
    return any(
        each["uid"] == pod["metadata"]["uid"] for each in claim["metadata"].get("ownerReferences") or ()
    )


def _is_as_planned(wanted: _Wanted) -> bool:
    allocated = formats.claim_of(wanted.claim).claim.grants or ()
    return {(each.request, each.device) for each in allocated} == {
        (each.request, each.device) for each in wanted.grants
    }


def _label_of(node: str) -> str:
    """A node's name may be too long for a label."""
    return hashlib.sha256(node.encode()).hexdigest()[:16]


def _wait(message: str) -> Answer:
    reason = WaitReason.CLAIM_NOT_READY
    return Answer(Result.NOT_SENT, message=storable(message), retry_seconds=_RETRY_SECONDS, reason=reason)


def _replan(message: str) -> Answer:
    return Answer(Result.ABSENT, message=storable(message))
