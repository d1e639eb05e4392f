"""Sends notifications: at least once, in order for each job, and each webhook at its own pace."""

import asyncio
import random
import zlib
from collections import Counter

import aiohttp
import structlog

from phalanx.adapters.postgres import notifications
from phalanx.adapters.postgres.notifications import Notification
from phalanx.adapters.postgres.store import Store
from phalanx.adapters.webhooks import Failure, post, webhook_session
from phalanx.config.settings import NotificationSettings, Webhook
from phalanx.runtime import metrics
from phalanx.runtime.backoff import wait_for
from phalanx.runtime.service import Service, run_beside

log = structlog.get_logger(__name__)

_REQUESTS_PER_WEBHOOK = 8
_POLL_SECONDS = 0.5
_GIVE_UP_EVERY_SECONDS = 2
_LEASE_MARGIN_SECONDS = 5
_REST_SECONDS = 1
"""A failed request keeps its place this long, so that a dead receiver's backlog costs little."""
_LONGEST_WAIT_SECONDS = 3600


class Notifier:
    def __init__(self, service: Service, store: Store) -> None:
        self._service = service
        self._store = store
        self._in_flight: Counter[str] = Counter()
        self._done: list[Notification] = []
        self._postponed: dict[Notification, float] = {}
        self._causes: dict[str, str] = {}
        """By webhook, while its latest request has failed."""
        self._woken = asyncio.Event()

    async def run(self) -> None:
        """On a stop it claims no more, and returns once the requests under way are answered and recorded."""
        service = self._service
        async with webhook_session() as session, asyncio.TaskGroup() as group:

            async def turns() -> None:
                while not service.stopping.is_set():
                    self._woken.clear()
                    await self._record()
                    settings = service.settings.notifications
                    for webhook, notification in await self._claim(settings):
                        self._in_flight[webhook.name] += 1
                        group.create_task(self._send(session, webhook, notification, settings))
                    await service.unless_stopped(self._rest())

            await run_beside(service.persist(turns), [service.every(_GIVE_UP_EVERY_SECONDS, self._give_up)])
        await service.persist(self._record)

    async def _rest(self) -> None:
        await wait_for(self._woken, _POLL_SECONDS)

    async def _claim(self, settings: NotificationSettings) -> list[tuple[Webhook, Notification]]:
        webhooks = {webhook.name: webhook for webhook in settings.webhooks}
        room = {name: _REQUESTS_PER_WEBHOOK - self._in_flight[name] for name in webhooks}
        seconds = settings.timeout_seconds + _LEASE_MARGIN_SECONDS
        claimed = await notifications.claim(self._store.database, room, seconds)
        return [(webhooks[each.webhook], each) for each in claimed]

    async def _send(
        self,
        session: aiohttp.ClientSession,
        webhook: Webhook,
        notification: Notification,
        settings: NotificationSettings,
    ) -> None:
        # After a restore a job's `seq` may come again, for another event.
        event = f"{notification.job_id}_{notification.seq}_{zlib.crc32(notification.body):08x}"
        message_id = f"msg_{self._store.instance}_{event}"
        failure = await post(session, webhook, message_id, notification.body, settings.timeout_seconds)
        self._note(webhook.name, failure)
        if failure is None or failure.is_final:
            self._done.append(notification)
        else:
            self._postponed[notification] = _wait_seconds(notification.tries, failure, settings)
        if failure is not None:
            if failure.is_final:
                self._note_given_up(notification)
            self._woken.set()
            await self._service.pause(_REST_SECONDS)
        self._in_flight[webhook.name] -= 1
        self._woken.set()

    async def _record(self) -> None:
        done, postponed = list(self._done), dict(self._postponed)
        await notifications.remove(self._store.database, done)
        await notifications.postpone(self._store.database, postponed)
        del self._done[: len(done)]
        for notification in postponed:
            del self._postponed[notification]

    async def _give_up(self) -> None:
        seconds = self._service.settings.notifications.give_up_seconds
        while given_up := await notifications.give_up(self._store.database, seconds):
            for notification in given_up:
                self._note_given_up(notification)

    def _note(self, webhook: str, failure: Failure | None) -> None:
        """A webhook's state is logged when it changes."""
        metrics.WEBHOOK_REQUESTS.labels(webhook, "failed" if failure else "delivered").inc()
        before = self._causes.pop(webhook, None)
        if failure is not None:
            self._causes[webhook] = failure.cause
            if failure.cause != before:
                log.warning("a webhook fails", webhook=webhook, cause=failure.cause)
        elif before is not None:
            log.info("a webhook works again", webhook=webhook)

    def _note_given_up(self, lost: Notification) -> None:
        metrics.NOTIFICATIONS_GIVEN_UP.labels(lost.webhook).inc()
        is_known = any(each.name == lost.webhook for each in self._service.settings.notifications.webhooks)
        log.error(
            "gave up on a notification",
            webhook=lost.webhook,
            job_id=lost.job_id,
            seq=lost.seq,
            tries=lost.tries,
            cause=self._causes.get(lost.webhook, "too old") if is_known else "no such webhook is configured",
        )


def _wait_seconds(tries: int, failure: Failure, settings: NotificationSettings) -> float:
    backoff = min(settings.retry_seconds * 2.0 ** min(tries - 1, 30), _LONGEST_WAIT_SECONDS)
    return max(backoff * random.uniform(0.5, 1), min(failure.retry_after_seconds, _LONGEST_WAIT_SECONDS))
