"""The dashboard in a real browser."""

import re
from urllib.parse import quote

import pytest
from playwright.sync_api import expect

from tests.rig.installation import role
from tests.web.text import HOSTILE
from tests.web.visiting import eventually


def test_the_overview_shows_use_queues_and_why_a_job_waits(page, desk):
    page.goto("/")
    vision = page.locator(".queues tr", has_text="vision")
    used, guarantee = (vision.locator(f"rect.{part}").bounding_box() for part in ("used", "min"))

    expect(page.locator(".meter[aria-current]")).to_contain_text("0 free of 16")
    expect(page.locator(".chart").first.locator("path")).to_have_text(["default", "vision"])
    assert used["x"] + used["width"] == pytest.approx(guarantee["x"], abs=1)
    assert vision.locator(".number").all_inner_texts() == ["8", "0", "8", "\N{EN DASH}"]
    page.get_by_role("link", name="large").click()
    expect(page.locator("#message")).to_have_text(desk.job("large")["message"])
    expect(page.locator("#why")).to_contain_text(re.compile(r"TooLarge.* 40 nvidia.com/gpu.* 16\b"))


def test_an_eviction_says_whose_guarantee_it_was_and_both_jobs_list_it(page):
    why = "guarantee the queue vision took back its guarantee, which default had borrowed"
    page.goto("/evictions")

    expect(page.locator(".why")).to_have_text(why)
    page.get_by_role("link", name="borrower").click()
    expect(page.locator(".timeline")).to_contain_text("evicted")
    expect(page.locator("#evictions .why")).to_have_text(why)
    assert sorted(page.locator("#pods .state").all_inner_texts()) == ["cancelled", "running"]
    page.get_by_role("link", name="owner").click()
    expect(page.locator("#victims .lead")).to_contain_text("borrower")
    expect(page.locator("#evictions")).to_have_count(0)
    page.locator("#victims [data-label=Node] a").click()
    expect(page.locator("#pods .lead")).to_contain_text("owner")
    expect(page.locator(".meter").first).to_contain_text("0 free of 8")


def test_a_retrying_job_says_when_and_a_hint_shows_its_command_as_code(page, desk):
    desk.submit("flaky", role(command="exit 1"), retries=1, until={"reason": "Retrying"})
    (waiting,) = desk.rows("pending_jobs", 1, name="flaky", blocked=True)

    page.goto("/jobs?q=flaky")
    expect(page.locator(".why")).to_contain_text(re.compile(r"Retrying May run again in (1h|59m)"))
    page.get_by_role("link", name="flaky").click()
    expect(page.locator("#next-try")).to_contain_text(f"{waiting['not_before']:%F %T} UTC")
    desk.run(desk.installation.ask("hold", "flaky"))
    page.reload()
    expect(page.locator("#why code")).to_have_text("phalanx release")
    expect(page.locator("#why")).not_to_contain_text(re.compile("`|run again"))
    desk.run(desk.installation.ask("cancel", "flaky"))


def test_held_and_dependent_jobs_are_not_next_in_line(page, desk):
    desk.submit("parked", hold=True, priority=9)
    desk.submit("downstream", dependsOn=["parked"], priority=9)
    desk.submit("crowded", role(gpus=8), queue="speech", until={"reason": "InsufficientResources"})
    desk.rows("pending_jobs", name="large", position=3)

    page.goto("/")

    def names():
        page.reload()
        return [name.partition("/")[2] for name in page.locator("#next .lead").all_inner_texts()]

    assert eventually(lambda: "crowded" in (found := names()) and found) == ["crowded", "large"]
    for name in ("downstream", "parked", "crowded"):
        desk.run(desk.installation.ask("cancel", name))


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
        f"/nodes?status={quote(HOSTILE)}&q={quote(HOSTILE)}": HOSTILE,
        f"/nodes/{quote(in_a_path, safe='')}": in_a_path,
        f"/jobs/x/{quote(in_a_path, safe='')}": in_a_path,
    }
    with browser.new_context(base_url=desk.url, bypass_csp=True) as context:
        page = context.new_page()
        for path, text in pages.items():
            page.goto(path)
            assert text in page.locator("main").text_content(), path
            assert (page.locator("main img, main script").count(), page.evaluate("window.ran")) == (0, None)


def test_bad_addresses_get_a_page_and_nothing_can_be_changed(page):
    statuses = {
        "/queues": 200,
        "/?resource=none": 200,
        "/nodes?after=n1": 200,
        "/evictions?at=2100-01-01T00:00:00Z": 200,
        "/evictions?at=soon": 400,
        "/evictions?since=soon": 400,
        "/nodes?free=nan": 400,
        "/nodes?after=n1&rank=x": 400,
        "/nodes?sort=odd&resource=none": 200,
        "/nodes/absent": 404,
        "/jobs?before=x": 400,
        "/jobs?after=x": 400,
        "/jobs?ended=soon": 400,
        "/jobs?state=odd": 200,
        "/jobs?q=@+/+=+a=,+[+%25+'": 200,
        f"/jobs?q={'+'.join(map(str, range(13)))}": 400,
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
        page.goto(f"/jobs/{desk.namespace}/sweep[9000]")
        expect(page.locator("#tasks .lead").first).to_contain_text("sweep[9000]")
        page.get_by_role("link", name="The next 200").click()
        expect(page.locator("#tasks .lead").first).to_contain_text("sweep[9200]")
        page.goto("/nodes")
        expect(page.locator("#windows")).to_contain_text("repair")
    finally:
        desk.run(desk.installation.answer_to({"removeWindow": {"name": "repair"}}))
        desk.run(desk.installation.ask("cancel", "sweep"))
