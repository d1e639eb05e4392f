"""The `phalanx` command.

Each command's module imports what is slow to load inside its functions, so that `--help` is quick.
"""

from phalanx.runtime.heap import collect_rarely


def main() -> None:
    # Before the other imports, a tenth of whose time would go to collections.
    collect_rarely()
    from phalanx.cli.app import main as run

    run()
