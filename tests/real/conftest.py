"""Here the fixture `sandbox` has three real nodes."""

import os
import shutil

import pytest
import pytest_asyncio

from phalanx.sandbox.sandbox import Sandbox, running
from tests.rig.installation import installed


@pytest.fixture(scope="package")
def sandbox(tmp_path_factory):
    """PHALANX_TEST_REAL_SANDBOX names the folder of one that is up already."""
    if os.geteuid() != 0 and not os.environ.get("CI"):
        pytest.skip("the tests on real kubelets are left out, because they need root")
    if folder := os.environ.get("PHALANX_TEST_REAL_SANDBOX"):
        yield Sandbox(folder)
        return
    with running(tmp_path_factory.mktemp("real"), services=False, real_nodes=3) as started:
        yield started
    shutil.rmtree(started.folder.data)


@pytest.fixture
async def lab(phalanx):
    await phalanx.start()
    return phalanx


@pytest_asyncio.fixture(scope="module", loop_scope="module")
async def site(sandbox, tmp_path_factory):
    """One installation for all tests of a file, which must run on the file's event loop."""
    async with installed(sandbox, tmp_path_factory.mktemp("site")) as installation:
        await installation.start()
        yield installation
