"""What comes before a gang's pods or its evictions: dry runs, a look at the quotas, and the Service."""

import asyncio
import time
from collections.abc import Mapping, Sequence
from dataclasses import replace

import msgspec

from phalanx.adapters.kubernetes import pods
from phalanx.adapters.kubernetes.client import Kubernetes, Object, Refused
from phalanx.adapters.kubernetes.watching import list_all
from phalanx.binder.admission import changed_shape
from phalanx.binder.orders import DONE, NOT_SENT, Answer, Call, Order, Result
from phalanx.binder.sending import Sender
from phalanx.contract.launchers import mpi_secret_name, render_mpi_secret
from phalanx.contract.rendering import render_service
from phalanx.formats.kubernetes.quotas import quota_charge, quota_headroom
from phalanx.model.life.records import PodRecord, PodState
from phalanx.model.pods.quantities import format_quantity

_MEMORY_SECONDS = 30


class Preparer:
    """A dry run costs as much as a create, so successes are remembered, as are namespaces with no quota."""

    def __init__(self, sender: Sender) -> None:
        self._sender = sender
        self._admitted: dict[tuple[str, bytes], Object] = {}
        self._unlimited: set[str] = set()
        self._owners: dict[str, Object] = {}
        self._forget_at = 0.0

    def doubt(self, order: Order, pod: PodRecord) -> None:
        """Kubernetes has refused this pod, so what was remembered of its kind is out of date."""
        self._admitted.pop(_kind(order, pod), None)
        self._unlimited.discard(order.job.namespace)
        self._owners.pop(order.job.namespace, None)

    async def vet(self, order: Order) -> None:
        """Ask afresh whether all the pods that room is held for would be accepted."""
        if order.job.gang.native:
            order.verdicts = [(pod, await self._try_binding(order, pod)) for pod in order.vetting]
            return
        for pod in order.vetting:
            self.doubt(order, pod)
        held = [pod for pod in order.job.pods if pod.state is PodState.HELD]
        answers = await self._try(order, order.vetting, held, len(held))
        order.verdicts = [(pod, answers[pod.role]) for pod in order.vetting]

    async def prepare(self, order: Order, starts: Sequence[Call]) -> bool:
        """Whether the pods may be created. If not, their calls have their answers."""
        job = order.job
        placed = [pod for pod in job.members if pod.state is PodState.PLACED]
        is_first = len(placed) == len(job.members)
        # A pod in doubt may exist, and would then be refused for the quota that it takes itself.
        # So may one with claims, which an earlier order made and did not bind.
        may_try = job.gang.replicas > 1 and not any(
            call.earlier_doubt or (call.pod.leases > 1 and order.has_claims(call.pod)) for call in starts
        )
        samples = list({call.pod.role: call.pod for call in starts}.values()) if may_try else []
        is_alone = is_first and len(starts) >= sum(pod.leases > 0 for pod in placed)
        needed = max(1, job.gang.min_available - len(job.done)) if is_alone else 0
        answers, service, _ = await asyncio.gather(
            self._try(order, samples, placed, needed),
            self._create_service(order, wanted=is_first),
            self._find_owner(order),
        )
        problems = {role: answer for role, answer in answers.items() if answer != DONE}
        if not problems and service != DONE:
            problems = {call.pod.role: service for call in starts}
        delay = max((answer.retry_seconds for answer in problems.values()), default=0)
        for call in starts if problems else ():
            answer = problems.get(call.pod.role, Answer(Result.NOT_SENT, retry_seconds=delay))
            # Whatever became of the dry run, this pod itself was not sent.
            unsent = answer.result in (Result.DONE, Result.UNKNOWN)
            call.answer = replace(answer, result=Result.NOT_SENT) if unsent else answer
        return not problems

    async def _try(
        self, order: Order, samples: Sequence[PodRecord], among: Sequence[PodRecord], needed: int
    ) -> dict[str, Answer]:
        """By role: the dry run of its sample, and whether the quotas hold `needed` of the pods together."""
        if time.monotonic() > self._forget_at:
            self._admitted, self._unlimited, self._owners = {}, set(), {}
            self._forget_at = time.monotonic() + _MEMORY_SECONDS
        admitted: dict[str, Object] = {}
        tried = await asyncio.gather(*(self._dry_run(order, pod, admitted) for pod in samples))
        answers = {pod.role: answer for pod, answer in zip(samples, tried, strict=True)}
        if samples and needed > 1 and all(answer == DONE for answer in tried):
            roles = [pod.role for pod in among if pod.role in admitted]
            return dict.fromkeys(answers, await self._check_quotas(order, admitted, roles, needed))
        return answers

    async def _dry_run(self, order: Order, pod: PodRecord, admitted: dict[str, Object]) -> Answer:
        key = _kind(order, pod)

        async def ask() -> Answer:
            if (found := self._admitted.get(key)) is None:
                found = await pods.create_pod(self._sender.client, order.rendered(pod), dry_run=True)
                self._admitted[key] = found
                # After a slow answer the order is out of time, and the next one must not ask again.
                if time.monotonic() > order.deadline:
                    self._forget_at = time.monotonic() + _MEMORY_SECONDS
            admitted[pod.role] = found
            return Answer(
                Result.DONE,
                admitted=changed_shape(order.job.gang.role(pod.role).shape, found, order.template(pod)),
            )

        return await self._sender.send(order, ask, order.template(pod))

    async def _try_binding(self, order: Order, pod: PodRecord) -> Answer:
        async def ask() -> Answer:
            assert pod.uid is not None and pod.node is not None
            namespace = order.job.namespace
            try:
                await pods.bind_pod(self._sender.client, namespace, pod.name, pod.uid, pod.node, dry_run=True)
            except Refused as refusal:
                if refusal.status not in pods.GONE:
                    raise
                return NOT_SENT  # The observer is about to report what became of it.
            return DONE

        return await self._sender.send(order, ask)

    async def _check_quotas(
        self, order: Order, admitted: Mapping[str, Object], roles: Sequence[str], needed: int
    ) -> Answer:
        """A dry run shows only that one more pod fits a quota."""
        namespace = order.job.namespace

        async def ask() -> Answer:
            try:
                path = f"/api/v1/namespaces/{namespace}/resourcequotas"
                quotas, _ = await list_all(self._sender.client, path, quota_headroom)
            except Refused:
                return DONE  # The creates themselves will tell.
            if not quotas:
                self._unlimited.add(namespace)
            charges = {role: quota_charge(pod) for role, pod in admitted.items()}
            for name, left in (entry for headroom in quotas for entry in headroom.items()):
                least = sum(sorted(charges[role].get(name, 0) for role in roles)[:needed])
                if least > max(left, 0):
                    wanted, free = (
                        format_quantity(name.removeprefix("limits."), n) for n in (least, max(left, 0))
                    )
                    cause = f"exceeded quota: its {needed} pods need {wanted} of {name}, and {free} is left"
                    return Answer(Result.OVER_QUOTA, message=cause)
            return DONE

        return DONE if namespace in self._unlimited else await self._sender.send(order, ask)

    async def _find_owner(self, order: Order) -> None:
        """`kubectl drain` refuses pods without a controller. Their namespace is one that outlives them."""
        namespace = order.job.namespace

        async def ask() -> Answer:
            uid = (await self._sender.client.request("GET", f"/api/v1/namespaces/{namespace}"))["metadata"][
                "uid"
            ]
            self._owners[namespace] = {
                "apiVersion": "v1",
                "kind": "Namespace",
                "name": namespace,
                "uid": uid,
                "controller": True,
            }
            return DONE

        if namespace not in self._owners:
            await self._sender.send(order, ask)
        order.owner = self._owners.get(namespace)

    async def _create_service(self, order: Order, *, wanted: bool) -> Answer:
        assert order.launch is not None
        if not wanted or (service := render_service(order.launch)) is None:
            return DONE

        launch, client, path = order.launch, self._sender.client, f"/api/v1/namespaces/{order.job.namespace}"

        async def create() -> Answer:
            created = await _create_unless_there(client, f"{path}/services", service)
            if mpi_secret_name(launch):
                created = created or await client.request("GET", f"{path}/services/{launch.service}")
                await _create_unless_there(
                    client, f"{path}/secrets", render_mpi_secret(launch, created["metadata"]["uid"])
                )
            return DONE

        return await self._sender.send(order, create)


async def _create_unless_there(client: Kubernetes, path: str, body: Object) -> Object | None:
    try:
        return await client.request("POST", path, body)
    except Refused as refusal:
        if refusal.reason != "AlreadyExists":
            raise
        return None


def _kind(order: Order, pod: PodRecord) -> tuple[str, bytes]:
    return order.job.namespace, msgspec.json.encode([order.template(pod), bool(pod.devices)])
