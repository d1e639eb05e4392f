"""Finding one's way among 500 nodes and many jobs, in a real browser."""

import asyncio
import re
from urllib.parse import urlencode

import pytest
from playwright.sync_api import expect

from tests.rig.desk import command
from tests.rig.installation import installed
from tests.web.crowd import GANG, LONG, SWEEP, fill
from tests.web.visiting import beside, serving, visiting

BERTS = ["other/bert", "lab/bert@run-2", "lab/bert@Run-1"]
_KEYS = "rows => rows.map(row => row.dataset.key)"
SEARCHES = {
    "bert": BERTS,
    "lab/bert": BERTS[1:],
    "other/": BERTS[:1],
    "bert@run-1": BERTS[2:],
    "lab/bert@run-2": BERTS[1:2],
    "bert@": BERTS[:1],
    "Alice": ["lab/resnet", BERTS[2]],
    "alice bert": BERTS[2:],
    "bob@lab.test": BERTS[1:2],
    "sweep=lr": BERTS[2:],
    "research bert": BERTS[1:],
    "sweep[7]": ["lab/sweep"],
    "alice sweep=size": [],
}


@pytest.fixture(scope="module")
def crowd(sandbox, desk, tmp_path_factory):
    with beside(desk, installed(sandbox, tmp_path_factory.mktemp("crowd"))) as crowd:
        desk.run(fill(crowd, desk.installation))
        with beside(desk, serving(crowd.settings.postgres)) as crowd.url:
            yield crowd


@pytest.fixture
def page(browser, crowd):
    with visiting(browser, crowd.url) as page:
        yield page


def names(page, within="main"):
    return [text.strip() for text in page.locator(f"{within} .lead").all_text_contents()]


def listed(desk, crowd, *arguments):
    """By `phalanx jobs`, on a thread of its own, since the browser has this one's loop."""
    return desk.run(
        asyncio.to_thread(command, "jobs", *arguments, "-o", "json", "--config", crowd.config)
    ).json


def follow(page, name, role="link"):
    with page.expect_navigation():
        page.get_by_role(role, name=name, exact=True).click()


def test_free_gpus_are_found_by_filter_and_sort_and_a_node_shows_what_runs_on_it(page):
    page.goto("/nodes")
    expect(page.locator("#summary .meter strong")).to_have_text("3,947 free of 4,000")
    expect(page.locator("#kinds tr").nth(1).locator("td")).to_have_text(
        ["large", "default", "399", "393", "3,147", "3", "3,192"]
    )
    page.get_by_label("Least free").fill("1")
    page.get_by_label("sort").select_option("Least free first")
    follow(page, "Search", "button")

    expect(page.locator("#matches")).to_have_text("494 nodes")
    assert names(page, "#nodes")[:5] == ["gpu-7", "gpu-5", "gpu-6", "gpu-9", "gpu-10"]
    expect(page.locator(".room").first).to_have_text("3 free of 8")
    follow(page, "gpu-7")
    assert names(page) == ["lab/bert@Run-1"]
    page.goto("/nodes/gpu-8")
    expect(page.locator(".gpus > div", has_text="card-2")).to_contain_text("lab/bert@run-2")
    page.goto("/nodes?q=SMALL")
    expect(page.locator("#matches")).to_have_text("100 nodes")


def test_a_node_that_is_out_of_service_says_why_and_has_nothing_free(page):
    causes = {
        "Cordoned": "cordoned",
        "NotReady": "not ready",
        "Quarantined": "it lost pods",
        "InWindow": "window repair",
        "NoPool": "No pool",
    }
    for number, (status, cause) in enumerate(causes.items()):
        page.goto(f"/nodes/gpu-{number}")
        expect(page.locator("h1 .state")).to_have_text(status)
        expect(page.locator("#why")).to_contain_text(cause)
        expect(page.locator(".meter strong").first).to_have_text("0 free of 8")
    page.goto("/nodes?status=Cordoned")
    assert names(page, "#nodes") == ["gpu-0"]


def test_a_search_finds_and_counts_jobs_and_serves_the_command_line_too(page, desk, crowd):
    for text, wanted in SEARCHES.items():
        page.goto(f"/jobs?{urlencode({'q': text})}")
        assert names(page) == wanted, text
    assert [job["run_id"] for job in listed(desk, crowd, "Alice lab/bert sweep=lr")] == ["Run-1"]
    page.goto("/jobs?q=bert")
    expect(page.locator("#matches")).to_have_text("3 jobs")


def test_an_address_names_a_run_or_a_task(page):
    for name in ("bert@Run-1", "bert@run-2", "sweep[7]"):
        page.goto(f"/jobs/lab/{name}")
        expect(page.locator("h1 > span").first).to_have_text(f"lab/{name}")
    assert page.goto("/jobs/lab/bert@").status == 404


def test_a_parent_queue_has_its_childrens_jobs(page, desk, crowd):
    page.goto("/queues")
    page.get_by_role("link", name="research").first.click()
    jobs = listed(desk, crowd, "-q", "research", "-s", "running")

    expect(page.locator("#matches")).to_have_text("123 jobs")
    assert names(page) == [f"lab/paged-{number}" for number in range(119, 69, -1)]
    assert [job["queue"] for job in jobs] == ["speech", "vision"]


@pytest.mark.parametrize(
    ("path", "onward", "back"),
    [
        ("/jobs?q=Paged&queue=research", "Older", "Newer"),
        ("/evictions", "Older", "Newer"),
        ("/nodes?q=gpu-1&sort=free", "Next", "Previous"),
    ],
)
def test_a_list_pages_through_every_match_once_and_back(page, path, onward, back):
    page.goto(path)
    pages = []
    for step in (onward, onward, back, back, None):
        pages.append(page.locator("section").last.locator("tr[data-key]").evaluate_all(_KEYS))
        assert page.get_by_role("link", name=onward).count() == (len(pages) != 3)
        if step:
            follow(page, step)

    assert (
        len({*pages[0], *pages[1], *pages[2]})
        == sum(map(len, pages[:3]))
        == (111 if "nodes" in path else 120)
    )
    assert (pages[3], pages[4], page.get_by_role("link", name=back).count()) == (pages[1], pages[0], 0)


def test_each_tile_agrees_with_its_list(page):
    tiles = {
        "Running": ("2", BERTS[1:]),
        "Starting": ("2", [BERTS[0], "lab/sweep"]),
        "Failed, 24 h": ("2", ["lab/sweep", "lab/gang"]),
    }
    for label, (count, wanted) in tiles.items():
        page.goto("/")
        follow(page, f"{label} {count}")
        expect(page.locator("#matches")).to_contain_text(f"{count} jobs")
        assert names(page) == wanted
    page.goto("/")
    expect(page.locator(".meter[aria-current]")).to_contain_text(
        re.compile(r"3,947 free of 4,000\s+13 in jobs\s+40 unavailable")
    )


def test_failed_pods_and_tasks_come_first(page):
    page.goto(f"/jobs/{GANG}")
    assert names(page, "#pods")[:3] == ["pod-248", "pod-249", "pod-0"]
    follow(page, "2 failed")
    assert names(page, "#pods") == ["pod-248", "pod-249"]
    page.goto(f"/jobs/{SWEEP}")
    assert names(page, "#tasks")[:2] == ["lab/sweep[299]", "lab/sweep[0]"]
    follow(page, "1 running")
    assert names(page, "#tasks") == ["lab/sweep[298]"]


def test_a_burst_of_a_second_shows_in_the_days_chart(page):
    page.goto("/")
    chart = page.locator(".chart").first
    burst, whole = chart.locator("path", has_text="default").bounding_box(), chart.bounding_box()

    assert burst["height"] / whole["height"] == pytest.approx(250 / 4000, abs=0.002)
    assert (burst["x"] - whole["x"]) / whole["width"] == pytest.approx(19 / 24, abs=0.01)
    assert burst["width"] / whole["width"] < 0.01


_ASTRAY = """() => [...document.querySelectorAll("main *, header *")]
    .filter(each => each.getBoundingClientRect().right > innerWidth || each.getBoundingClientRect().left < 0)
    .map(each => each.outerHTML.slice(0, 100))"""


def test_on_a_phone_all_is_in_sight_and_chart_labels_can_be_read(page):
    page.set_viewport_size({"width": 390, "height": 800})
    jobs = "/jobs?ended=7d&state=failed", f"/jobs/{GANG}", f"/jobs/{SWEEP}", f"/jobs/lab/{LONG}"

    for path in (*jobs, "/queues", "/nodes", "/nodes/gpu-8", "/evictions", "/"):
        assert (page.goto(path).status, page.evaluate(_ASTRAY)) == (200, []), path
    assert min(label.bounding_box()["height"] for label in page.locator(".chart text:visible").all()) >= 12
    page.goto(jobs[0])
    for cell in (".state", ".why", "[data-label=Pods]"):
        expect(page.locator(cell).first).to_be_in_viewport(ratio=1)
