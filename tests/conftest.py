"""The real servers that tests share."""

import os
import shutil

import pytest
from xdist.scheduler import LoadFileScheduling

from phalanx.sandbox.sandbox import Sandbox, running

QUIET = ["--disable-background-networking", "--disable-component-update", "--disable-sync", "--disable-quic"]


class _ByFile(LoadFileScheduling):
    """The tests on real nodes all go to one worker, so that they share one sandbox."""

    def _split_scope(self, nodeid):
        return "tests/real" if nodeid.startswith("tests/real/") else super()._split_scope(nodeid)


def pytest_xdist_make_scheduler(config, log):
    return _ByFile(config, log) if config.getvalue("dist") == "loadfile" else None


@pytest.fixture(scope="session")
def sandbox(tmp_path_factory):
    """One sandbox for the whole run, with kubelets, no nodes and none of Phalanx's services.

    PHALANX_TEST_SANDBOX names the folder of one that is up already, which is then left running.
    """
    if folder := os.environ.get("PHALANX_TEST_SANDBOX"):
        yield Sandbox(folder)
        return
    with running(tmp_path_factory.mktemp("sandbox"), services=False) as started:
        yield started
    shutil.rmtree(started.folder.data)


@pytest.fixture(scope="session", autouse=True)
def _apart_from_the_shell(tmp_path_factory):
    """No test can reach the developer's own sandbox, cluster or database by default."""
    folder = tmp_path_factory.mktemp("state")
    with pytest.MonkeyPatch.context() as patch:
        for name in list(os.environ):
            if name.startswith("PHALANX_") and not name.startswith("PHALANX_TEST_"):
                patch.delenv(name)
        patch.setenv("XDG_STATE_HOME", str(folder))
        patch.setenv("XDG_CONFIG_HOME", str(folder))
        patch.setenv("KUBECONFIG", str(folder / "no-kubeconfig"))
        yield


@pytest.fixture
async def phalanx(sandbox, tmp_path):
    """An installation of its own for one test. Add nodes through `.cluster`, then `.start()`."""
    from tests.rig.installation import installed

    async with installed(sandbox, tmp_path) as installation:
        yield installation


@pytest.fixture
async def native(phalanx):
    """Makes pods, Jobs, PodGroups and queues in the namespace of `phalanx`."""
    from tests.rig.native import Workloads

    workloads = Workloads(phalanx)
    yield workloads
    await workloads.clear()


@pytest.fixture(scope="module")
def browser():
    from playwright.sync_api import expect, sync_playwright

    from tests.rig.waiting import TIMEOUT_SECONDS
    from tests.web.tools import find_tool

    path = find_tool("chromium", "chromium-browser", "google-chrome")
    expect.set_options(timeout=TIMEOUT_SECONDS * 1000)
    with sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=path, args=QUIET)
