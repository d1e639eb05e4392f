"""Runs the commands, programs and queries of the users' pages as they are written, in a default sandbox."""

import os
import re
import subprocess
import sys
from pathlib import Path
from pkgutil import resolve_name
from urllib.request import urlopen

import pytest

from phalanx.client import Client, Rejected
from phalanx.config.loading import parse_settings
from phalanx.formats.files.documents import parse_document
from phalanx.sandbox.sandbox import running
from tests.rig.installation import role

ROOT = Path(__file__).parents[2]
PAGES = [f"docs/{name}.md" for name in ("reference/cli", "guides/client", "guides/teams", "guides/dashboard")]
PAGES += ["docs/reference/api.md"]
DONE_BY_THE_FIXTURE = re.compile(r"^(make |phalanx sandbox (up|down)).*$", re.MULTILINE)


def blocks(page, language):
    return re.findall(rf"^```{language}\n(.*?)^```", (ROOT / page).read_text(), re.MULTILINE | re.DOTALL)


@pytest.fixture(scope="module")
def demo(tmp_path_factory):
    """In the default folder, and so found by commands that are given no config."""
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("XDG_STATE_HOME", str(tmp_path_factory.mktemp("docs")))
        patch.setenv("PATH", f"{Path(sys.executable).parent}{os.pathsep}{os.environ['PATH']}")
        with running(None, cluster=ROOT / "examples/demo-cluster.yaml") as sandbox:
            yield sandbox


def shell(script, with_env=True, stdin=None, folder=ROOT):
    start = 'eval "$(phalanx sandbox env)"\n' if with_env else ""
    arguments = ["bash", "-euo", "pipefail", "-c", start + script]
    ran = subprocess.run(arguments, cwd=folder, input=stdin, capture_output=True, text=True)
    assert ran.returncode == 0, f"{script}\n{ran.stdout}\n{ran.stderr}"
    return ran.stdout


def script_of(page):
    return DONE_BY_THE_FIXTURE.sub("", "\n".join(blocks(page, "sh")))


def test_the_quick_start_goes_as_it_says(demo):
    out = shell(script_of("docs/guides/quick-start.md"), with_env=False)

    for line in blocks("docs/guides/quick-start.md", "text")[0].splitlines():
        assert line.removesuffix("...") in out
    assert re.search(r"^State: +succeeded", out, re.MULTILINE)
    assert float(re.search(r"gpu_hours *\n-+\n *([\d.]+)", out)[1]) > 0


def test_the_readme_submits_jobs_that_are_accepted(demo):
    shell(script_of("README.md") + "\nphalanx why hello\nuntil phalanx why raw; do :; done")


@pytest.mark.parametrize("page", PAGES)
def test_the_commands_and_programs_of_a_page_succeed(demo, page):
    assert shell(script_of(page))
    for program in blocks(page, "python"):
        assert shell("python -", stdin=program)


@pytest.mark.parametrize("name", ["sweeps", "long-runs", "windows"])
def test_the_commands_of_a_guide_succeed_in_an_empty_folder(demo, name, tmp_path):
    assert shell(script_of(f"docs/guides/{name}.md"), folder=tmp_path)


def test_the_command_line_and_the_dashboard_say_the_same_of_a_job_that_is_too_large(demo):
    job = "{name: vast, roles: [{name: w, replicas: 5, image: busybox, requests: {nvidia.com/gpu: 8}}]}"

    out = shell("phalanx submit -f - && phalanx why vast", with_env=False, stdin=job)
    message = re.search(r"^Message: +(.*40 nvidia.com/gpu.*32.*)$", out, re.MULTILINE)[1]

    with urlopen(f"{demo.web}/jobs/default/vast") as page:
        assert message in page.read().decode()


def test_every_query_of_the_cookbook_finds_something_for_a_teams_login(demo):
    with Client(demo.config) as client:
        client.submit({"name": "never", "roles": [role(gpus=9)]})
        low = client.submit({"name": "train", "runId": "low", "roles": [role(replicas=4, gpus=8)]})
        next(event for event in client.events(low) if event.type == "running")
        failing = {"name": "high", "priority": 1, "labels": {"sweep": "lr"}}
        client.wait(client.submit(failing | {"roles": [role(gpus=8, command="exit 1")]}))
        client.cancel(low)
        with pytest.raises(Rejected):
            client.submit({"name": "lost", "queue": "none", "roles": [role()]})
    (login,) = blocks("docs/guides/teams.md", "sql")
    queries = blocks("docs/guides/sql.md", "sql") + blocks("README.md", "sql")
    script = login + "set role vision;\n" + "".join(f"{query}\\echo rows :ROW_COUNT\n" for query in queries)

    out = shell('psql "$DATABASE_URL" -X -v ON_ERROR_STOP=1', stdin=script)

    counts = re.findall(r"^rows (\d+)$", out, re.MULTILINE)
    assert [query for query, count in zip(queries, counts, strict=True) if count == "0"] == []


@pytest.mark.parametrize(
    "text",
    blocks("docs/reference/cli.md", "yaml")
    + blocks("docs/guides/teams.md", "yaml")
    + blocks("docs/guides/logins.md", "yaml"),
)
def test_a_config_on_a_page_is_valid_and_changes_something(text):
    assert parse_settings(parse_document(text, "the page")) != parse_settings({})


def test_each_rule_of_the_architecture_leads_to_a_function():
    (page,) = Path(__file__).parents[2].glob("docs/**/architecture.md")
    places = re.findall(r"\| `([\w/]+)\.py`: `([\w.]+)` \|", page.read_text())

    assert len(places) > 40
    assert all(
        callable(resolve_name(f"phalanx.engine.{file.replace('/', '.')}:{name}")) for file, name in places
    )
