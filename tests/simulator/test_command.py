import json
import re
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest

from phalanx.cli.app import main
from phalanx.simulator.clock import simulate
from phalanx.simulator.history import History
from phalanx.simulator.plot import slice_means
from phalanx.simulator.scenario import read_scenario

# low runs from 0, is evicted at 10, and runs again from 30 to 130. huge never fits.
SCENARIO = """
nodes: [{name: n, allocatable: {cpu: 4, memory: 64Gi}}]
queues: [{name: lab}]
jobs:
  - {name: low, runtime: 100, roles: [{name: w, requests: {cpu: 2, memory: 1Gi}}]}
  - {name: high, priority: 1, submitAt: 10, runtime: 20, roles: [{name: w, requests: {cpu: 4}}]}
  - {name: huge, queue: lab, submitAt: 10.5, roles: [{name: w, requests: {cpu: 5}}]}
"""


@pytest.fixture
def scenario(tmp_path):
    (tmp_path / "s.yaml").write_text(SCENARIO)
    return tmp_path / "s.yaml"


@pytest.fixture
def run(monkeypatch, capsys):
    def run(*arguments):
        monkeypatch.setattr(sys, "argv", ["phalanx", "simulate", *map(str, arguments)])
        with pytest.raises(SystemExit) as stop:
            main()
        return stop.value.code, *capsys.readouterr()

    return run


def test_json_gives_each_job_and_the_summary(run, scenario):
    code, out, err = run(scenario, "-o", "json")
    result = json.loads(out)
    assert (code, err) == (0, "")
    assert [(j["name"], j["state"], j["submitAt"], j["startAt"], j["finishAt"]) for j in result["jobs"]] == [
        ("low", "succeeded", 0, 0, 130),
        ("high", "succeeded", 10, 10, 30),
        ("huge", "pending", 10.5, None, None),
    ]
    assert '"finishAt": 130}' in out
    assert result["summary"] == {
        "meanWait": 0,
        "meanBoundedSlowdown": pytest.approx((1.3 + 1) / 2),
        "utilization": pytest.approx((2 * 110 + 4 * 20) / (4 * 130)),
        "evictedPods": 1,
        "lostWorkSeconds": 10,
    }
    assert [(queue["name"], queue["meanWait"]) for queue in result["queues"]] == [
        ("default", 0),
        ("lab", None),
    ]


def test_only_an_eviction_has_an_asker_and_a_ground(run, scenario, tmp_path):
    run(scenario, "--events", tmp_path / "events.jsonl")
    lines = (tmp_path / "events.jsonl").read_text().splitlines()
    pod = '"job": "low", "role": "w", "index": 0, "node": "n"'
    assert lines[0] == f'{{"t": 0, "type": "start", {pod}}}'
    assert lines[1] == f'{{"t": 10, "type": "evict", {pod}, "for": "high", "ground": "priority"}}'
    assert [json.loads(line)["t"] for line in lines] == [0, 10, 10, 30, 30, 130]


def test_the_table_has_a_row_per_queue_and_says_why_a_job_still_waits(run, scenario):
    _, out, _ = run(scenario)
    rows = [" ".join(line.split()) for line in out.splitlines()]
    assert "default 2 0 s 0 s 0 s 1.1 57.7% 1 10 s" in rows
    assert "lab 1 - - - - 0.0% 0 0 s" in rows
    assert "cluster's cpu" in out and "huge (TooLarge): " in out


def test_a_job_that_runs_on_a_cordoned_node_is_measured(run, scenario):
    scenario.write_text("""
        nodes: [{name: n, allocatable: {cpu: 4}, unschedulable: true}]
        jobs:
          - {name: a, runtime: 5, roles: [{name: w, requests: {cpu: 1}, tolerations: [{operator: Exists}]}]}
    """)
    result = json.loads(run(scenario, "-o", "json")[1])
    assert (result["jobs"][0]["finishAt"], result["summary"]["utilization"]) == (5, 0)


def test_a_teams_name_stays_text_in_the_table_and_the_picture(run, tmp_path):
    team = r"[/x]$\no$"
    (tmp_path / "t.csv").write_text(f"timestamp,duration,num_gpus,cluster\n2020-01-01,5,1,{team}\n")
    code, out, _ = run(tmp_path / "t.csv", "--plot", tmp_path / "use.svg")
    assert code == 0 and team in out
    assert team in (tmp_path / "use.svg").read_text()


def test_the_picture_is_drawn_from_exact_means_of_use_and_backlog(scenario):
    workload = read_scenario(scenario)
    history = History(workload)
    outcome = simulate(workload, history.record)
    edges = np.array([0, 20, 30, 130], dtype=float)
    assert list(slice_means(history.use("cpu")["default"], edges)) == [3000, 4000, 2000]
    assert list(slice_means(history.backlog(outcome)["default"], edges)) == [0.5, 1, 0]
    assert list(slice_means(history.backlog(outcome)["lab"], edges)) == [9.5 / 20, 1, 1]


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (["--plot", "use.doc"], "--plot: use.doc is no picture's name"),
        (["--events", "no/such/events.jsonl"], "--events: the folder no/such does not exist"),
        (["--events", "s.yaml"], "would be overwritten"),
        (["--events", "."], "cannot be written"),
        (["--config", "s.yaml"], "s.yaml: nodes: is not a known key"),
    ],
)
def test_a_bad_option_exits_2_and_loses_nothing(run, scenario, monkeypatch, arguments, message):
    monkeypatch.chdir(scenario.parent)
    code, out, err = run(scenario, *arguments)
    assert (code, out, scenario.read_text()) == (2, "", SCENARIO)
    assert message in err


def test_a_plot_without_matplotlib_names_the_extra(run, scenario, monkeypatch):
    monkeypatch.setitem(sys.modules, "matplotlib", None)
    code, _, err = run(scenario, "--plot", scenario.with_suffix(".png"))
    assert code == 2 and "phalanx[plot]" in err


def test_a_json_run_loads_no_library_that_it_does_not_need(scenario):
    command = [sys.executable, "-X", "importtime", "-m", "phalanx", "simulate", scenario, "-o", "json"]
    lines = subprocess.run(command, capture_output=True, text=True, check=True).stderr.splitlines()
    loaded = {line.split("|")[-1].strip().split(".")[0] for line in lines}
    assert "numpy" in loaded
    assert not loaded & {"rich", "matplotlib", "sqlalchemy", "aiokafka", "aiohttp", "kubernetes_asyncio"}


def test_the_docs_example_prints_what_the_page_shows(run, scenario):
    page = (Path(__file__).parents[2] / "docs/guides/simulator.md").read_text()
    example, shown = re.findall(r"```\w+\n(.*?)```", page, re.DOTALL)[:2]
    scenario.write_text(example)
    assert run(scenario)[1].split() == shown.split()
