"""What the long runs have in place of pytest's fixtures."""

import contextlib
import logging
import os
import shutil
import tempfile
from pathlib import Path

from phalanx.sandbox.sandbox import Sandbox, running


@contextlib.contextmanager
def folder_for_a_run():
    """A failed run leaves its logs there."""
    for name in list(os.environ):
        if name.startswith("PHALANX_") and not name.startswith("PHALANX_TEST_"):
            del os.environ[name]
    logging.getLogger("aiokafka").setLevel(logging.CRITICAL)
    folder = Path(tempfile.mkdtemp(prefix="phalanx-faults-"))
    print(f"The logs are in {folder}", flush=True)
    yield folder
    shutil.rmtree(folder)


@contextlib.contextmanager
def sandbox_in(folder):
    """As for the tests, PHALANX_TEST_SANDBOX may name one that is up."""
    if named := os.environ.get("PHALANX_TEST_SANDBOX"):
        yield Sandbox(named)
    else:
        with running(folder / "sandbox", services=False) as sandbox:
            yield sandbox
