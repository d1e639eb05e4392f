"""Makes an order's calls to Kubernetes. It never raises for a failed call: each gets an answer."""

import asyncio
from functools import partial

from phalanx.adapters.kubernetes import pods
from phalanx.adapters.kubernetes.client import Kubernetes, Object, Refused
from phalanx.binder.admission import changed_shape
from phalanx.binder.devices import Allocator
from phalanx.binder.orders import DONE, NOT_SENT, Answer, Call, Order, Result
from phalanx.binder.preparing import Preparer
from phalanx.binder.sending import RETRY_SECONDS, Sender
from phalanx.binder.volumes import volumes_are_ready
from phalanx.config.settings import KubernetesSettings
from phalanx.contract.rendering import INSTANCE_ANNOTATION
from phalanx.formats.kubernetes.sightings import sighting_of
from phalanx.model.life.records import PodRecord, Stop, storable
from phalanx.model.life.timers import Work
from phalanx.runtime import metrics

_STOPS_THE_GANG = (Result.REFUSED, Result.OVER_QUOTA)


class Caller:
    def __init__(self, client: Kubernetes, settings: KubernetesSettings, instance: str) -> None:
        self._instance = instance
        self._sender = Sender(client, settings)
        self._client, self._volumes_client = self._sender.client, client
        self._preparer = Preparer(self._sender)

    @property
    def timeout_seconds(self) -> float:
        return self._sender.timeout_seconds

    async def carry_out(self, order: Order) -> None:
        if order.vetting:
            await self._preparer.vet(order)
        starts = [call for call in order.calls if call.work is Work.START]
        may_start = not starts or order.job.gang.native or await self._preparer.prepare(order, starts)
        may_start = may_start and await volumes_are_ready(self._volumes_client, order.job, starts)
        if may_start and any(order.may_have_claims(call.pod) for call in starts):
            allocator = Allocator(self._sender, self._instance, order, partial(self._make_unbound, order))
            may_start = await allocator.are_ready(starts)
        async with asyncio.TaskGroup() as group:
            for call in order.calls:
                if may_start or call.work is not Work.START:
                    group.create_task(self._make(order, call))
        for call in order.calls:
            metrics.API_CALLS.labels(call.work, call.answer.result).inc()

    async def _make(self, order: Order, call: Call) -> None:
        steps = {
            Work.LOOK: self._look,
            Work.EVICT: self._evict,
            Work.HALT: self._halt,
            Work.DELETE: self._delete,
        }
        if step := steps.get(call.work):
            call.answer = await self._sender.send(order, partial(step, order, call.pod))
        elif order.job.gang.native or order.has_claims(call.pod):
            call.answer = await self._sender.send(order, partial(self._bind, order, call.pod))
        else:
            call.answer = await self._sender.send(
                order, partial(self._create, order, call), order.template(call.pod)
            )
            order.was_refused |= call.answer.result in _STOPS_THE_GANG

    async def _make_unbound(self, order: Order, call: Call) -> Answer:
        """An earlier try may have made the pod, and even bound it."""
        pod, is_native = call.pod, order.job.gang.native
        found = await self._find(order, pod, or_unbound=True) if is_native or pod.leases > 1 else None
        if found is None and is_native:
            return Answer(Result.NOT_SENT, retry_seconds=RETRY_SECONDS)
        if found is None:
            found = await pods.create_pod(self._client, order.rendered(pod))
        order.uids[pod.id] = found["metadata"]["uid"]
        if found["spec"].get("nodeName"):
            return DONE
        order.unbound[pod.id] = found
        shape = order.job.gang.role(pod.role).shape
        return (
            DONE
            if is_native
            else Answer(Result.DONE, admitted=changed_shape(shape, found, order.template(pod)))
        )

    async def _create(self, order: Order, call: Call) -> Answer:
        pod = call.pod
        if order.was_refused:
            return NOT_SENT
        try:
            created = await pods.create_pod(self._client, order.rendered(pod))
        except Refused as refusal:
            self._preparer.doubt(order, pod)
            # Admission comes before storage, so a pod from an earlier try can be refused for its own quota.
            if refusal.reason != "AlreadyExists" and not call.earlier_doubt:
                raise
            if (found := await self._find(order, pod)) is None:
                if refusal.reason == "AlreadyExists":
                    return Answer(Result.ABSENT, message="a pod that is not ours has its name")
                raise
            created = found
        admitted = changed_shape(order.job.gang.role(pod.role).shape, created, order.template(pod))
        return Answer(Result.DONE, created["metadata"]["uid"], admitted=admitted)

    async def _bind(self, order: Order, pod: PodRecord) -> Answer:
        uid, annotations = (
            order.uids.get(pod.id, pod.uid),
            order.annotations if order.job.gang.native else None,
        )
        assert uid is not None and pod.node is not None
        try:
            await pods.bind_pod(self._client, order.job.namespace, pod.name, uid, pod.node, annotations)
        except Refused as refusal:
            if refusal.status not in pods.GONE:
                raise
            if await self._find(order, pod) is None:
                # Deleted, or bound by someone else. The observer is about to report which.
                return Answer(Result.NOT_SENT, retry_seconds=RETRY_SECONDS)
        return Answer(Result.DONE, uid)

    async def _look(self, order: Order, pod: PodRecord) -> Answer:
        found = await self._find(order, pod)
        return Answer(Result.ABSENT) if found is None else Answer(Result.DONE, found["metadata"]["uid"])

    async def _evict(self, order: Order, pod: PodRecord) -> Answer:
        """A pod that has ended is left for the observer: evicting it would take its outcome along."""
        if (found := await self._client.find(pods.pods_path(order.job.namespace, pod.name))) is None:
            return Answer(Result.ABSENT, retry_seconds=RETRY_SECONDS)
        seen = sighting_of(found)
        if seen.uid != pod.uid or (seen.ended and not seen.deleting):
            return Answer(Result.ABSENT, retry_seconds=RETRY_SECONDS)
        try:
            await pods.evict_pod(self._client, found, order.grace_seconds(pod))
        except Refused as refusal:
            if refusal.status in pods.GONE:
                return Answer(Result.ABSENT, retry_seconds=RETRY_SECONDS)
            return Answer(Result.NOT_SENT, message=storable(refusal.message), retry_seconds=RETRY_SECONDS)
        return DONE

    async def _halt(self, order: Order, pod: PodRecord) -> Answer:
        """A pod that may not be halted is deleted instead."""
        assert pod.uid is not None
        try:
            await pods.halt_pod(self._client, order.job.namespace, pod.name, pod.uid)
        except Refused as refusal:
            if refusal.status == 429:
                raise
            return Answer(Result.REFUSED)
        return DONE

    async def _delete(self, order: Order, pod: PodRecord) -> Answer:
        assert pod.uid is not None
        await pods.delete_pod(
            self._client,
            order.job.namespace,
            pod.name,
            pod.uid,
            0 if pod.stop is Stop.FORCE else order.grace_seconds(pod),
        )
        return DONE

    async def _find(self, order: Order, pod: PodRecord, *, or_unbound: bool = False) -> Object | None:
        """This very pod, if it is on the node that we planned."""
        found = await self._client.find(pods.pods_path(order.job.namespace, pod.name))
        if found is None or found["spec"].get("nodeName", pod.node if or_unbound else None) != pod.node:
            return None
        metadata = found["metadata"]
        if order.job.gang.native:
            return found if metadata["uid"] == pod.uid else None
        return found if metadata.get("annotations", {}).get(INSTANCE_ANNOTATION) == self._instance else None
