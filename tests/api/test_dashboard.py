"""The dashboard with a login, a real provider and a real browser."""

import re
import subprocess
import sys

import pytest
from playwright.sync_api import expect

from tests.rig.installation import role
from tests.rig.kubelet_logs import kubelet_logs
from tests.rig.people import grant, opened, person, served_port
from tests.web.visiting import beside

ON_N1 = {"kubernetes.io/hostname": "n1"}


@pytest.fixture(scope="module")
def site(lab):
    phalanx = lab.installation
    lab.team = lab.run(phalanx.cluster.add_namespace())
    lab.run(grant(phalanx.cluster, "user", lab.team, "oidc:team", "Group"))
    return f"http://127.0.0.1:{lab.run(served_port(phalanx, phalanx.spawn('web').log, 'the dashboard'))}"


@pytest.fixture
def page(browser, site):
    """The provider's own pages ask for a font from elsewhere."""
    with browser.new_context(base_url=site) as context:
        context.route(re.compile(r"^(?!http://127\.0\.0\.1:)"), lambda route: route.abort())
        yield context.new_page()


def log_in(page, name, path="/"):
    page.goto(path)
    page.get_by_role("link", name="Log in with").click()
    page.get_by_placeholder("Enter any login").fill(name)
    page.get_by_placeholder("and password").fill("any")
    page.get_by_role("button", name="Sign-in").click()
    page.get_by_role("button", name="Continue").click()


def job_of(lab, name, user, *roles, **fields):
    job = lab.submit(name, *roles or [role(gpus=99)], namespace=lab.team, user=user, **fields)
    return f"/jobs/{job['job_id']}"


def test_a_visitor_logs_in_and_sees_only_their_namespaces(page, lab):
    job_of(lab, "ours", "a@lab.test")
    hidden = lab.submit("not-theirs", role(replicas=2, gpus=5), until={"state": "running"})["job_id"]
    lab.rows("gpus", 10, used=1)

    log_in(page, "a+team", "/jobs?state=pending")

    expect(page).to_have_url(re.compile(r"/jobs\?state=pending$"))
    expect(page.locator("#visitor")).to_contain_text("a@lab.test")
    expect(page.locator("main")).to_contain_text("ours")
    for path in ("/", "/jobs", "/evictions", "/nodes", "/nodes/n1", "/nodes/n2", "/queues"):
        assert page.goto(path).status == 200
        assert not re.search(f"{lab.namespace}|not-theirs", page.content()), path
    assert page.goto(f"/jobs/{hidden}").status == 404
    assert page.goto(f"/jobs/{hidden}/logs/any").status == 403
    assert all(cookie["httpOnly"] for cookie in page.context.cookies() if "phalanx" in cookie["name"])
    page.get_by_role("button", name="Log out").click()
    page.goto("/jobs")
    expect(page.locator("#login")).to_be_visible()
    lab.run(lab.installation.ask("cancel", "not-theirs"))
    lab.rows("gpus", 0, used=1)


def test_an_evicted_attempts_log_is_read_in_the_dashboard_and_through_the_api(page, lab, monkeypatch):
    path = job_of(lab, "talker", "a@lab.test", role(nodeSelector=ON_N1), hold=True)
    with beside(lab, kubelet_logs(lab.installation, "n1")):
        lab.run(lab.installation.ask("release", "talker", namespace=lab.team))
        (pod,) = lab.rows("pods", job="talker", state="running")
        lab.submit("urgent", role(cpu=64, command="sleep 0", nodeSelector=ON_N1), priority=1)
        lab.rows("preemptions", job="talker")
    lab.rows("pods", name=pod["name"], log_archive="archived")
    monkeypatch.setenv("PHALANX_URL", lab.api)
    monkeypatch.setenv("PHALANX_TOKEN", lab.administrator.token)
    logs = sys.executable, "-m", "phalanx", "logs", f"{lab.team}/talker"
    log_in(page, "a+team", path)
    row = page.locator("tr", has_text=pod["name"])

    expect(row.get_by_role("link", name="search")).to_have_attribute(
        "href", re.compile(f"pod={pod['name']}$")
    )
    row.get_by_role("link", name="log", exact=True).click()
    expect(page.locator("#output")).to_contain_text("first words")
    assert subprocess.check_output([*logs, "--attempt", "1"]).startswith(b"first words\n")


def test_the_owner_holds_releases_cancels_and_retries_and_a_colleague_only_looks(page, lab):
    own, others = job_of(lab, "mine", "a@lab.test"), job_of(lab, "theirs", "b@lab.test")
    log_in(page, "a+team", own)

    for button, wanted in (("Hold", {"held": True}), ("Release", {"held": False})):
        page.get_by_role("button", name=button).click()
        lab.job("mine", **wanted)
    page.get_by_role("link", name="Cancel").click()
    page.get_by_role("button", name="Yes, cancel it").click()
    page.get_by_role("button", name="Retry").click()

    expect(page.locator("h1 .state")).to_have_text("pending")
    assert len(lab.rows("audit", 4, caller="a@lab.test", name="mine")) == 4
    form = {
        "form": {"key": page.locator("[name=key]").input_value()},
        "headers": {"Origin": page.url.partition("/jobs")[0]},
    }
    page.goto(others)
    expect(page.locator("#actions")).to_have_count(0)
    assert page.request.post(f"{others}/cancel", **form).status == 403


def test_no_other_site_can_send_a_form_or_lead_a_login_elsewhere(page, lab, site, provider):
    own = job_of(lab, "guarded", "a@lab.test")
    log_in(page, "a+team", own)
    key = page.locator("[name=key]").input_value()

    statuses = [
        page.request.post(f"{own}/cancel", form={"key": given}, headers=headers).status
        for given, headers in (
            (key, {"Origin": provider.issuer}),
            (key, {}),
            ("guessed", {"Origin": site}),
        )
    ]
    page.goto(provider.issuer)
    page.set_content(
        f'<form method="post" action="{site}{own}/cancel"><input name="key" value="{key}"><button>'
    )
    page.get_by_role("button").click()

    expect(page.locator("#problem")).to_contain_text("did not come from the dashboard")
    assert (statuses, lab.job("guarded")["state"]) == ([403] * 3, "pending")
    assert page.goto("/login/callback?code=x&state=y").status == 401
    page.goto("/login?to=//elsewhere.example.org")
    assert page.locator("#login form").get_attribute("action") == "/login?to=%2F"


@pytest.mark.parametrize(
    ("body", "headers", "status"),
    [
        (b"token=\xff", {}, 401),
        (b"token=a", {"Content-Type": "application/x-www-form-urlencoded; charset=none"}, 401),
        (b"a", {"Content-Type": "multipart/form-data"}, 401),
        (b"token=a", {"Origin": "http://["}, 403),
    ],
)
def test_a_broken_form_is_refused(site, body, headers, status):
    with opened(f"{site}/login", None, body, **{"Origin": site} | headers) as response:
        assert response.status == status


def test_a_pasted_token_works_for_as_long_as_kubernetes_takes_it(page, lab):
    cluster = lab.installation.cluster
    who = lab.run(person(cluster, lab.team, "viewer"))
    page.goto("/queues")

    for token in ("wrong", who.token):
        expect(page.locator("#login")).to_be_visible()
        page.locator("#token").fill(token)
        page.get_by_role("button", name="Use this token").click()

    expect(page.locator("#visitor")).to_contain_text(who.user)
    assert who.token[-40:] not in str(page.context.cookies())
