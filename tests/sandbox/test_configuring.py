"""What the sandbox makes of a scenario and of an edited config file. No server is needed."""

import os
from pathlib import Path

from phalanx.config.loading import load_settings
from phalanx.sandbox import downloads
from phalanx.sandbox.configuring import configure
from phalanx.sandbox.folder import Folder, Memory
from phalanx.sandbox.scenario import read_scenario

SCENARIO = b"""
nodes: [{name: n, allocatable: {cpu: 1}}]
foreignPods: [{node: n, template: {metadata: {labels: {cuda: 12.10}}, spec: {containers: [{}]}}}]
"""


def test_a_scenario_may_come_through_a_pipe_and_its_labels_stay_as_written():
    reading, writing = os.pipe()
    os.write(writing, SCENARIO)
    os.close(writing)
    objects = read_scenario(Path(f"/dev/fd/{reading}")).objects["default"]
    os.close(reading)
    assert objects["/api/v1/namespaces/default/pods/foreign-0"]["metadata"]["labels"] == {"cuda": "12.10"}


def test_a_users_settings_keep_their_meaning_when_the_addresses_are_rewritten(tmp_path, monkeypatch):
    monkeypatch.setattr(downloads, "program", lambda name: tmp_path / name)
    folder = Folder(tmp_path)
    folder.adopt()
    folder.config.write_text("pools: [{name: a, nodeSelector: {cuda: 12.10}}]\njobs: {backoffSeconds: 0.5}")
    addresses = configure(folder, Memory(first_port=20000), None)
    settings = load_settings(folder.config, {})
    assert settings.kafka.bootstrap_servers == addresses.kafka
    assert (settings.pools[0].node_selector, settings.jobs.backoff_seconds) == ({"cuda": "12.10"}, 0.5)
