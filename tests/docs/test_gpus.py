"""The page on GPUs, in the sandbox that it describes."""

import json
import re
from urllib.request import urlopen

import yaml

from phalanx.client import Client
from phalanx.sandbox.sandbox import running
from tests.docs.test_pages import blocks, shell
from tests.rig.desk import command

QUEUES, TEMPLATE, JOB, CLUSTER = blocks("docs/guides/gpus.md", "yaml")
FOREIGN = "foreignPods: [{node: gpu-1, requests: {nvidia.com/gpu: 0.5}}]\n"


def test_types_fractions_and_claims_run_and_are_shown(tmp_path):
    (tmp_path / "cluster.yaml").write_text(QUEUES + CLUSTER + FOREIGN)
    with running(tmp_path / "sandbox", cluster=tmp_path / "cluster.yaml") as sandbox:
        config = "--config", sandbox.config
        shell(f"{sandbox.bin}/kubectl --kubeconfig {sandbox.kubeconfig} apply -f -", False, TEMPLATE)
        for name, gpus in (("train", "a100,h100:8"), ("notebook", "0.25")):
            assert not command("submit", name, "--image=x", "--gpus", gpus, "--queue=vision", *config).code
        with Client(sandbox.config) as client:
            for job in (client.submit(yaml.safe_load(JOB)), *map(client.job, ("train", "notebook"))):
                next(event for event in client.events(job) if event.type == "running")

        gpus = command("nodes", "--gpus", "-o", "json", *config).json
        table = command("nodes", "--gpus", *config)
        with urlopen(f"{sandbox.web}/nodes/gpu-1") as answer:
            page = answer.read().decode()

    assert sorted(json.dumps([gpu["jobs"], gpu["used"], gpu["foreign_used"]]) for gpu in gpus) == [
        *['[["default/claiming"], 1, 0]'] * 4,
        '[["default/notebook"], 0.25, 0.5]',
        *['[["default/train"], 1, 0]'] * 8,
        *["[[], 0, 0]"] * 3,
    ]
    assert re.search(r"^gpu-1 +gpu-\d +h100 +0.75 +0.25 +0 +.*default/notebook", table.out, re.MULTILINE)
    assert "3.25" in table.err and "0.25" in page and "default/notebook" in page
