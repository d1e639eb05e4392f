"""Holds the pages to each other and to the simulator."""

import json
import re
import shlex
from pathlib import Path

import pytest
from typer.testing import CliRunner

from phalanx.cli.app import app
from phalanx.client import Client
from phalanx.model.life.records import Reason
from phalanx.model.scheduling.plans import WaitReason
from tests.docs.test_pages import blocks

ROOT = Path(__file__).parents[2]
PAGES = [ROOT / "README.md", ROOT / "SECURITY.md", *sorted((ROOT / "docs").rglob("*.md"))]
BACKFILL = (ROOT / "docs/concepts/scenarios/backfill.yaml").read_text()
SCENARIOS = {
    "backfill drain": BACKFILL,
    "backfill preempt": BACKFILL.replace("mode: drain", "mode: preempt"),
    "backfill nolimits": re.sub(r" timeLimitSeconds: \d+,", "", BACKFILL),
    "reclaim": (ROOT / "docs/concepts/scenarios/reclaim.yaml").read_text(),
}
COLUMNS_AN_HOUR = 8


def timeline(scenario, folder):
    """A row for each node, and a bar for each pod."""
    (folder / "scenario.yaml").write_text(scenario)
    arguments = ["simulate", str(folder / "scenario.yaml"), "--events", str(folder / "events")]
    assert CliRunner().invoke(app, arguments).exit_code == 0
    rows, hour = {}, 0
    for event in map(json.loads, (folder / "events").read_text().splitlines()):
        row, hour = rows.get(event["node"], ""), round(event["t"] / 3600)
        if event["type"] == "start":
            row = f"{row.ljust(hour * COLUMNS_AN_HOUR)}[{event['job']}"
        else:
            row = row.ljust(hour * COLUMNS_AN_HOUR - 1, "-") + ("x" if event["type"] == "evict" else "]")
        rows[event["node"]] = row
    hours = "".join(str(each).ljust(COLUMNS_AN_HOUR) for each in range(hour + 1)).rstrip()
    return "\n".join(f"{name:7}{row}" for name, row in [("hour", hours), *sorted(rows.items())])


def anchors(page):
    headings = re.findall(r"^#+ (.*)", page.read_text(), re.MULTILINE)
    return {re.sub(r"[^\w -]", "", heading).lower().replace(" ", "-") for heading in headings}


@pytest.mark.parametrize("name", SCENARIOS)
def test_a_timeline_of_the_policy_is_what_the_simulator_does(name, tmp_path):
    drawn = timeline(SCENARIOS[name], tmp_path)

    assert f"```text\n{drawn}\n```" in (ROOT / "docs/concepts/policy.md").read_text(), drawn


def test_every_link_leads_to_a_file_and_a_heading():
    broken = []
    for page in PAGES:
        for path, anchor in re.findall(r"\]\((?!https?:)([^)#]*)#?([^)]*)\)", page.read_text()):
            target = page.parent / path if path else page
            if not target.exists() or (anchor and anchor not in anchors(target)):
                broken.append(f"{page.name}: {path}#{anchor}")

    assert broken == []


def test_the_readme_links_to_every_page():
    readme = PAGES[0].read_text()

    assert [page.name for page in PAGES[1:] if f"({page.relative_to(ROOT)})" not in readme] == []


def test_each_reason_code_has_one_row():
    codes = re.findall(r"^\| `(\w+)` \|", (ROOT / "docs/reference/reasons.md").read_text(), re.MULTILINE)

    assert [code for code in (*Reason, *WaitReason) if codes.count(code) != 1] == []


def test_the_clients_page_has_every_method():
    page = (ROOT / "docs/guides/client.md").read_text()

    assert [name for name in vars(Client) if name[0] != "_" and f"`{name}(" not in page] == []


@pytest.mark.parametrize("name", ["sweeps", "long-runs", "frameworks", "slurm"])
def test_the_jobs_of_a_guide_are_valid(name, tmp_path, monkeypatch):
    page = f"docs/guides/{name}.md"
    monkeypatch.chdir(tmp_path)
    Path("train.sbatch").write_text("".join(blocks(page, "bash")))
    lines = re.findall(r"^phalanx submit (.*)", "".join(blocks(page, "text")), re.MULTILINE)
    submits = [(shlex.split(line), None) for line in lines]
    submits += [(["-f", "-"], job) for job in blocks(page, "yaml")]

    assert submits
    for arguments, job in submits:
        result = CliRunner().invoke(app, ["submit", "--dry-run", *arguments], input=job)
        assert "is valid" in result.output, (arguments, result.exception)


def test_the_simulators_sweep_runs_around_its_window(tmp_path):
    (tmp_path / "scenario.yaml").write_text(blocks("docs/guides/simulator.md", "yaml")[1])

    result = CliRunner().invoke(app, ["simulate", str(tmp_path / "scenario.yaml"), "-o", "json"])

    assert {job["startAt"] for job in json.loads(result.stdout)["jobs"]} == {0, 1500, 7200, 8700}
