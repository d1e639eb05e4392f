"""Finds the programs that `tests/tools.sh` fetches."""

import os
import shutil
import sys
from pathlib import Path


def find_tool(*names):
    path = f"{Path(sys.executable).parent}{os.pathsep}{os.environ['PATH']}"
    found = next(filter(None, (shutil.which(name, path=path) for name in names)), None)
    assert found, f"{names[0]} is not on the PATH; install it, or on Debian let `make test` fetch it"
    return found
