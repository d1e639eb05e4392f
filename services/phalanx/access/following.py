"""Events for someone who follows them. An empty batch comes now and then, as a sign of life."""

from collections.abc import AsyncGenerator
from typing import NamedTuple

from phalanx.access.feed import Feed
from phalanx.adapters.postgres.views_access import AccessViews
from phalanx.views.reads import ENDED, Row

QUIET_SECONDS = 10
_PAGE = 2000


class SoFar(NamedTuple):
    has_ended: bool
    events: list[Row]


async def events_so_far(views: AccessViews, job_id: int, seq: int) -> SoFar:
    """The state is read first, so the events read after it include the one that ended the job."""
    return SoFar(await views.has_ended(job_id), await views.events_after(job_id, seq))


async def events_of_a_job(feed: Feed, views: AccessViews, job_id: int, seq: int) -> AsyncGenerator[list[Row]]:
    """Each once and in order, until it has ended. The feed only spares it the queries in between."""
    async with feed.listening([("job_id", job_id)]) as listener:
        while True:
            has_ended, events = await events_so_far(views, job_id, seq)
            yield events
            if has_ended:
                return
            seq = events[-1]["seq"] if events else seq
            while news := await listener.take(QUIET_SECONDS):
                if not (events := [each for each in news if each["seq"] > seq]):
                    continue
                if events[-1]["seq"] != seq + len(events) or events[-1]["state"] in ENDED:
                    break
                seq = events[-1]["seq"]
                yield events


async def events_of_a_namespace(
    feed: Feed, views: AccessViews, namespace: str, after_id: int | None
) -> AsyncGenerator[list[Row]]:
    """At least once each. `views` see that namespace alone. It ends if its reader falls far behind."""
    async with feed.listening([("namespace", namespace)]) as listener:
        yield []
        while after_id is not None and (events := await views.events_since(after_id, _PAGE)):
            after_id = events[-1]["id"] if len(events) == _PAGE else None
            yield events
        while not listener.has_lost_some:
            yield await listener.take(QUIET_SECONDS)
