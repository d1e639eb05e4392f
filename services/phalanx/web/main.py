"""Serves the dashboard until the service stops."""

from contextlib import AsyncExitStack

from phalanx.access.door import open_door
from phalanx.adapters.postgres.views_connection import reading
from phalanx.adapters.postgres.views_dashboard import DashboardViews
from phalanx.runtime.listening import listening
from phalanx.runtime.service import Service, run_beside
from phalanx.web.application import application, application_with_a_login

QUERY_SECONDS = 5


async def serve(service: Service) -> None:
    settings = service.settings
    async with AsyncExitStack() as stack:
        if settings.web.session_secret:
            door = await stack.enter_async_context(open_door(service, QUERY_SECONDS))
            views, app, work = DashboardViews(door.reader), application_with_a_login(door), [door.run]
        else:
            views = DashboardViews(await stack.enter_async_context(reading(settings.postgres, QUERY_SECONDS)))
            app, work = application(views, settings.web.host, settings.logs.url_template), []
        await stack.enter_async_context(listening(app, settings.web, "web", "the dashboard"))
        probing = service.probing("postgres", views.now)
        service.wait_on("start", None)
        await run_beside(probing, [each() for each in work])
