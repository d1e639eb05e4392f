"""The one way out to Kubernetes: a bounded number of calls at once, none past its order's deadline."""

import asyncio
import re
import time
from collections.abc import Awaitable, Callable
from dataclasses import replace

from phalanx.adapters.kubernetes.client import Kubernetes, Refused
from phalanx.binder.admission import refusal_answer, without_environment
from phalanx.binder.orders import NOT_SENT, Answer, Order, Result
from phalanx.config.settings import KubernetesSettings
from phalanx.model.errors import Unavailable
from phalanx.model.jobs.commands import Template

RETRY_SECONDS = 1
_PATIENCE = 3.5
"""By default that makes 35 s. The API server itself gives up on a write after 34."""
_PATIENT_SECONDS = 600
_DENIAL_SECONDS = 15
_DENIED = re.compile(r'User ".*" cannot \w+ resource')


class Sender:
    def __init__(self, client: Kubernetes, settings: KubernetesSettings) -> None:
        self._usual_seconds = settings.request_timeout_seconds
        self._patient_until = 0.0
        self.client = client.with_timeout(_PATIENCE * self._usual_seconds)
        """For the steps given to `send`, which has the time-out that counts."""
        self._slots = asyncio.Semaphore(settings.concurrency)
        self._denials: dict[str, tuple[float, float]] = {}
        """By namespace: the first and the latest time of a run of denials."""

    @property
    def timeout_seconds(self) -> float:
        """Longer for a while after a slow call, since a silent webhook holds each one up for 10 s or more.

        It is not long from the start, because it is also how long a dead binder's leases last.
        """
        return self._usual_seconds * (_PATIENCE if time.monotonic() < self._patient_until else 1)

    async def send(
        self, order: Order, step: Callable[[], Awaitable[Answer]], template: Template | None = None
    ) -> Answer:
        """A failure of `step` becomes an answer, with the template's secrets taken out of its text."""
        async with self._slots:
            if time.monotonic() > order.deadline:
                return NOT_SENT
            try:
                return await self._timed(step, order.timeout_seconds)
            except Refused as refusal:
                answer = refusal_answer(refusal, template)
                if self._may_be_a_cold_start(order.job.namespace, refusal):
                    return replace(answer, result=Result.NOT_SENT)
                return answer
            except Unavailable as outage:
                message = without_environment(str(outage), template)
                return Answer(Result.UNKNOWN, message=message, retry_seconds=RETRY_SECONDS)

    async def _timed(self, step: Callable[[], Awaitable[Answer]], seconds: float) -> Answer:
        began = time.monotonic()
        try:
            async with asyncio.timeout(seconds):
                return await step()
        except TimeoutError:
            raise Unavailable("kubernetes", f"no answer within {seconds:g} s") from None
        finally:
            if time.monotonic() - began > self._usual_seconds / 2:
                self._patient_until = time.monotonic() + _PATIENT_SECONDS

    def _may_be_a_cold_start(self, namespace: str, refusal: Refused) -> bool:
        """An API server that has just started denies us every right until it has read its roles."""
        if refusal.status != 403 or not _DENIED.search(refusal.message):
            return False
        now = time.monotonic()
        self._denials = {
            name: times for name, times in self._denials.items() if now - times[1] < _DENIAL_SECONDS / 2
        }
        first, _ = self._denials.get(namespace, (now, now))
        self._denials[namespace] = first, now
        return now - first < _DENIAL_SECONDS
