"""`phalanx sandbox`, as a user runs it."""

import json
import os
import signal
import subprocess
import sys
import time
from contextlib import suppress
from pathlib import Path

import psutil
import pytest

from phalanx.config.loading import load_settings
from phalanx.sandbox import ports
from phalanx.sandbox.finding import running_config
from phalanx.sandbox.folder import Folder

PHALANX = [sys.executable, "-m", "phalanx", "sandbox"]
SCENARIO = """
config: {placement: spread}
nodes:
  - {name: gpu, count: 2, allocatable: {cpu: 1.5, memory: 4Gi, nvidia.com/gpu: 8}, labels: {zone: a},
     taints: [{key: gpu, effect: NoSchedule}]}
queues: [{name: vision, max: {cpu: 2.5}}]
foreignPods:
  - {node: gpu-0, requests: {cpu: 0.5, nvidia.com/gpu: 1}}
  - {node: gpu-1, template: {spec: {containers: [{ports: [{containerPort: 80, hostPort: 80}]}]}}}
"""


@pytest.fixture
def folder(tmp_path, monkeypatch):
    """The default folder, moved below one that only its owner may enter."""
    monkeypatch.setenv("XDG_STATE_HOME", str(tmp_path / "closed é"))
    (tmp_path / "closed é").mkdir(mode=0o700)
    folder = Folder()
    yield folder
    phalanx("down")
    assert processes_of(folder) == []
    assert (tmp_path / "closed é").stat().st_mode & 0o777 == 0o700


def phalanx(*arguments):
    return subprocess.run([*PHALANX, *map(str, arguments)], capture_output=True, text=True, check=False)


def shell(script):
    exports = phalanx("env").stdout
    done = subprocess.run(["sh", "-ec", exports + script], capture_output=True, text=True, check=False)
    assert done.returncode == 0, done.stderr
    return done.stdout.split()


def processes_of(folder):
    """Found by their working folder, so without trusting the sandbox's own records."""
    found = []
    for process in psutil.process_iter():
        with suppress(psutil.Error):
            if Path(process.cwd()).is_relative_to(folder.path):
                found.append(process)
    return found


def wait_until(holds):
    deadline = time.monotonic() + 120
    while not holds():
        assert time.monotonic() < deadline
        time.sleep(0.05)


def test_data_outlives_down_and_ctrl_c_leaves_nothing(folder, tmp_path, sandbox):
    (tmp_path / "cluster.yaml").write_text(SCENARIO)
    started = phalanx("up", "--detach", "--no-services", "--cluster", tmp_path / "cluster.yaml")
    assert started.returncode == 0, started.stderr
    env = json.loads(phalanx("env", "-o", "json").stdout)
    assert env["kafka"] != sandbox.kafka
    assert running_config() == Path(env["config"])
    assert all(os.access(Path(env["bin"], tool), os.X_OK) for tool in ("kubectl", "psql", "kube-scheduler"))
    listening = {
        c.laddr.ip for p in processes_of(folder) for c in p.net_connections() if c.status == "LISTEN"
    }
    assert listening == {"127.0.0.1"}
    settings = load_settings(folder.config, {})
    assert (settings.scheduling.placement, settings.queues.queues["vision"].max) == ("spread", {"cpu": 2500})
    assert {"phalanx", "kube-batch", "volcano"} < set(settings.scheduling.scheduler_names)
    shell(
        """kubectl wait --for=condition=Ready pods --all --all-namespaces
        psql "$DATABASE_URL" -c "create table kept as select 'row' as word"
        echo message | kcat -P -b "$KAFKA_BROKERS" -t phalanx.jobs -p 0
        echo 'logLevel: debug' >> "$PHALANX_CONFIG" """
    )
    again = phalanx("up", "--detach")
    assert (again.returncode, "already runs" in again.stderr) == (1, True)
    assert shell('redis-cli -u "$REDIS_URL" set word key') == ["OK"]

    assert phalanx("down").returncode == 0
    assert (processes_of(folder), running_config(), phalanx("env").returncode) == ([], None, 1)

    with (
        ports.claim_block(folder.recall().first_port),
        subprocess.Popen(
            [*PHALANX, "up", "--no-services", "--no-kubelets"], stderr=subprocess.PIPE
        ) as foreground,
    ):
        try:
            assert any(b"ready" in line for line in foreground.stderr)
            assert json.loads(phalanx("env", "-o", "json").stdout)["kafka"] != env["kafka"]
            assert load_settings(folder.config, {}).log_level == "debug"
            assert shell(
                """psql "$DATABASE_URL" -Atc "select word from kept"
                kcat -C -b "$KAFKA_BROKERS" -t phalanx.jobs -p 0 -c 1
                redis-cli -u "$REDIS_URL" get word
                kubectl get nodes -l zone=a -o 'jsonpath={.items[*].status.allocatable.cpu} {..effect} '
                kubectl get pods -A -o 'jsonpath={..nodeName} {..hostPort} {..limits}'"""
            ) == [
                *("row", "message", "key", "1500m", "1500m", "NoSchedule", "NoSchedule"),
                *("gpu-1", "gpu-0", "80", '{"nvidia.com/gpu":"1"}'),
            ]
        finally:
            foreground.send_signal(signal.SIGINT)
        assert foreground.wait() == 0
    assert processes_of(folder) == []


@pytest.mark.parametrize("how", [signal.SIGTERM, signal.SIGKILL])
def test_an_interrupted_start_leaves_nothing(folder, how):
    with subprocess.Popen([*PHALANX, "up", "--detach"], stderr=subprocess.DEVNULL) as starting:
        wait_until(lambda: (folder.run / "redis.pid").exists())
        starting.send_signal(how)
    assert starting.returncode != 0
    if how == signal.SIGKILL:
        wait_until(lambda: not processes_of(folder))
    assert processes_of(folder) == []


def test_a_failed_start_quotes_the_log_and_leaves_nothing(folder):
    folder.path.mkdir(parents=True)
    folder.adopt()
    (folder.data / "redis").mkdir()
    (folder.data / "redis" / "dump.rdb").write_text("not a snapshot")
    failed = phalanx("up", "--detach")
    assert failed.returncode == 1
    assert "error: redis stopped before it was ready" in failed.stderr
    assert "Wrong signature" in failed.stderr
    assert processes_of(folder) == []


def test_a_bad_scenario_is_refused_before_anything_is_made(folder, tmp_path):
    (tmp_path / "bad.yaml").write_text("nodes: [{name: a, allocatable: {memory: 16GB}}]")
    refused = phalanx("up", "--cluster", tmp_path / "bad.yaml")
    assert (refused.returncode, "nodes[0].allocatable.memory" in refused.stderr) == (2, True)
    assert not folder.path.exists()
