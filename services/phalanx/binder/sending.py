"""The one way out to Kubernetes: a bounded number of calls at once, none past its order's deadline."""

import asyncio
import time
from collections.abc import Awaitable, Callable

from phalanx.adapters.kubernetes.client import Kubernetes, Refused
from phalanx.binder.admission import refusal_answer, without_environment
from phalanx.binder.orders import NOT_SENT, Answer, Order, Result
from phalanx.model.commands import Template
from phalanx.model.errors import Unavailable

RETRY_SECONDS = 1


class Sender:
    def __init__(self, client: Kubernetes, concurrency: int) -> None:
        self.client = client
        self._slots = asyncio.Semaphore(concurrency)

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
                return refusal_answer(refusal, template)
            except Unavailable as outage:
                message = without_environment(str(outage), template)
                return Answer(Result.UNKNOWN, message=message, retry_seconds=RETRY_SECONDS)
