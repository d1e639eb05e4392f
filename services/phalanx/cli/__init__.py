"""The `phalanx` command.

Each command's module imports what is slow to load inside its functions, so that `--help` is quick.
"""

import os
import signal
import sys

from phalanx.runtime.heap import collect_rarely


def main() -> None:
    # A container's first process ignores a signal that it has no handler for. Nothing needs tidying yet.
    if (is_service := sys.argv[1:2] == ["run"]) or os.getpid() == 1:
        signal.signal(signal.SIGTERM, lambda *_: os._exit(0 if is_service else 128 + signal.SIGTERM))
    # Before the other imports, a tenth of whose time would go to collections.
    collect_rarely()
    from phalanx.cli.app import main as run

    run()
