"""The dashboard in a real browser."""

import re
from urllib.parse import quote

import pytest
from playwright.sync_api import expect, sync_playwright

from tests.rig.installation import role
from tests.rig.waiting import TIMEOUT_SECONDS
from tests.web.text import HOSTILE
from tests.web.tools import find_tool

QUIET = ["--disable-background-networking", "--disable-component-update", "--disable-sync", "--disable-quic"]


@pytest.fixture(scope="module")
def browser():
    path = find_tool("chromium", "chromium-browser", "google-chrome")
    expect.set_options(timeout=TIMEOUT_SECONDS * 1000)
    with sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=path, args=QUIET)


@pytest.fixture
def page(browser, desk):
    """No page may ask another host, break its own content policy, or raise. Its clock stands still."""
    with browser.new_context(base_url=desk.url) as context:
        context.clock.install(time=0)
        context.clock.pause_at(3600)
        page, faults = context.new_page(), []
        page.on("request", lambda request: request.url.startswith(desk.url) or faults.append(request.url))
        page.on("console", lambda message: "Content Security" in message.text and faults.append(message.text))
        page.on("pageerror", lambda error: faults.append(error))
        yield page
        assert not faults


def test_the_overview_shows_use_queues_and_why_a_job_waits(page, desk):
    page.goto("/")
    vision = page.locator(".queues tr", has_text="vision")
    used, guarantee = (vision.locator(f"rect.{part}").bounding_box() for part in ("used", "min"))

    expect(page.locator(".meter[aria-current]")).to_contain_text("16 of 16")
    expect(page.locator(".chart").first.locator("path")).to_have_text(["default", "vision"])
    assert used["x"] + used["width"] == pytest.approx(guarantee["x"], abs=1)
    assert vision.locator(".number").all_inner_texts() == ["8", "0", "8", "\N{EN DASH}"]
    page.get_by_role("link", name="large").click()
    expect(page.locator("#message")).to_have_text(desk.job("large")["message"])
    expect(page.locator("#why")).to_contain_text(re.compile(r"TooLarge.* 40 nvidia.com/gpu.* 16\b"))


def test_evictions_say_who_and_why_and_lead_to_the_jobs(page, desk):
    page.goto("/evictions")

    expect(page.locator("tr").last).to_contain_text(re.compile("borrower.*owner.*guarantee", re.DOTALL))
    page.get_by_role("link", name="borrower").click()
    expect(page.locator(".timeline")).to_contain_text("evicted")
    assert sorted(page.locator("#pods .state").all_inner_texts()) == ["cancelled", "running"]
    page.get_by_role("link", name="Nodes").click()
    expect(page.locator(".node")).to_contain_text([re.compile(r"n1.*8/8", re.DOTALL), "n2"])


def test_a_jobs_page_shows_its_topology_and_what_it_waits_for(page, desk):
    job = desk.submit("staged", topology={"required": "zone"}, dependsOn=["first", "second"])

    page.goto(f"/jobs/{job['job_id']}")

    expect(page.locator("dl")).to_contain_text("Within onezone")
    expect(page.locator("dl")).to_contain_text("Waits forfirst, second")


def test_hostile_text_stays_text(browser, desk):
    """The content policy is switched off, so that escaping alone has to hold."""
    in_a_path = HOSTILE.partition("{")[0]
    pages = {
        f"/jobs/{desk.namespace}/owner": HOSTILE,
        "/jobs?state=running": HOSTILE,
        f"/jobs?q={quote(HOSTILE)}&queue={quote(HOSTILE)}": HOSTILE,
        f"/jobs/x/{quote(in_a_path, safe='')}": in_a_path,
    }
    with browser.new_context(base_url=desk.url, bypass_csp=True) as context:
        page = context.new_page()
        for path, text in pages.items():
            page.goto(path)
            assert text in page.locator("main").text_content(), path
            assert (page.locator("main img, main script").count(), page.evaluate("window.ran")) == (0, None)


def test_search_pages_through_every_match_once(page, desk):
    for number in range(53):
        desk.run(desk.installation.submit(f"paged-{number}", hold=True))
    desk.rows("jobs", 53, reason="Held")
    page.goto("/jobs")

    page.get_by_role("searchbox").fill("Paged")
    page.get_by_role("button", name="Search").click()
    page.wait_for_url(re.compile("q=Paged"))
    first = page.locator("td a").all_inner_texts()
    page.get_by_role("link", name="Older").click()
    page.wait_for_url(re.compile("before="))
    second = page.locator("td a").all_inner_texts()

    assert (len(first), page.get_by_role("link", name="Older").count()) == (50, 0)
    assert sorted(first + second) == sorted(f"{desk.namespace}/paged-{number}" for number in range(53))


def test_a_page_refreshes_keeps_what_is_typed_and_owns_up_when_it_cannot(page, desk):
    page.goto("/jobs?q=latecomer")
    page.get_by_role("searchbox").fill("half typ")
    desk.submit("latecomer", role(gpus=9), user=HOSTILE)

    page.clock.fast_forward(4000)
    expect(page.locator("#live")).to_contain_text(HOSTILE)
    expect(page.get_by_role("searchbox")).to_have_value("half typ")
    page.context.set_offline(True)
    page.clock.fast_forward(60_000)
    expect(page.locator("#freshness")).to_contain_text("Not updated since")


def test_bad_addresses_get_a_page_and_nothing_can_be_changed(page):
    statuses = {
        "/queues": 200,
        "/?resource=none": 200,
        "/nodes?after=n1": 200,
        "/evictions?at=2100-01-01T00:00:00Z": 200,
        "/evictions?at=soon": 400,
        "/jobs?before=x": 400,
        "/jobs?q=%00": 400,
        "/jobs/999999": 404,
        f"/jobs/{10**30}": 404,
    }

    assert {path: page.request.get(path).status for path in statuses} == statuses
    assert page.request.post("/jobs").status == 405
    assert page.request.get("/", headers={"Host": "rebound.example"}).status == 421
    assert page.request.get("/", headers={"Host": "localhost:1"}).status == 200


def test_an_array_is_one_line_that_leads_to_its_tasks_and_a_window_is_listed(page, desk):
    desk.run(desk.installation.submit("sweep", array={"indexes": "0-9999"}, hold=True))
    desk.run(desk.installation.answer_to({"addWindow": {"name": "repair", "start": 4e9, "end": 4.1e9}}))
    desk.rows("arrays", 1)
    try:
        page.goto("/jobs")
        expect(page.locator("tr", has_text="sweep")).to_contain_text("10,000 pending")
        page.get_by_role("link", name="sweep").click()
        expect(page.locator("#tasks tr").nth(3)).to_contain_text(re.compile(r"sweep\[2\].*Held", re.DOTALL))
        page.goto("/nodes")
        expect(page.locator("#windows")).to_contain_text("repair")
    finally:
        desk.run(desk.installation.answer_to({"removeWindow": {"name": "repair"}}))
        desk.run(desk.installation.ask("cancel", "sweep"))
