"""The download cache."""

import subprocess
import sys

import pytest

from phalanx.sandbox import downloads

FILL = """
import sys
from pathlib import Path
from phalanx.sandbox.downloads import once

def fill(target):
    print("filling", flush=True)
    sys.stdin.read()
    (target / "program").write_text(sys.argv[2])

print((once(Path(sys.argv[1]), fill) / "program").read_text())
"""


def downloader(target, name):
    pipes = dict.fromkeys(("stdin", "stdout", "stderr"), subprocess.PIPE)
    return subprocess.Popen([sys.executable, "-c", FILL, target, name], text=True, **pipes)


@pytest.mark.parametrize(("killed", "second_prints"), [(False, "first\n"), (True, "filling\nsecond\n")])
def test_a_second_run_waits_and_redoes_only_an_interrupted_download(tmp_path, killed, second_prints):
    target = tmp_path / "cache" / "tool-1.0"
    with downloader(target, "first") as first:
        assert first.stdout.readline() == "filling\n"
        (target / "part").touch()
        with downloader(target, "second") as second:
            assert "Waiting for another process" in second.stderr.readline()
            if killed:
                first.kill()
            first.communicate()
            assert second.communicate()[0] == second_prints
    assert (target / "part").exists() != killed


def test_the_cache_follows_xdg_cache_home(tmp_path, monkeypatch):
    monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path))
    assert downloads.cache_folder() == tmp_path / "phalanx"


@pytest.mark.parametrize(
    ("version", "own"), [("1.8.0_402", False), ("11.0.2", False), ("17", True), ("21.0.1", True)]
)
def test_the_machines_java_is_used_only_if_recent(tmp_path, monkeypatch, version, own):
    java = tmp_path / "java"
    java.write_text(f"#!/bin/sh\necho 'openjdk version \"{version}\"' >&2\n")
    java.chmod(0o755)
    monkeypatch.setenv("PATH", str(tmp_path))
    monkeypatch.setattr(downloads, "program", lambda name: f"pinned {name}")
    assert downloads.java() == (java if own else "pinned java")
