"""The one way out to Kubernetes: a bounded number of calls at once, none past its order's deadline."""

import asyncio
import re
import time
from collections.abc import Awaitable, Callable
from dataclasses import replace

from phalanx.adapters.kubernetes.client import Kubernetes, Refused
from phalanx.binder.admission import refusal_answer, without_environment
from phalanx.binder.orders import NOT_SENT, Answer, Order, Result
from phalanx.model.commands import Template
from phalanx.model.errors import Unavailable

RETRY_SECONDS = 1
_DENIAL_SECONDS = 15
_DENIED = re.compile(r'User ".*" cannot \w+ resource')


class Sender:
    def __init__(self, client: Kubernetes, concurrency: int) -> None:
        self.client = client
        self._slots = asyncio.Semaphore(concurrency)
        self._denials: dict[str, tuple[float, float]] = {}
        """By namespace: the first and the latest time of a run of denials."""

    async def send(
        self, order: Order, step: Callable[[], Awaitable[Answer]], template: Template | None = None
    ) -> Answer:
        """A failure of `step` becomes an answer, with the template's secrets taken out of its text."""
        async with self._slots:
            if time.monotonic() > order.deadline:
                return NOT_SENT
            try:
                return await step()
            except Refused as refusal:
                answer = refusal_answer(refusal, template)
                if self._may_be_a_cold_start(order.job.namespace, refusal):
                    return replace(answer, result=Result.NOT_SENT)
                return answer
            except Unavailable as outage:
                message = without_environment(str(outage), template)
                return Answer(Result.UNKNOWN, message=message, retry_seconds=RETRY_SECONDS)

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
