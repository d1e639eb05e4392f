"""Takes one admitted pod through its life, from wherever it stands."""

import asyncio
import time
from dataclasses import dataclass

import structlog

from phalanx.adapters.kubernetes.client import STRATEGIC_PATCH, Kubernetes, Object, Refused
from phalanx.model.errors import Unavailable
from phalanx.runtime.backoff import Backoff
from phalanx.sandbox.kubelets import statuses
from phalanx.sandbox.kubelets.claims import has_its_devices
from phalanx.sandbox.kubelets.pods import Pod

log = structlog.get_logger(__name__)

_CLAIM_POLL_SECONDS = 0.5
_WRITES_IN_FLIGHT = 32
_PAST_DEADLINE = {
    "reason": "DeadlineExceeded",
    "message": "Pod was active on the node longer than the specified deadline",
}


@dataclass(slots=True)
class Life:
    """A pod as last seen, with what only its kubelet knows."""

    pod: Pod
    charged: bool = False
    refusal: Object | None = None
    running_since: float | None = None
    """Exact, where the API keeps whole seconds."""
    task: asyncio.Task[None] | None = None


class Runtime:
    def __init__(self, client: Kubernetes) -> None:
        self._client = client
        self._writes = asyncio.Semaphore(_WRITES_IN_FLIGHT)

    async def run(self, life: Life) -> None:
        pod = life.pod
        if life.refusal:
            await self._report(pod, life.refusal)
            return
        while pod.has_claims and pod.phase == "Pending" and not await has_its_devices(self._client, pod):
            await asyncio.sleep(_CLAIM_POLL_SECONDS)
        if any(container.missing for container in pod.containers):
            if pod.admitted_at is None:
                await self._report(pod, statuses.pulling(pod, time.time()))
        elif pod.phase == "Pending":
            await self._report(pod, statuses.running(pod, began := time.time()))
            life.running_since = life.running_since or began
        since = life.running_since or pod.running_since
        ends: list[tuple[float, int, Object]] = []
        if since and pod.ending:
            ends.append((since + pod.ending.after_seconds, pod.ending.exit_code, {}))
        if pod.deadline_seconds:
            deadline = (since or pod.admitted_at or time.time()) + pod.deadline_seconds
            stopped_at = max(deadline, time.time()) + pod.termination_seconds
            ends.append((stopped_at, statuses.SIGTERM_EXIT, _PAST_DEADLINE))
        if ends:
            at, exit_code, cause = min(ends, key=lambda end: end[0])
            await asyncio.sleep(at - time.time())
            await self._report(pod, statuses.ended(pod, since, time.time(), exit_code) | cause)

    async def terminate(self, life: Life) -> None:
        """As a real kubelet does, it writes the last status before it lets the pod go."""
        pod = life.pod
        if not pod.finished:
            since = life.running_since or pod.running_since
            # The API rounds the time of the deletion down to the second.
            at = min(time.time(), (pod.deleted_at or 0) + 1) + pod.termination_seconds
            exit_code = statuses.SIGTERM_EXIT
            if since and pod.ending and since + pod.ending.after_seconds < at:
                at, exit_code = since + pod.ending.after_seconds, pod.ending.exit_code
            await asyncio.sleep(at - time.time())
            await self._report(pod, statuses.ended(pod, since, time.time(), exit_code))
        await self._write("DELETE", pod.path, {"gracePeriodSeconds": 0, "preconditions": {"uid": pod.uid}})

    async def _report(self, pod: Pod, status: Object) -> None:
        await self._write("PATCH", f"{pod.path}/status", {"metadata": {"uid": pod.uid}, "status": status})

    async def _write(self, method: str, path: str, body: Object) -> None:
        """Tries until the server answers. A pod that is gone or replaced needs nothing."""
        backoff = Backoff(cap_seconds=1)
        content_type = STRATEGIC_PATCH if method == "PATCH" else "application/json"
        while True:
            try:
                async with (
                    self._writes,
                    self._client.open(method, path, body, None, content_type) as response,
                ):
                    await response.read()
                return
            except Refused as refusal:
                if refusal.status != 429:
                    if refusal.status not in (404, 409):
                        log.warning("refused", path=path, cause=str(refusal))
                    return
            except Unavailable as outage:
                log.debug("retrying", path=path, cause=str(outage))
            await asyncio.sleep(backoff.delay())
