"""What the sandbox will and will not do with a folder and with the processes recorded in it."""

import json
import signal
import subprocess

import pytest

from phalanx.sandbox import ports, processes
from phalanx.sandbox.errors import SandboxError
from phalanx.sandbox.folder import Folder


def test_a_users_own_files_are_never_taken_over(tmp_path):
    (tmp_path / "data").mkdir()
    with pytest.raises(SandboxError, match="data exists and is not a sandbox's"):
        Folder(tmp_path).adopt()


@pytest.mark.parametrize(
    ("text", "cause"), [('{"format": 99}', "format 99"), ("{", "damaged"), ("[]", "damaged")]
)
def test_a_folder_that_cannot_be_read_is_refused(tmp_path, text, cause):
    (tmp_path / "sandbox.json").write_text(text)
    with pytest.raises(SandboxError, match=cause):
        Folder(tmp_path).adopt()


def test_a_process_that_reuses_a_recorded_id_is_left_alone(tmp_path):
    folder = Folder(tmp_path)
    folder.adopt()
    with subprocess.Popen(["sleep", "60"]) as stranger:
        (folder.run / "kafka.pid").write_text(json.dumps([stranger.pid, 1.0, 1.0]))
        processes.end(folder, {"kafka": signal.SIGKILL})
        survived = stranger.poll() is None
        stranger.kill()
    assert survived


async def test_the_shells_settings_do_not_reach_a_sandboxs_processes(tmp_path, monkeypatch):
    monkeypatch.setenv("PHALANX_POSTGRES__URL", "postgresql://elsewhere")
    folder = Folder(tmp_path)
    folder.adopt()
    await processes.complete(folder, "env", processes.Launch(["env"], {"OURS": "1"}))
    assert "OURS=1" in folder.log("env").read_text()
    assert "elsewhere" not in folder.log("env").read_text()


def test_a_block_of_ports_is_kept_while_free_and_never_shared():
    with ports.claim_block(0) as first, ports.claim_block(first) as second:
        assert not set(ports.block(first).values()) & set(ports.block(second).values())
    with ports.claim_block(first) as again:
        assert again == first
