"""The alerts and the Grafana dashboard, against promtool and against what running services serve."""

import json
import re
import subprocess
from collections import defaultdict
from pathlib import Path
from urllib.request import urlopen

import yaml
from prometheus_client.parser import text_string_to_metric_families

from tests.web.tools import find_tool

ROOT = Path(__file__).parents[2]
FOLDER = ROOT / "deploy/monitoring"
ALERTS = yaml.safe_load((FOLDER / "alerts.yaml").read_text())["groups"][0]["rules"]
GRAFANA = json.loads((FOLDER / "grafana.json").read_text())
PANELS = [target["expr"] for panel in GRAFANA["panels"] for target in panel["targets"]]


def promtool(*arguments):
    ran = subprocess.run([find_tool("promtool"), *arguments], capture_output=True, text=True)
    assert ran.returncode == 0, ran.stdout + ran.stderr


def scrape(desk):
    with urlopen(desk.metrics) as response:
        return list(text_string_to_metric_families(response.read().decode()))


def test_every_alert_is_tested_and_passes():
    tests = yaml.safe_load((FOLDER / "alerts.test.yaml").read_text())["tests"]
    fired = {case["alertname"] for test in tests for case in test["alert_rule_test"] if "exp_alerts" in case}

    promtool("test", "rules", FOLDER / "alerts.test.yaml")

    assert fired == {rule["alert"] for rule in ALERTS}


def test_the_panels_queries_parse(tmp_path):
    rules = [
        {"record": f"panel:{number}", "expr": query.replace("$__rate_interval", "5m")}
        for number, query in enumerate(PANELS)
    ]
    (tmp_path / "rules.yaml").write_text(yaml.safe_dump({"groups": [{"name": "panels", "rules": rules}]}))

    promtool("check", "rules", tmp_path / "rules.yaml")


def test_running_services_serve_every_metric_and_label_that_is_used(desk):
    served = defaultdict(set)
    for family in scrape(desk):
        for sample in family.samples:
            served[sample.name] |= sample.labels.keys()
    variables = [each["query"] for each in GRAFANA["templating"]["list"] if each["type"] == "query"]

    for query in [*(rule["expr"] for rule in ALERTS), *PANELS, *variables]:
        groupings = " ".join(re.findall(r"by \(([^)]*)\)", query))
        labels = {*re.findall(r"\w+", groupings), *re.findall(r'(\w+)=~?"', query)}
        metrics = re.findall(r"phalanx_\w+", query)
        assert metrics, query
        for metric in metrics:
            assert metric in served, query
            assert labels <= served[metric], query


def test_the_page_lists_every_metric_and_alert(desk):
    page = (ROOT / "docs/guides/monitoring.md").read_text()
    names = {
        family.name + "_total" * (family.type == "counter")
        for family in scrape(desk)
        if family.name.startswith("phalanx_") and not family.name.endswith("_created")
    }

    assert set(re.findall(r"^\| `(\w+)`", page, re.MULTILINE)) == names | {rule["alert"] for rule in ALERTS}
