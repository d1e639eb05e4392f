"""A page is up to date, or says that it is not. In a real browser."""

import asyncio
import contextlib
from dataclasses import replace

from playwright.sync_api import expect

from tests.rig.installation import installed, role
from tests.web.text import HOSTILE
from tests.web.visiting import beside, refresh, serving, visiting


def test_a_page_refreshes_keeps_what_is_typed_and_owns_up_when_it_cannot(page, desk):
    page.goto("/jobs?q=latecomer")
    page.get_by_role("searchbox").fill("half typ")
    page.get_by_label("state").select_option("failed")
    desk.submit("latecomer", role(gpus=9), user=HOSTILE)

    refresh(page)
    expect(page.locator("#live")).to_contain_text(HOSTILE)
    expect(page.get_by_role("searchbox")).to_have_value("half typ")
    expect(page.get_by_label("state")).to_have_value("failed")
    page.context.set_offline(True)
    refresh(page)
    expect(page.locator("#freshness")).to_contain_text("The dashboard cannot be reached")
    desk.run(desk.installation.ask("cancel", "latecomer"))


def test_a_link_keeps_the_focus_while_its_row_changes_and_moves(page, desk):
    desk.submit("tabbed", hold=True)
    page.goto("/jobs?q=tabbed")
    page.get_by_role("button", name="Search").press("Tab")
    desk.run(desk.installation.ask("release", "tabbed"))
    desk.job("tabbed", state="running")
    desk.submit("tabbed-later", hold=True)

    refresh(page)

    expect(page.locator(".state")).to_have_text(["pending", "running"])
    expect(page.locator(":focus")).to_have_text(f"{desk.namespace}/tabbed")
    for name in ("tabbed", "tabbed-later"):
        desk.run(desk.installation.ask("cancel", name))


def test_a_page_says_that_it_holds_still_for_selected_text(page, desk):
    page.goto(f"/jobs/{desk.submit('selected', hold=True)['job_id']}")
    page.locator("#message").select_text()
    desk.run(desk.installation.ask("cancel", "selected"))

    refresh(page)
    expect(page.locator("#freshness")).to_contain_text("while text is selected")
    expect(page.locator("h1 .state")).to_have_text("pending")
    page.evaluate("getSelection().removeAllRanges()")
    refresh(page)
    expect(page.locator("h1 .state")).to_have_text("cancelled")
    expect(page.locator("#freshness")).to_be_empty()


def test_every_page_warns_when_the_scheduler_has_stopped(browser, page, desk, sandbox, tmp_path):
    page.goto("/queues")
    expect(page.locator("#warnings")).to_have_count(0)
    with (
        beside(desk, installed(sandbox, tmp_path)) as own,
        beside(desk, serving(own.settings.postgres)) as url,
        visiting(browser, url) as page,
    ):
        scheduler = own.spawn("scheduler")
        desk.run(own.start("intake"))
        desk.run(own.submit("job", hold=True))
        job = desk.run(own.job("job"))
        desk.run(own.rows("workers", service="scheduler"))
        page.goto("/jobs")
        expect(page.locator("#warnings")).not_to_contain_text("scheduler")
        scheduler.terminate()
        desk.run(own.rows("workers", 0, service="scheduler"))

        refresh(page)
        expect(page.locator("#warnings")).to_contain_text("No scheduler is running")
        for path in ("/", f"/jobs/{job['job_id']}", "/queues", "/nodes", "/evictions"):
            page.goto(path)
            expect(page.locator("#warnings")).to_contain_text("No scheduler is running")


@contextlib.asynccontextmanager
async def pausable(postgres, port):
    """Yields settings that reach Postgres through a relay, and an event without which nothing passes."""
    flowing, copying = asyncio.Event(), set()
    flowing.set()

    async def copy(reader, writer):
        with contextlib.closing(writer), contextlib.suppress(OSError):
            while data := await reader.read(65536):
                await flowing.wait()
                writer.write(data)

    async def relay(reader, writer):
        answers, questions = await asyncio.open_connection("127.0.0.1", port)
        copying.add(asyncio.gather(copy(reader, questions), copy(answers, writer)))

    async with await asyncio.start_server(relay, "127.0.0.1", 0) as server:
        own = server.sockets[0].getsockname()[1]
        try:
            yield replace(postgres, url=postgres.url.replace(f":{port}/", f":{own}/")), flowing
        finally:
            for each in copying:
                each.cancel()
            await asyncio.gather(*copying, return_exceptions=True)


def test_a_pause_of_postgres_is_told_and_pages_are_whole_and_fresh_right_after_it(browser, desk, sandbox):
    async def call(function):
        function()

    with (
        beside(desk, pausable(desk.installation.settings.postgres, sandbox.port("postgres"))) as (
            near,
            flowing,
        ),
        beside(desk, serving(near, timeout_seconds=1)) as url,
        visiting(browser, url) as before,
        visiting(browser, url) as meanwhile,
    ):
        before.goto("/jobs?q=after-the-pause")
        desk.run(call(flowing.clear))
        before.clock.fast_forward(3000)
        before.clock.fast_forward(15_000)
        expect(before.locator("#freshness")).to_contain_text("Not updated since")
        assert meanwhile.goto("/jobs?q=after-the-pause").status == 503
        expect(before.locator("#freshness")).to_contain_text("The database cannot be read")
        expect(before.locator("#freshness")).to_be_in_viewport(ratio=1)
        desk.submit("after-the-pause", hold=True)
        desk.run(call(flowing.set))

        for page in (before, meanwhile):
            refresh(page)
            expect(page.locator(".lead")).to_contain_text("after-the-pause")
            expect(page.get_by_role("searchbox")).to_have_value("after-the-pause")
            expect(page.locator("#freshness")).to_be_empty()
            expect(page).to_have_title("Jobs · Phalanx")
    desk.run(desk.installation.ask("cancel", "after-the-pause"))
