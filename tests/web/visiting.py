"""A dashboard of a test's own, and a visitor's tab."""

import contextlib
import time

from aiohttp import test_utils

from phalanx.adapters.postgres.views_connection import reading
from phalanx.adapters.postgres.views_dashboard import DashboardViews
from phalanx.web.application import application
from tests.rig.waiting import TIMEOUT_SECONDS


@contextlib.contextmanager
def beside(desk, manager):
    """Enters an asynchronous context on the desk's loop, since the browser has this thread's."""
    entered = desk.run(manager.__aenter__())
    try:
        yield entered
    finally:
        desk.run(manager.__aexit__(None, None, None))


@contextlib.asynccontextmanager
async def serving(postgres, timeout_seconds=TIMEOUT_SECONDS):
    async with (
        reading(postgres, timeout_seconds) as reader,
        test_utils.TestServer(application(DashboardViews(reader), "127.0.0.1")) as server,
    ):
        yield f"http://127.0.0.1:{server.port}"


@contextlib.contextmanager
def visiting(browser, url):
    """No page may ask another host, break its own content policy, or raise. Its clock stands still."""
    with browser.new_context(base_url=url) as context:
        context.clock.install(time=0)
        context.clock.pause_at(3600)
        page, faults = context.new_page(), []
        page.on("request", lambda request: request.url.startswith(url) or faults.append(request.url))
        page.on("console", lambda message: "Content Security" in message.text and faults.append(message.text))
        page.on("pageerror", lambda error: faults.append(error))
        yield page
        assert not faults


def eventually(condition):
    """The first true value. Each try asks the browser, which paces the loop."""
    deadline = time.monotonic() + TIMEOUT_SECONDS
    while not (value := condition()):
        assert time.monotonic() < deadline, f"not so after {TIMEOUT_SECONDS} s"
    return value


def refresh(page, milliseconds=3000):
    """Lets so much time pass, in which the page must ask again, and waits until it has the answer."""
    page.clock.fast_forward(milliseconds)
    eventually(lambda: page.evaluate("timer !== null"))
