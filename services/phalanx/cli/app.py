"""The list of commands, and how an error becomes an exit code."""

import sys

import typer

from phalanx.cli.crds import crds
from phalanx.cli.demo import demo
from phalanx.cli.replay import replay
from phalanx.cli.sandbox import app as sandbox
from phalanx.cli.serving import db, run
from phalanx.cli.simulate import simulate
from phalanx.model.errors import InvalidInput, Unavailable

app = typer.Typer(no_args_is_help=True, pretty_exceptions_enable=False, rich_markup_mode=None)


@app.callback()
def phalanx() -> None:
    """Gang scheduling for Kubernetes: jobs in through Kafka, state out through SQL."""


app.command()(run)
app.add_typer(db, name="db")
app.command()(simulate)
app.command()(replay)
app.add_typer(sandbox, name="sandbox")
app.command()(demo)
app.command()(crds)


def main() -> None:
    try:
        app(prog_name="phalanx")
    except InvalidInput as error:
        print(f"error: {error}", file=sys.stderr)
        sys.exit(2)
    except Unavailable as error:
        print(f"error: cannot reach {error}", file=sys.stderr)
        sys.exit(3)
