"""The `phalanx` command.

Each command's module imports what is slow to load inside its functions, so that `--help` is quick.
"""


def main() -> None:
    from phalanx.cli.app import main as run

    run()
