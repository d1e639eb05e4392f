"""Makes an order's calls to Kubernetes. It never raises for a failed call: each gets an answer."""

import asyncio
import time
from collections.abc import Awaitable, Callable
from dataclasses import replace
from functools import partial

import msgspec

from phalanx.adapters.kubernetes import pods
from phalanx.adapters.kubernetes.client import Kubernetes, Object, Refused
from phalanx.binder.admission import changed_shape, refusal_answer
from phalanx.binder.orders import NOT_SENT, Answer, Call, Order, Result
from phalanx.binder.volumes import volumes_are_ready
from phalanx.contract.rendering import INSTANCE_ANNOTATION, Launch, render_pod, render_service
from phalanx.formats.sightings import sighting_of
from phalanx.model.commands import Template
from phalanx.model.errors import Unavailable
from phalanx.model.records import PodRecord, PodState, Stop, storable
from phalanx.model.timers import Work
from phalanx.runtime import metrics
from phalanx.runtime.service import Service

_DRY_RUN_MEMORY_SECONDS = 30
_RETRY_SECONDS = 1
_STOPS_THE_GANG = (Result.REFUSED, Result.OVER_QUOTA)


class Caller:
    def __init__(self, service: Service, client: Kubernetes, instance: str) -> None:
        self._service = service
        self._client = client
        self._instance = instance
        self._slots = asyncio.Semaphore(service.settings.kubernetes.concurrency)
        self._admitted: dict[tuple[str, bytes], Object] = {}
        self._forget_at = 0.0

    async def carry_out(self, order: Order) -> None:
        for pod in order.vetting:
            order.verdicts.append((pod, await self._dry_run(order, pod)))
        starts = [call for call in order.calls if call.work is Work.START]
        may_start = not starts or order.job.gang.native or await self._prepare(order, starts)
        may_start = may_start and await volumes_are_ready(self._client, order.job, starts)
        async with asyncio.TaskGroup() as group:
            for call in order.calls:
                if may_start or call.work is not Work.START:
                    group.create_task(self._make(order, call))
        for call in order.calls:
            metrics.API_CALLS.labels(call.work, call.answer.result).inc()

    async def _prepare(self, order: Order, starts: list[Call]) -> bool:
        """Dry-run a pod of each role and create the Service, so that a refusal starts nothing."""
        job = order.job
        if job.gang.replicas == 1 or any(call.earlier_doubt for call in starts):
            by_role = {}
        else:
            by_role = {call.pod.role: call.pod for call in starts}
        answers = dict(
            zip(
                by_role,
                await asyncio.gather(*(self._dry_run(order, pod) for pod in by_role.values())),
                strict=True,
            )
        )
        problems = {
            role: answer
            for role, answer in answers.items()
            if answer.result is not Result.DONE or answer.admitted
        }
        if not problems and all(pod.state is PodState.PLACED for pod in job.members):
            answer = await self._create_service(order)
            problems = {} if answer.result is Result.DONE else {call.pod.role: answer for call in starts}
        delay = max((answer.retry_seconds for answer in problems.values()), default=0)
        for call in starts if problems else ():
            answer = problems.get(call.pod.role, Answer(Result.NOT_SENT, retry_seconds=delay))
            # Whatever became of the dry run, this pod itself was not sent.
            unsent = answer.result in (Result.DONE, Result.UNKNOWN)
            call.answer = replace(answer, result=Result.NOT_SENT) if unsent else answer
        return not problems

    async def _dry_run(self, order: Order, pod: PodRecord) -> Answer:
        """Costs as much as a create, so a success is remembered by namespace and template."""
        if time.monotonic() > self._forget_at:
            self._admitted, self._forget_at = {}, time.monotonic() + _DRY_RUN_MEMORY_SECONDS
        key = self._template_key(order, pod)

        async def ask() -> Answer:
            if order.vetting or (admitted := self._admitted.get(key)) is None:
                admitted = await pods.create_pod(self._client, self._rendered(order, pod), dry_run=True)
                self._admitted[key] = admitted
            return Answer(Result.DONE, admitted=changed_shape(order.job.gang.role(pod.role).shape, admitted))

        return await self._send(order, ask, self._template(order, pod))

    async def _create_service(self, order: Order) -> Answer:
        if (service := render_service(self._launch(order))) is None:
            return Answer(Result.DONE)

        async def create() -> Answer:
            try:
                await self._client.request(
                    "POST", f"/api/v1/namespaces/{order.job.namespace}/services", service
                )
            except Refused as refusal:
                if refusal.reason != "AlreadyExists":
                    raise
            return Answer(Result.DONE)

        return await self._send(order, create)

    async def _make(self, order: Order, call: Call) -> None:
        step = {Work.LOOK: self._look, Work.EVICT: self._evict, Work.DELETE: self._delete}.get(call.work)
        if step is not None:
            call.answer = await self._send(order, partial(step, order, call.pod))
        elif order.job.gang.native:
            call.answer = await self._send(order, partial(self._bind, order, call.pod))
        else:
            call.answer = await self._send(
                order, partial(self._create, order, call), self._template(order, call.pod)
            )

    async def _send(
        self, order: Order, step: Callable[[], Awaitable[Answer]], template: Template | None = None
    ) -> Answer:
        async with self._slots:
            if time.monotonic() > order.deadline:
                return NOT_SENT
            try:
                return await step()
            except Refused as refusal:
                return refusal_answer(refusal, template)
            except Unavailable as outage:
                message = refusal_answer(Refused(500, str(outage).encode()), template).message
                return Answer(Result.UNKNOWN, message=storable(message), retry_seconds=_RETRY_SECONDS)

    async def _create(self, order: Order, call: Call) -> Answer:
        pod = call.pod
        if any(other.answer.result in _STOPS_THE_GANG for other in order.calls):
            return NOT_SENT
        try:
            created = await pods.create_pod(self._client, self._rendered(order, pod))
        except Refused as refusal:
            self._admitted.pop(self._template_key(order, pod), None)
            # Admission comes before storage, so a pod from an earlier try can be refused for its own quota.
            if refusal.reason != "AlreadyExists" and not call.earlier_doubt:
                raise
            if (found := await self._find(order, pod)) is None:
                if refusal.reason == "AlreadyExists":
                    return Answer(Result.ABSENT, message="a pod that is not ours has its name")
                raise
            created = found
        admitted = changed_shape(order.job.gang.role(pod.role).shape, created)
        return Answer(Result.DONE, created["metadata"]["uid"], admitted=admitted)

    async def _bind(self, order: Order, pod: PodRecord) -> Answer:
        assert pod.uid is not None and pod.node is not None
        try:
            await pods.bind_pod(self._client, order.job.namespace, pod.name, pod.uid, pod.node)
        except Refused as refusal:
            if refusal.status not in pods.GONE:
                raise
            if await self._find(order, pod) is None:
                # Deleted, or bound by someone else. The observer is about to report which.
                return Answer(Result.NOT_SENT, retry_seconds=_RETRY_SECONDS)
        return Answer(Result.DONE, pod.uid)

    async def _look(self, order: Order, pod: PodRecord) -> Answer:
        found = await self._find(order, pod)
        return Answer(Result.ABSENT) if found is None else Answer(Result.DONE, found["metadata"]["uid"])

    async def _evict(self, order: Order, pod: PodRecord) -> Answer:
        """A pod that has ended is left for the observer: evicting it would take its outcome along."""
        if (found := await self._client.find(pods.pods_path(order.job.namespace, pod.name))) is None:
            return Answer(Result.ABSENT, retry_seconds=_RETRY_SECONDS)
        seen = sighting_of(found)
        if seen.uid != pod.uid or (seen.ended and not seen.deleting):
            return Answer(Result.ABSENT, retry_seconds=_RETRY_SECONDS)
        try:
            await pods.evict_pod(self._client, found)
        except Refused as refusal:
            if refusal.status in pods.GONE:
                return Answer(Result.ABSENT, retry_seconds=_RETRY_SECONDS)
            return Answer(Result.NOT_SENT, message=storable(refusal.message), retry_seconds=_RETRY_SECONDS)
        return Answer(Result.DONE)

    async def _delete(self, order: Order, pod: PodRecord) -> Answer:
        assert pod.uid is not None
        await pods.delete_pod(
            self._client, order.job.namespace, pod.name, pod.uid, force=pod.stop is Stop.FORCE
        )
        return Answer(Result.DONE)

    async def _find(self, order: Order, pod: PodRecord) -> Object | None:
        """This very pod, if it is on the node that we planned."""
        found = await self._client.find(pods.pods_path(order.job.namespace, pod.name))
        if found is None or found["spec"].get("nodeName") != pod.node:
            return None
        metadata = found["metadata"]
        if order.job.gang.native:
            return found if metadata["uid"] == pod.uid else None
        return found if metadata.get("annotations", {}).get(INSTANCE_ANNOTATION) == self._instance else None

    def _launch(self, order: Order) -> Launch:
        job, settings = order.job, self._service.settings
        assert order.templates is not None
        scheduler = settings.scheduling.scheduler_names[0]
        return Launch(
            job.id,
            job.key,
            job.attempt,
            job.gang,
            order.templates.framework,
            scheduler,
            self._instance,
            job.has_service,
        )

    def _rendered(self, order: Order, pod: PodRecord) -> Object:
        assert pod.node is not None
        return render_pod(
            self._launch(order), pod.role, pod.index, pod.id, pod.node, self._template(order, pod)
        )

    def _template(self, order: Order, pod: PodRecord) -> Template:
        assert order.templates is not None
        return order.templates.by_role[pod.role]

    def _template_key(self, order: Order, pod: PodRecord) -> tuple[str, bytes]:
        return order.job.namespace, msgspec.json.encode(self._template(order, pod))
